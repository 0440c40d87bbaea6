package docker

import (
	"github.com/moby/moby/api/types/mount"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
)

// CleanAsRoot is part of [job.Engine].
func (d *Engine) CleanAsRoot(cleanup job.Cleanup, out *job.Outcome) error {
	api, err := d.Connection()
	if err != nil {
		return err
	}
	mounts := []mount.Mount{engine.Bind(d.Marker, true)}
	for _, path := range cleanup.Roots() {
		mounts = append(mounts, engine.Bind(path, false))
	}
	asRoot, err := CleanTask.InHelper(api, Request{d.Marker, cleanup}, mounts...)
	if err == nil {
		out.Merge(asRoot)
	}
	return err
}

// Request is a clean-up for a helper.
type Request struct {
	// Marker is as in [Engine]. Whatever a user namespace makes of the runner's
	// IDs, its owner is the right one.
	Marker  string
	Cleanup job.Cleanup
}

// CleanTask is a clean-up as root.
var CleanTask = engine.Task[Request, *job.Outcome]{Name: "clean", Run: func(r Request) (*job.Outcome, error) {
	marker, err := inode.StatPath(r.Marker)
	if err != nil {
		return nil, err
	}
	r.Cleanup.Runner = marker.Owner
	for i := range r.Cleanup.Trees {
		r.Cleanup.Trees[i].To = marker.Owner
	}
	out := new(job.Outcome)
	return out, r.Cleanup.Run(out)
}}
