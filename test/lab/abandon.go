package lab

import (
	"errors"
	"os"
)

// EndUnlessKilled is [Job.EndWithoutWaiting] for a job whose worker another goroutine may kill. A
// dead worker runs no hook and wipes nothing.
func (j *Job) EndUnlessKilled() error {
	j.t.Helper()
	var err error
	if !j.killed() {
		err = j.finishSteps()
		j.Container, j.Services, j.Network = "", nil, ""
	}
	if j.killed() {
		return errors.Join(err, errors.New("end the job: its worker was killed"))
	}
	j.tidyAndExit()
	return err
}

func (j *Job) killed() bool { return j.worker.hasEnded() }

// Says is [Proc.WaitLine] for a command that may end without that line.
func (p *Proc) Says(text string) bool {
	_, err := p.awaitLine(text)
	return err == nil
}

// RestartWithoutNetworks is [Engine.Restart] for an engine that may be creating a network. Docker
// 20.10 would panic on the half-written record at every later start.
func (e *Engine) RestartWithoutNetworks() {
	e.t.Helper()
	e.Kill()
	check(e.t, os.RemoveAll(e.dir+"/docker/network"))
	e.Restart()
}
