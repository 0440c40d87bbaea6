package wrapper

import (
	"fmt"
	"os"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/systems"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

// A site is a runner, with the store of its jobs.
type site struct {
	*wrapper
	runner *github.Runner
	store  *job.Store
}

func (w *wrapper) open() (*site, error) {
	r, err := installation.OpenRunner(w.layout.RunnerDir())
	if err != nil {
		return nil, err
	}
	_ = os.Mkdir(w.layout.Jobs(), 0o700) // it is usually there

	store, err := installation.OpenJobs(r, w.config.Host)
	return &site{w, r, store}, err
}

// facts describes a job of the runner. workspace and tools are as the runner spells them.
func (s *site) facts(workspace, tools string) job.Facts {
	facts := github.Job(s.runner.Work, s.runner.InWork(workspace), tools, s.runner.Owner)
	facts.Life, facts.RemovesContainers = job.WhileLeaderRuns, s.config.RemoveContainers
	facts.Repository, facts.RunID, facts.Title = systems.Identity(os.Environ())
	return facts
}

// step begins or joins the job of the worker that has called, adds facts to it, and has it watched.
func (s *site) step(facts job.Facts) (*job.Job, error) {
	worker, found := github.CallingWorker()
	if !found {
		worker, _ = process.Find(os.Getppid())
	}
	facts.ID, facts.Leader = fmt.Sprintf("worker-%d-%d", worker.PID, worker.Started), process.MarkOf(worker.PID)
	j, err := s.store.Begin(facts.ID, facts)
	defer s.store.Outcome.Report(facts.Workspace, s.log)
	if err != nil {
		return nil, err
	}
	if err := j.StartWatcher(process.Detach, "stepshimctl", WatchCommand, j.Name()); err != nil {
		s.log.Warnf("this job will be cleaned up only when the next one begins: %v", err)
	}
	return j, j.Step(facts)
}

// afterLastStep leaves the End to the job's watcher, if all that comes next will
// wait for it. Otherwise it ends the job now.
func (s *site) afterLastStep(j *job.Job) {
	nextJobWaits := j.Facts().Hooked && j.IsWatched() && j.State() == job.Open
	if nextJobWaits && !s.operatorsHookFollows() {
		j.MakeWay()
		return
	}
	s.store.Outcome.AddPath("end the job", "", j.End(job.Conclusion{}))
	s.store.Outcome.Report(j.Facts().Workspace, s.log)
}

// inherit takes over what a runner that had this work folder before has left undone.
func (s *site) inherit() { installation.Inherit(s.runner, s.store, s.config) }
