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
	store.Use(&docker.Engine{Host: host, Marker: r.Marker})
	store.Log = job.Log{Path: l.JobLog(), Way: "github"}
	return store, err
}
