// Package github_test drives stepshimctl as an operator does, and replays GitHub's runner on what it installs.
package github_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// plain returns a runner without stepshim, for a control.
func plain(t *testing.T, name ...string) *lab.Runner {
	return lab.NewRunner(t, lab.Default(t), name...)
}

func installed(t *testing.T, name ...string) *lab.Runner {
	t.Helper()
	return install(t, plain(t, name...))
}

func install(t *testing.T, r *lab.Runner) *lab.Runner {
	t.Helper()
	ctl(t, r, 0, "install", "github", r.Dir)
	return r
}

// ctl runs stepshimctl as the runner's user, and returns all that it printed.
func ctl(t *testing.T, r *lab.Runner, status int, args ...string) string {
	t.Helper()
	return exits(t, r.Run(lab.Ctl(t), args...), status)
}

func exits(t *testing.T, result lab.Result, status int) string {
	t.Helper()
	if result.Status != status {
		t.Fatalf("want exit status %d: %v", status, result)
	}
	t.Log(result)
	return result.Stdout + result.Stderr
}

func busybox(r *lab.Runner) string { return r.Engine.Image(lab.Busybox) }

func inBusybox(r *lab.Runner) lab.JobOptions { return lab.JobOptions{Image: busybox(r)} }

// action is a Docker action that runs a script.
func action(image, script string) lab.Step {
	return lab.Step{Image: image, Entrypoint: "sh", Args: []string{"-ec", script}}
}

// quiet runs a step, which must succeed with no word from stepshim.
func quiet(t *testing.T, j *lab.Job, step lab.Step) string {
	t.Helper()
	result := j.Do(step)
	if result.Status != 0 || strings.Contains(result.Stderr, "stepshim") {
		t.Fatalf("step %+v: %v\n%s", step, result, j.Log())
	}
	return strings.TrimSpace(result.Stdout)
}

// end ends a job, about which stepshim must have had no complaint.
func end(t *testing.T, j *lab.Job) {
	t.Helper()
	must(t, j.End())
	lacks(t, j.Log(), "::warning::", "Cure: ") // in a create or rm, a warning is plain text
}

// dirt lists what stands between the runner and a clean start.
func dirt(t *testing.T, r *lab.Runner) []string {
	return append(lab.List(t, r.Temp), lab.NotHandedBack(t, r.Work, lab.UID)...)
}

func wantClean(t *testing.T, r *lab.Runner) {
	t.Helper()
	if left := dirt(t, r); len(left) > 0 {
		t.Errorf("the runner is left with %q", left[:min(len(left), 20)])
	}
}

// watcher returns a pidfd of the process that waits for the current job's worker.
func watcher(t *testing.T, r *lab.Runner) int {
	t.Helper()
	procs, _ := filepath.Glob("/proc/[0-9]*")
	slices.SortFunc(procs, func(a, b string) int { return pidOf(b) - pidOf(a) }) // an earlier job's may be exiting
	for _, proc := range procs {
		exe, _ := os.Readlink(proc + "/exe")
		line, _ := os.ReadFile(proc + "/cmdline")
		if exe == r.Dir+"/.stepshim/stepshimctl" && strings.Contains(string(line), "\x00watch\x00") {
			pidfd, err := unix.PidfdOpen(pidOf(proc), 0)
			must(t, err)
			t.Cleanup(func() { unix.Close(pidfd) })
			return pidfd
		}
	}
	t.Fatal("no process watches the worker")
	return -1
}

func pidOf(proc string) int {
	pid, _ := strconv.Atoi(filepath.Base(proc))
	return pid
}

func awaitExit(t *testing.T, pidfd int) {
	t.Helper()
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(lab.Patience.Milliseconds()))
		if n == 1 {
			return
		} else if !errors.Is(err, unix.EINTR) {
			t.Fatalf("the process did not exit: %v", err)
		}
	}
}

// killWorker kills the job's worker, and waits until its watcher has dealt with that.
func killWorker(t *testing.T, r *lab.Runner, j *lab.Job) {
	t.Helper()
	pidfd := watcher(t, r)
	j.KillWorker()
	awaitExit(t, pidfd)
}

// killService kills the watcher and the worker, as stopping the runner's service does.
func killService(t *testing.T, r *lab.Runner, j *lab.Job) {
	t.Helper()
	pidfd := watcher(t, r)
	must(t, unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0))
	awaitExit(t, pidfd)
	j.KillWorker()
}

var must = lab.Check

func has(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("want no %q in:\n%s", part, text)
		}
	}
}

// absent is what read returns for a file that is not there.
const absent = "(absent)"

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return absent
	}
	must(t, err)
	return string(text)
}

// write is the inverse of read.
func write(t *testing.T, path, text string) {
	t.Helper()
	if text == absent {
		must(t, os.RemoveAll(path))
	} else {
		lab.WriteFile(t, lab.UID, path, text, 0o644)
	}
}

func addEnv(t *testing.T, r *lab.Runner, line string) {
	t.Helper()
	write(t, r.Dir+"/.env", read(t, r.Dir+"/.env")+line+"\n")
}

func unchanged(t *testing.T, before lab.Tree, top string) {
	t.Helper()
	if changes := before.Diff(lab.Snapshot(t, top)); len(changes) > 0 {
		t.Errorf("changes in %s: %q", top, changes)
	}
}
