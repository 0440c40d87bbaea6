package init_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"stepshim/shim/mechanisms/process"
	"stepshim/test/lab"
)

// tied gives a step a lifeline, and returns the client's end of that.
func tied(t *testing.T, script string) (*exec.Cmd, *os.File) {
	cmd := step.with("--grace 10ms --lifeline").script(t, script)
	input, client := pipe(t)
	cmd.Stdin = input
	return cmd, client
}

func TestLifelineByteIsASignalAndEndsTheStepsDaemons(t *testing.T) {
	cmd, client := tied(t, daemon(`trap "" TERM`)+"exec sleep 100")
	proc := lab.Start(t, cmd)
	pid := pidAfter(t, proc, "daemon")
	_, err := client.Write([]byte{byte(syscall.SIGHUP)})
	check(t, err)
	if got := proc.Wait(); got.Status != 129 || running(pid) {
		t.Errorf("daemon running: %v; %v", running(pid), got)
	}
}

func TestLifelineEndIsTerm(t *testing.T) {
	cmd, client := tied(t, "echo ready; exec sleep 100")
	proc := ready(t, cmd)
	client.Close()
	want(t, proc.Wait(), lab.Result{Stdout: "ready\n", Status: 143})
	// Now the client is gone before the step starts.
	cmd, client = tied(t, "exec sleep 100")
	client.Close()
	want(t, lab.Run(t, cmd), lab.Result{Status: 143})
}

func TestLifelineEscalatesToKill(t *testing.T) {
	t.Parallel()
	cmd, client := tied(t, "trap '' TERM; echo ready; exec sleep 100")
	proc := ready(t, cmd)
	began := time.Now()
	client.Close()
	want(t, proc.Wait(), lab.Result{Stdout: "ready\n", Status: 137})
	if waited := time.Since(began); waited < process.CancelTimeout {
		t.Errorf("killed after only %v", waited)
	}
}

func TestQuietLifelineChangesNothing(t *testing.T) {
	cmd, _ := tied(t, daemon(":"))
	proc := lab.Start(t, cmd)
	pid := pidAfter(t, proc, "daemon")
	defer end(-pid)
	if proc.Must(); !running(pid) {
		t.Error("the daemon is gone")
	}
}

func TestTheCommandReadsAnEmptyPipeInPlaceOfTheLifeline(t *testing.T) {
	cmd, _ := tied(t, "test -p /dev/fd/0 && cat && echo empty")
	want(t, lab.Run(t, cmd), lab.Result{Stdout: "empty\n"})
}
