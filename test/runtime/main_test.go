// Package runtime tests the OCI runtime from outside: a real engine calls it, in front of a real runc.
package runtime

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A host is an engine with a runner, for whose work directory the runtime is installed.
type host struct {
	*lab.Engine
	t      *testing.T
	runner *lab.Runner
	// mapped says that its runc can map mounts, and that the operator asks for that.
	mapped bool
}

// newPlainHost has no runtime yet, so it serves as a control.
func newPlainHost(t *testing.T, mapped bool) *host {
	t.Helper()
	var options lab.EngineOptions
	if mapped {
		options.Runc = lab.Tool(t, "runc")
	}
	e := lab.NewEngine(t, options)
	return &host{e, t, lab.NewRunner(t, e), mapped}
}

func newHost(t *testing.T, mapped bool) *host {
	t.Helper()
	h := newPlainHost(t, mapped)
	h.install()
	return h
}

func (h *host) install() {
	h.t.Helper()
	h.InstallRuntime(h.runner.Work, fmt.Sprint("--map-root=", h.mapped))
	h.t.Cleanup(func() {
		if h.t.Failed() {
			h.t.Logf("the runtime's log:\n%s", h.runtimeLog())
		}
	})
}

// onBothRoutes runs test on a plain host with runc 1.4, and on one with runc 1.1.
func onBothRoutes(t *testing.T, test func(*testing.T, *host)) {
	for name, mapped := range map[string]bool{"mapped": true, "fallback": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newPlainHost(t, mapped))
		})
	}
}

func (h *host) runtimeLog() string {
	text, _ := os.ReadFile(h.RuntimeDir() + "/runtime.log") // there is none while all is well
	return string(text)
}

// tree makes a directory of the runner's in the work directory.
func (h *host) tree(name string) string {
	h.t.Helper()
	path := h.runner.Work + "/" + name
	check(h.t, lab.As(lab.UID, func() error { return os.MkdirAll(path, 0o755) }))
	return path
}

// withoutRuntime makes a container a control.
const withoutRuntime = "--runtime=runc"

// asJob makes a container one that a CI system has started, as Buildkite does.
const asJob = "--env=BUILDKITE_JOB_ID=1"

func (h *host) containerArgs(tree string, flags []string, command ...string) []string {
	return slices.Concat([]string{"--network=none", "-v", tree + ":/w", "-w", "/w"}, flags, []string{h.Image(lab.Busybox)}, command)
}

// run runs a script in a new container, in tree.
func (h *host) run(tree, script string, flags ...string) lab.Result {
	h.t.Helper()
	return h.Docker(append([]string{"run", "--rm"}, h.containerArgs(tree, flags, "/bin/sh", "-e", "-c", script)...)...)
}

// idle starts a container in tree, with a first process that reaps nothing.
func (h *host) idle(tree string, flags ...string) string {
	h.t.Helper()
	return h.Container(h.containerArgs(tree, flags, "/bin/sh", "-e", "-c", "exec sleep 1d")...)
}

func (h *host) sh(id, script string, flags ...string) string {
	h.t.Helper()
	return h.Must(slices.Concat([]string{"exec"}, flags, []string{id, "sh", "-ec", script})...)
}

// ctl runs stepshimctl as root, for this engine's daemon.json.
func (h *host) ctl(args ...string) lab.Result {
	h.t.Helper()
	cmd := exec.Command(lab.Ctl(h.t), append(args, "--daemon-json", h.DaemonJSON)...)
	cmd.Env = h.Env()
	return lab.Run(h.t, cmd)
}

var check = lab.Check

func contains(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s: got %q, which lacks %q", what, got, want)
	}
}

func none(t *testing.T, what string, found []string) {
	t.Helper()
	if len(found) > 0 {
		t.Errorf("%s:\n%s", what, strings.Join(found, "\n"))
	}
}

func succeeds(t *testing.T, r lab.Result) string {
	t.Helper()
	if r.Status != 0 {
		t.Fatalf("the command failed: %v", r)
	}
	return strings.TrimSpace(r.Stdout)
}

func notHandedBack(t *testing.T, what, tree string) {
	t.Helper()
	if lab.NotHandedBack(t, tree, lab.UID) == nil {
		t.Errorf("%s: all of %s is the runner's", what, tree)
	}
}

func entry(t *testing.T, tree, name string) lab.Entry {
	t.Helper()
	e, found := lab.Snapshot(t, tree)[name]
	if !found {
		t.Fatalf("%s has no %s", tree, name)
	}
	return e
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}
