// Package init_test checks the built shim as an init: what the command inherits, which signals
// reach it, and what becomes of the processes it leaves.
package init_test

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"stepshim/test/lab"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "probe" {
		probes[os.Args[2]](os.Args[3:])
		return
	}
	lab.Patience = 30 * time.Second
	lab.Main(m)
}

// A place is a position that the shim can have among processes.
type place struct {
	name string
	// line is what precedes the command; "shim" stands for the binary.
	line string
	// pid1 puts the line's first program in a PID namespace of its own.
	pid1 bool
}

var (
	bare      = place{name: "bare"}
	ordinary  = place{name: "ordinary", line: "shim --"}
	asPID1    = place{name: "pid1", line: "shim --", pid1: true}
	underTini = place{name: "under-tini", line: "tini -- shim --", pid1: true}
	nested    = place{name: "nested", line: "shim -- shim --", pid1: true}
	step      = place{name: "step", line: "shim exec --"}

	wholeJobs  = []place{ordinary, asPID1, underTini, nested}
	everywhere = append(slices.Clone(wholeJobs), step)
)

func each(t *testing.T, places []place, test func(*testing.T, place)) {
	for _, p := range places {
		t.Run(p.name, func(t *testing.T) { test(t, p) })
	}
}

// with gives flags to each shim of the place.
func (p place) with(flags string) place {
	p.line = strings.NewReplacer("shim exec --", "shim exec "+flags+" --", "shim --", "shim "+flags+" --").Replace(p.line)
	return p
}

func (p place) after(prefix string) place {
	p.line = prefix + " " + p.line
	return p
}

// command prepares args to run in a scratch directory, with the job's directories in another.
func (p place) command(t *testing.T, args ...string) *exec.Cmd {
	line := strings.Fields(p.line)
	for i, word := range line {
		if word == "shim" {
			line[i] = lab.Shim(t)
		}
	}
	attr := &syscall.SysProcAttr{Setsid: true}
	if p.pid1 {
		attr.Cloneflags = syscall.CLONE_NEWPID | syscall.CLONE_NEWNS
		line = append([]string{self(t), "probe", "mount-proc"}, line...)
	}
	line = append(line, args...)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.SysProcAttr, cmd.Dir = attr, lab.Dir(t, 0)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "STEPSHIM_HOME=" + lab.Dir(t, 0)}
	return cmd
}

func (p place) script(t *testing.T, script string) *exec.Cmd {
	return p.command(t, "bash", "--norc", "-c", script)
}

// ready starts cmd, and waits until it has said so.
func ready(t *testing.T, cmd *exec.Cmd) *lab.Proc {
	t.Helper()
	proc := lab.Start(t, cmd)
	proc.WaitLine("ready")
	return proc
}

func signalUntilDone(proc *lab.Proc, signals ...syscall.Signal) {
	for limit := time.Now().Add(lab.Patience); time.Now().Before(limit); {
		for _, sig := range signals {
			proc.Signal(sig)
		}
		select {
		case <-proc.Done():
			return
		case <-time.After(time.Millisecond):
		}
	}
}

// scaled makes a size ten times smaller under -short, which is for an emulated machine.
func scaled(size int) int {
	if testing.Short() {
		return size / 10
	}
	return size
}

func self(t *testing.T) string {
	path, err := os.Executable()
	check(t, err)
	return path
}

var check = lab.Check

func want(t *testing.T, got, wanted lab.Result) {
	t.Helper()
	if got != wanted {
		t.Errorf("got %v\nwant %v", got, wanted)
	}
}

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { r.Close(); w.Close() })
	check(t, r.SetReadDeadline(time.Now().Add(lab.Patience)))
	return r, w
}

// pidAfter reads the PID that follows word in the command's output.
func pidAfter(t *testing.T, proc *lab.Proc, word string) int {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimPrefix(proc.WaitLine(word+" "), word+" "))
	check(t, err)
	return pid
}

func running(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

// end kills a process that the test has left running on purpose.
func end(pid int) { _ = syscall.Kill(pid, syscall.SIGKILL) }
