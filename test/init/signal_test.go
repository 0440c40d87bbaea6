package init_test

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"stepshim/test/lab"
)

// forwarded lists the signals that package process promises to pass on.
func forwarded() (signals []syscall.Signal) {
	kept := []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGCHLD, syscall.SIGURG, 32, 33}
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if !slices.Contains(kept, sig) {
			signals = append(signals, sig)
		}
	}
	return signals
}

// forwardsEach checks each signal against a trap. The shell's read times out, since it can miss a
// trap that comes just before it blocks.
func forwardsEach(t *testing.T, p place, signals []syscall.Signal) {
	var script strings.Builder
	for _, sig := range signals {
		fmt.Fprintf(&script, "trap 'echo got %d.' %[1]d\n", sig)
	}
	cmd := p.script(t, script.String()+"echo ready; until read -rt 0.01; [ $? = 1 ]; do :; done; exit 5")
	input, err := cmd.StdinPipe()
	check(t, err)
	proc := ready(t, cmd)
	expected := "ready\n"
	for _, sig := range signals {
		proc.Signal(sig)
		expected += proc.WaitLine(fmt.Sprintf("got %d.", sig)) + "\n"
	}
	input.Close() // a line could be lost to the timeout
	want(t, proc.Wait(), lab.Result{Stdout: expected, Status: 5})
}

func TestEverySignalIsForwarded(t *testing.T) {
	each(t, []place{bare, ordinary, asPID1, nested, step}, func(t *testing.T, p place) { forwardsEach(t, p, forwarded()) })
	forwardsEach(t, underTini, []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGPROF, 34, 64})
}

func TestRealTimeSignalsDoNotMerge(t *testing.T) {
	each(t, append([]place{bare}, everywhere...), func(t *testing.T, p place) {
		proc := ready(t, p.command(t, "env", "--block-signal=40", self(t), "probe", "queue"))
		for range queuedCount {
			proc.Signal(queuedSignal)
		}
		want(t, proc.Wait(), lab.Result{Stdout: "ready\n"})
	})
}

func TestCommandThatHandlesAnIgnoredSignalGetsIt(t *testing.T) {
	each(t, []place{bare, ordinary, nested}, func(t *testing.T, p place) {
		proc := ready(t, p.after("nohup").command(t, "env", "--default-signal=HUP", "sh", "-c", "echo ready; exec sleep 100"))
		signalUntilDone(proc, syscall.SIGHUP) // the shim ignores it too, until its fork has returned
		want(t, proc.Wait(), lab.Result{Stdout: "ready\n", Status: 129})
	})
}

// A shell runs no trap while its foreground command runs, so this goes on only once a signal has
// reached the whole group.
const shellOverSleep = `trap 'echo shell' USR1; sh -c 'echo ready $$; exec sleep 100'; echo status $?`

func TestSignalReachesTheGroup(t *testing.T) {
	each(t, everywhere, func(t *testing.T, p place) {
		proc := ready(t, p.script(t, shellOverSleep))
		proc.Signal(syscall.SIGUSR1)
		proc.WaitLine("status 138")
		for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
			proc := ready(t, p.script(t, shellOverSleep))
			if proc.Signal(sig); proc.Wait().Status != 128+int(sig) {
				t.Errorf("after %v: %v", sig, proc.Wait())
			}
		}
	})
}

func TestSignalChildSparesTheGroup(t *testing.T) {
	const script = `trap 'kill -TERM $!; wait $!; exit $?' USR1; sh -c 'echo ready; exec sleep 100' & wait`
	each(t, everywhere, func(t *testing.T, p place) {
		proc := ready(t, p.with("--signal-child").script(t, script))
		if proc.Signal(syscall.SIGUSR1); proc.Wait().Status != 128+int(syscall.SIGTERM) {
			t.Errorf("sleep did not live until the shell's TERM: %v", proc.Wait())
		}
	})
}

func TestCleanUpRunsAfterASentFaultSignal(t *testing.T) {
	each(t, []place{ordinary, asPID1, step}, func(t *testing.T, p place) {
		for _, sig := range []syscall.Signal{syscall.SIGILL, syscall.SIGTRAP, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGSYS} {
			tree := lab.Dir(t, lab.UID)
			proc := ready(t, p.with("--output "+tree).script(t, "ulimit -c 0; : >"+tree+"/file; echo ready; exec sleep 100"))
			proc.Signal(sig)
			want(t, proc.Wait(), lab.Result{Stdout: "ready\n", Status: 128 + int(sig)})
			if wrong := lab.NotHandedBack(t, tree, lab.UID); len(wrong) > 0 {
				t.Errorf("after %v, not handed back: %s", sig, wrong)
			}
		}
	})
}

func TestRealFaultReachesTheRuntime(t *testing.T) {
	faulty := os.Getenv("STEPSHIM_TEST_FAULT") // for a machine that has no Go
	if faulty == "" {
		faulty = build(t, runtime.GOARCH, faultProgram)
	}
	diesOfEachFault(t, place{line: faulty})
}

const faultProgram = "stepshim/test/init/testdata/fault"

// A handler that only relayed a real fault would return to the same instruction for ever.
func diesOfEachFault(t *testing.T, faulty place) {
	for fault, message := range map[string]string{"nil": "nil pointer dereference", "bus": "SIGBUS", "trap": "SIGTRAP"} {
		if got := lab.Run(t, faulty.command(t, fault)); got.Status != 2 || !strings.Contains(got.Stderr, message) {
			t.Errorf("%s: %.300s", fault, got)
		}
	}
}

func build(t *testing.T, arch, program string) (binary string) {
	binary = lab.Dir(t, 0) + "/" + path.Base(program)
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", binary, program)
	cmd.Env = append(os.Environ(), "GOARCH="+arch, "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}
