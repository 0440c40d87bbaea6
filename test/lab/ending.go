package lab

import (
	"errors"
	"net"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// The least times from one worker's exit to the next one's first deeds, measured on runner 2.336
// with jobs queued back to back.
const (
	leastToWipe    = 165 * time.Millisecond
	leastToActions = 190 * time.Millisecond
	leastToHook    = 240 * time.Millisecond
)

// End is [Job.EndWithoutWaiting] and then [Runner.AwaitCleanUp]. It does not wait if the job has
// NoWait, or if the engine is down, since a clean-up would in turn wait for the engine.
func (j *Job) End() error {
	j.t.Helper()
	err := j.EndWithoutWaiting()
	if !j.options.NoWait && j.runner.Engine.answers() {
		j.runner.AwaitCleanUp()
	}
	return err
}

// EndWithoutWaiting waits for background steps, removes the containers, runs the completed hook,
// kills orphans, wipes _temp and ends the worker. It returns the failures that the runner would
// show: those of background steps, of docker and of the hook.
func (j *Job) EndWithoutWaiting() error {
	j.t.Helper()
	err := j.finishSteps()
	j.tidyAndExit()
	return err
}

func (j *Job) finishSteps() error {
	j.t.Helper()
	err := errors.Join(j.AwaitBackground(), j.containersStep(j.stopContainers), j.hook(completedHook))
	if j.initialized {
		j.diag.stepsEnded()
	}
	return err
}

// Interrupt is Ctrl-C on the runner: INT for the worker's whole process group. Steps that outlive
// that are cancelled. Containers stay and no hook runs, but orphans are killed and _temp is wiped.
// It does not wait for a clean-up.
func (j *Job) Interrupt() {
	j.t.Helper()
	if j.killed() {
		return
	}
	j.diag.merge(canceled)
	check(j.t, syscall.Kill(-j.worker.Cmd.Process.Pid, syscall.SIGINT))
	for _, step := range j.startedSteps() {
		step.escalate()
	}
	j.diag.stepsEnded()
	j.tidyAndExit()
}

// KillWorker abandons the job as a killed worker does. Steps and containers live on, though nobody
// reads their output. No hook runs and nothing is wiped. It does not wait for a clean-up.
func (j *Job) KillWorker() {
	j.t.Helper()
	j.endWorker()
	j.t.Cleanup(j.killOrphans)
}

func (j *Job) startedSteps() []*Proc {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.steps)
}

func (j *Job) tidyAndExit() {
	j.t.Helper()
	j.killOrphans()
	j.wipeTemp()
	j.diag.complete()
	j.endWorker()
}

// killOrphans cannot touch what runs as root, such as sudo.
func (j *Job) killOrphans() {
	isOrphan := func(pid int) bool {
		return hasText(pid, "environ", "RUNNER_TRACKING_ID="+j.env["RUNNER_TRACKING_ID"]) && !hasText(pid, "status", "\nUid:\t0\t")
	}
	for killAndWait(processes(isOrphan)) {
	}
}

func (j *Job) endWorker() {
	j.t.Helper()
	j.worker.kill()
	j.worker.Wait()
	if j.runner.ephemeral {
		j.runner.unregister()
	}
	now := time.Now()
	j.runner.workerExit.Store(&now)
}

// keepPace holds a job back until the real runner could have come this far. After a wait for the
// last job's clean-up there is nothing to race, so no time is spent.
func (r *Runner) keepPace(least time.Duration) {
	if exit := r.workerExit.Load(); exit != nil {
		time.Sleep(time.Until(exit.Add(least)))
	}
}

// AwaitCleanUp waits until no process runs the runner's installed stepshimctl, as the watcher does
// that cleans up after a worker. The watcher of a job that is still open would never end.
func (r *Runner) AwaitCleanUp() {
	r.t.Helper()
	exit := r.workerExit.Load()
	dir, err := filepath.EvalSymlinks(r.Dir)
	check(r.t, err)
	check(r.t, awaitProgram(dir+"/.stepshim/stepshimctl"))
	r.workerExit.CompareAndSwap(exit, nil)
}

func (e *Engine) answers() bool {
	conn, err := net.Dial("unix", e.Socket)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
