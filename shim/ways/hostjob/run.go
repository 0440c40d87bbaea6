package hostjob

import (
	"fmt"
	"os"
	"path/filepath"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/systems"
	"stepshim/shim/ways/client"
)

// Run runs command as a job in dir, and returns its exit status.
func Run(dir string, command []string, opts Options) (int, error) {
	s, facts, err := prepare(dir, job.Project, opts)
	if err == nil {
		err = refuseHome(facts.Base)
	}
	if err != nil {
		return process.StatusFailed, err
	}
	defer s.passOnInterrupt()
	defer s.store.Outcome.Report(facts.Base, log)
	facts.Life, facts.Leader = job.WhileLeaderRuns, process.MarkOf(os.Getpid())
	if err := s.claim(facts); err != nil {
		return process.StatusFailed, err
	}
	j, err := s.begin(facts)
	if err != nil { // The command may be the very one that frees the disk.
		log.Warnf("this job has no record, so nothing cleans up if it is killed: %v", err)
		j = s.store.Unrecorded(facts)
	}
	s.store.Outcome.Left, s.store.Outcome.Kept = report.Sample{}, nil // They are named once, at the end.
	s.store.Outcome.Report(facts.Base, log)
	outcome, err := s.run(j, command)
	conclusion := job.Conclusion{Result: systems.ResultOfStatus(outcome.Status), Ending: fmt.Sprint("exit status ", outcome.Status)}
	if outcome.AskedToEnd {
		conclusion.Result = job.CutShort
	}
	s.reconnect() // The command may have started the engine.
	end(j, conclusion)
	return outcome.Status, err
}

// refuseHome protects what lies in a home beside projects, such as a rootless engine's storage.
func refuseHome(dir string) error {
	listed, _ := account.Load(false).ByUID(account.Self().UID)
	for _, home := range []string{os.Getenv("HOME"), listed.Home} {
		if filepath.IsAbs(home) && inode.Within(inode.Resolved(home), dir) {
			return fmt.Errorf("use %s: it is your home or holds it, and so has more than a job's files; name the project's own directory", dir)
		}
	}
	return nil
}

func (s *site) run(j *job.Job, command []string) (process.Outcome, error) {
	signals, err := process.CatchSignals()
	if err != nil {
		return process.Outcome{Status: process.StatusFailed}, err
	}
	env := process.Env(os.Environ())
	if search := env.Get("PATH"); client.Find(search).Path != "" {
		env.Set("PATH", s.linkClient(j.Facts())+":"+search)
	}
	child, failed := signals.Start(process.Command{Args: command, Env: env, DiesWithShim: true}) // A kill can come before the record names it.
	if failed != nil {
		return process.Outcome{Status: failed.Status}, failed
	}
	_ = j.Add(job.Facts{Command: process.MarkOf(child.PID)}) // it matters only if this process is killed
	outcome := child.Wait(process.NoLifeline)
	s.interrupted = child.TookCtrlC(outcome.Status)
	return outcome, nil
}

// passOnInterrupt lets a script that has called us stop for a Ctrl-C, which only the command has had.
func (s *site) passOnInterrupt() {
	if s.interrupted {
		process.InterruptGroup()
	}
}
