package installation

import (
	"stepshim/shim/job"
	"stepshim/shim/job/docker"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/systems/github"
)

// OpenJobs opens the store of a runner whose engine is at host. It creates nothing. After
// an error, as where stepshim is not installed, the store is still usable, and empty.
func OpenJobs(r *github.Runner, host string) (*job.Store, error) {
	l := LayoutOf(r.Dir)
	dir, err := inode.OpenPath(l.Jobs())
	store := &job.Store{Dir: dir, System: r, Outcome: new(job.Outcome)}
	if err != nil {
		store.Dir = inode.Dir{File: inode.File{FD: -1}}
	}
	store.Use(&docker.Engine{Host: host})
	store.Log = job.Log{Path: l.JobLog(), Way: "github"}
	if err == nil && r.WorkOutlastsRunner() {
		store.LeaveCopiesIn(r.Work)
	}
	return store, err
}

// Inherit gives the store what a runner that had the work folder before has left undone there.
func Inherit(r *github.Runner, store *job.Store, config Config) {
	store.Inherit(func(workspace string) job.Facts {
		facts := github.Job(r.Work, workspace, r.Tools(), r.Owner)
		if workspace == "" {
			facts, _ = github.AllJobs(r.Work, r.Tools(), r.Owner)
		}
		facts.RemovesContainers = config.RemoveContainers
		return facts
	})
}
