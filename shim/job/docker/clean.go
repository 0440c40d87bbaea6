package docker

import (
	"errors"
	"slices"

	"github.com/moby/moby/api/types/mount"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/engine"
)

// CleanAsRoot is part of [job.Engine]. No container can have written in a directory that the
// engine does not see, so this process cleans that itself.
func (d *Engine) CleanAsRoot(cleanup job.Cleanup, out *job.Outcome) error {
	api, err := d.Connection()
	if err != nil {
		return err
	}
	var mounts []mount.Mount
	for _, path := range cleanup.Roots() {
		mounts = append(mounts, engine.Bind(path, false))
	}
	request := Request{container.OriginOf(cleanup.Runner), cleanup}
	var unshared engine.NotShared
	asRoot, err := CleanTask.InHelper(api, request, mounts...)
	for errors.As(err, &unshared) {
		mounts = slices.DeleteFunc(mounts, func(m mount.Mount) bool { return m.Source == string(unshared) })
		asRoot, err = CleanTask.InHelper(api, request, mounts...)
	}
	if err != nil {
		return err
	}
	if unshared != "" {
		asRoot.Problems = nil // What stays is met again.
		cleanup.Unprivileged = false
		if err = cleanup.Run(asRoot); asRoot.Err() != nil {
			asRoot.AddPath("clean as root", "", unshared)
		}
	}
	out.Merge(asRoot)
	return err
}

// Request is a clean-up for a helper.
type Request struct {
	// Origin is that of the runner's IDs.
	Origin  container.Origin
	Cleanup job.Cleanup
}

// CleanTask is a clean-up as root.
var CleanTask = engine.Task[Request, *job.Outcome]{Name: "clean", Run: func(r Request) (*job.Outcome, error) {
	r.Cleanup.Runner = r.Origin.Translate(r.Cleanup.Runner)
	for i := range r.Cleanup.Trees {
		r.Cleanup.Trees[i].To = r.Cleanup.Runner
	}
	out := new(job.Outcome)
	return out, r.Cleanup.Run(out)
}}
