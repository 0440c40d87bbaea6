package release_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// podman is rootless Podman, run by the runner's user, with a busybox image.
type podman struct {
	*testing.T
	home string
}

func newPodman(t *testing.T) podman {
	for _, file := range []string{"/etc/subuid", "/etc/subgid"} { // on the shield's overlay
		lab.WriteFile(t, 0, file, fmt.Sprintf("%d:500000:65536\n", lab.UID), 0o644)
	}
	runDir, err := os.MkdirTemp("/run", "podman") // its sockets need a short path
	if err != nil || os.Chown(runDir, lab.UID, lab.UID) != nil {
		t.Fatal(err)
	}
	p, e := podman{t, runDir}, lab.Default(t)
	id := e.Must("create", e.WithShim(e.Image(lab.Busybox)), "true")
	e.Must("export", "--output", runDir+"/image.tar", id)
	if err := os.Chmod(runDir+"/image.tar", 0o644); err != nil {
		t.Fatal(err)
	}
	p.start("import", "--change", "ENV PATH=/usr/local/bin:/usr/bin:/bin", runDir+"/image.tar", "job").Must()
	return p
}

func (p podman) start(args ...string) *lab.Proc {
	global := []string{"--cgroup-manager=cgroupfs", "--events-backend=none", "--storage-driver=vfs", "--runtime", lab.Tool(p, "runc")}
	cmd := lab.Command(lab.UID, "podman", append(global, args...)...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.home, "XDG_RUNTIME_DIR=" + p.home, "TMPDIR=" + p.home}
	return lab.Start(p, cmd)
}

// run names the workspace as an output, since a guess would leave the entries of a third user.
func (p podman) run(workspace, flags string, command ...string) *lab.Proc {
	return p.start(slices.Concat(strings.Fields("run --pull=never --network none -e STEPSHIM_OUTPUT=/src -v "+workspace+":/src -w /src "+flags), []string{"job"}, command)...)
}

// Root is already the runner here. What it cannot delete belongs to a subordinate ID.
const subordinateLitter = litter + "chown -R 1000:1000 out; "

func TestRootlessPodman(t *testing.T) {
	shared := newPodman(t)
	test := func(name string, body func(t *testing.T, p podman, workspace string)) {
		t.Run(name, func(t *testing.T) { body(t, podman{t, shared.home}, lab.Dir(t, lab.UID)) })
	}
	wiped := func(t *testing.T, dir string) bool {
		return lab.Wipe(t, dir, lab.WipeOptions{}) == nil && len(lab.List(t, dir)) == 0
	}

	test("control", func(t *testing.T, p podman, workspace string) {
		p.run(workspace, "--rm", "sh", "-ec", subordinateLitter).Must()
		if wiped(t, workspace) {
			t.Error("the runner could clean up without stepshim")
		}
	})

	test("a whole job", func(t *testing.T, p podman, workspace string) {
		// The host's number for the runner must not send files to a subordinate ID (submariner-io/shipyard#710).
		r := p.run(workspace, "--rm --umask 0", "stepshim", "--owner", "1001:1001", "--", "sh", "-ec", subordinateLitter+`umask; stat -c %a ~; test "$(readlink /root)" = ~; exit 3`).Wait()
		if r.Status != 3 || r.Stdout != "0022\n700\n" || strings.Contains(r.Stderr, "stepshim") || !wiped(t, workspace) {
			t.Errorf("%v; left %q", r, lab.List(t, workspace))
		}
	})

	test("a stop reaches the command and ends the job", func(t *testing.T, p podman, workspace string) {
		job := p.run(workspace, "--rm --name stopped", "stepshim", "--", "sh", "-ec", subordinateLitter+"(trap '' TERM; sleep inf) & echo ready; sleep inf")
		job.WaitLine("ready")
		p.start("stop", "stopped").Must()
		if r := job.Wait(); r.Status != 143 || !wiped(t, workspace) {
			t.Errorf("%v; left %q", r, lab.List(t, workspace))
		}
	})

	test("steps share a HOME until finish", func(t *testing.T, p podman, workspace string) {
		id := p.run(workspace, "--detach -e STEPSHIM_ENDED_BY=finish", "stepshim", "idle").Must()
		defer func() { p.start("rm", "--force", id).Must() }()
		step := func(script string) string {
			return p.start("exec", id, "stepshim", "exec", "--", "sh", "-ec", script).Must()
		}
		step(subordinateLitter + "echo token >~/.npmrc; sleep inf >/dev/null 2>&1 & echo $! >~/daemon")
		daemon := step("test -e ~/.npmrc; kill -0 $(cat ~/daemon); cat ~/daemon")
		p.start("exec", id, "stepshim", "finish", "--strict").Must()
		lab.WantHandedBack(t, workspace)
		step("test ! -e ~/.npmrc; ! kill -0 " + daemon + " 2>/dev/null")
	})

	test("a private input reaches another user", func(t *testing.T, p podman, workspace string) {
		got := p.run(workspace, "--rm -e TOKEN=secret", "stepshim", "--user", "2000", "--private-env", "TOKEN", "--", "sh", "-ec", `echo $(id -u) "$TOKEN" $(cat $TOKEN_FILE)`).Must()
		if got != "2000  secret" {
			t.Errorf("got %q", got)
		}
	})
}
