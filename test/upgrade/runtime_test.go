package upgrade_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"stepshim/test/lab"
)

const operatorsJSON = "{\r\n\t\"log-opts\": {\"max-size\": \"10m\"},\r\n\t\"labels\": [\"place=<é>\"]\r\n}"

// A host is an engine of its own, with two runners.
type host struct {
	*lab.Engine
	t       *testing.T
	runners [2]*lab.Runner
}

func newHost(t *testing.T) host {
	t.Helper()
	e := lab.NewEngine(t, lab.EngineOptions{DaemonJSON: operatorsJSON})
	return host{e, t, [2]*lab.Runner{lab.NewRunner(t, e), lab.NewRunner(t, e)}}
}

func (h host) ctl(program, verb string, flags ...string) {
	h.t.Helper()
	cmd := exec.Command(program, append([]string{verb, "runtime", "--daemon-json", h.DaemonJSON}, flags...)...)
	cmd.Env = h.Env()
	lab.Start(h.t, cmd).Must()
}

func (h host) install(program string, flags ...string) {
	h.t.Helper()
	h.ctl(program, "install", append(flags, "--default", "--work-dir", h.runners[0].Work, "--work-dir", h.runners[1].Work)...)
	h.Reload()
}

// upgrade names neither runc nor a cache.
func (h host) upgrade() {
	h.t.Helper()
	h.install(lab.Ctl(h.t))
	wantCurrent(h.t, h.RuntimeDir()+"/stepshim-runtime", lab.Ctl(h.t))
	wantCurrent(h.t, h.RuntimeDir()+"/stepshim", lab.Shim(h.t))
}

// uninstall must leave the engine working, and then as it was before the released version came.
func (h host) uninstall() {
	h.t.Helper()
	h.ctl(lab.Ctl(h.t), "uninstall")
	lab.Equal(h.t, "daemon.json", read(h.t, h.DaemonJSON), operatorsJSON)
	lab.Equal(h.t, "a container before the engine's restart", h.Must("run", "--rm", "--network=none", h.Image(lab.Busybox), "echo", "ran"), "ran")
	h.Kill()
	h.ctl(lab.Ctl(h.t), "uninstall")
	lab.Equal(h.t, "daemon.json", read(h.t, h.DaemonJSON), operatorsJSON)
	wantGone(h.t, h.RuntimeDir())
}

// notingRunc returns a runc that can map mounts, and the file in which it notes its arguments.
func notingRunc(t *testing.T) (runc, calls string) {
	dir := lab.Dir(t, 0)
	runc, calls = dir+"/runc", dir+"/calls"
	lab.WriteFile(t, 0, runc+".sh", "#!/bin/sh\necho \"$*\" >>"+calls+"\nexec "+lab.Tool(t, "runc")+" \"$@\"\n", 0o644)
	// Copied by another process: a descriptor of ours could leak into a fork, and give ETXTBSY.
	lab.Start(t, exec.Command("install", runc+".sh", runc)).Must()
	return runc, calls
}

// isMapped reports whether what the job's root writes lands on disk as the runner's.
func isMapped(t *testing.T, j *lab.Job) bool {
	t.Helper()
	j.Must("touch probe")
	owner := lab.Snapshot(t, j.Workspace)["probe"].UID
	must(t, os.Remove(j.Workspace+"/probe"))
	return owner == lab.UID
}

func TestRuntimeKeepsItsSettingsAndStopsMapping(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, from release) {
		h, cache := newHost(t), lab.Dir(t, lab.UID)
		runc, calls := notingRunc(t)
		h.install(from.ctl(t), "--runc", runc, "--cache", cache)
		j := h.runners[0].StartJob(containerJob(h.runners[0]))
		object := fillCache(j)
		lab.Equal(t, "the released version maps", isMapped(t, j), from == first)
		must(t, j.End())

		h.upgrade()
		listsCache(t, h.runners[0], cache)
		for _, r := range h.runners {
			j := r.StartJob(containerJob(r))
			findsCache(t, j, object)
			lab.Equal(t, "umask", j.Must(litter+"umask"), "0022")
			lab.Equal(t, "the job is mapped", isMapped(t, j), false)
			lab.Equal(t, "the operator's runc runs the job", strings.Contains(read(t, calls), j.Container), true)
			must(t, j.End())
			wantEnded(t, r)
		}
		listsCache(t, h.runners[0], cache)
		h.uninstall()
	})
}

func TestRuntimeIsUninstalledWithNoUpgrade(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, from release) {
		h := newHost(t)
		h.install(from.ctl(t), "--runc", h.Runc(), "--cache", lab.Dir(t, lab.UID))
		j := h.runners[0].StartJob(containerJob(h.runners[0]))
		fillCache(j)
		must(t, j.End())
		h.uninstall()
	})
}

func TestRuntimeIsUpgradedDuringAJob(t *testing.T) {
	t.Parallel()
	newRunc, oldRunc := lab.Tool(t, "runc"), lab.Cached(t, "engine/usr/sbin/runc")
	for name, c := range map[string]struct {
		from   release
		flags  []string
		mapped bool
	}{
		"3040a54, mapped": {first, []string{"--runc", newRunc}, true},
		"3040a54":         {first, []string{"--runc", oldRunc}, false},
		"f0ee86d, mapped": {second, []string{"--runc", newRunc, "--map-root"}, true},
		"f0ee86d":         {second, []string{"--runc", oldRunc}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t)
			r := h.runners[0]
			h.install(c.from.ctl(t), c.flags...)
			j := r.StartJob(containerJob(r))
			lab.Equal(t, "the job is mapped", isMapped(t, j), c.mapped)
			carriesOn(t, r, j, h.upgrade)
			if must(t, j.End()); c.from != first {
				wantEnded(t, r)
			}

			j = r.StartJob(containerJob(r))
			lab.Equal(t, "the next job finds", j.Must(`find ~ "$RUNNER_TEMP" -name litter -o -name later`), "")
			must(t, j.End())
			wantEnded(t, r)
		})
	}
}

func TestRuntimeIsUninstalledDuringAJob(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, from release) {
		h := newHost(t)
		r := h.runners[0]
		h.install(from.ctl(t), "--runc", h.Runc())
		j := r.StartJob(containerJob(r))
		j.Must(litter)
		h.ctl(lab.Ctl(t), "uninstall")
		lab.Equal(t, "HOME in a later step", j.Must("ls ~"), "litter")
		must(t, j.End())
		h.uninstall()
	})
}
