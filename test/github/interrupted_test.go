package github_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"stepshim/test/lab"
)

// interruptRepair signals a repair whose helper container exists and has not been started.
func (tap *tap) interruptRepair(t *testing.T, r *lab.Runner, signal syscall.Signal) {
	t.Helper()
	lab.WriteFile(t, 0, r.Temp+"/old/file", "", 0o644) // Only root can remove it.
	created, resume := make(chan struct{}), make(chan struct{})
	tap.once("HTTP/1.1 201 ", func() { close(created); <-resume })
	repair := lab.Start(t, r.Command(lab.Ctl(t), "repair", r.Dir))
	select {
	case <-created:
	case <-repair.Done():
		t.Fatalf("repair created no container: %v", repair.Wait())
	}
	repair.Signal(signal)
	close(resume)
	repair.Wait()
}

// lastingContainers counts the containers that will stay, once the engine has removed those that ran.
func lastingContainers(t *testing.T, e *lab.Engine) int {
	t.Helper()
	// The client cannot wait for a removal that may be over already.
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		states := e.Must("ps", "--all", "--format", "{{.State}}")
		if count := len(strings.Fields(states)); count == strings.Count(states, "created") || time.Since(began) > time.Minute {
			return count
		}
	}
}

func TestInterruptedRepairLeavesNoContainer(t *testing.T) {
	t.Parallel()
	r := lab.NewRunner(t, lab.NewEngine(t, lab.EngineOptions{}))
	tap := newTap(t, r)
	tap.interruptRepair(t, r, syscall.SIGINT)
	lab.Equal(t, "containers after SIGINT", lastingContainers(t, r.Engine), 0)

	for range 3 {
		tap.interruptRepair(t, r, syscall.SIGKILL)
	}
	lab.Equal(t, "control: SIGKILL leaves a container", lastingContainers(t, r.Engine) > 0, true)
	ctl(t, r, 0, "repair", r.Dir)
	lab.Equal(t, "containers after the next repair", lastingContainers(t, r.Engine), 0)
	wantClean(t, r)
}
