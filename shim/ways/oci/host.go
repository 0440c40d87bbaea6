package oci

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/systems/github"
)

// stateDir lies beside runc's own, and like it is gone after a reboot. It holds the
// jobs' records, which say all that a job's End needs, whatever is configured by then.
func (r *handler) stateDir() string { return filepath.Clean(r.root) + ".stepshim" }

func (r *handler) openStore() (err error) {
	if r.store == nil {
		if r.store, err = job.OpenStore(r.stateDir()); err != nil {
			r.store = nil
			return err
		}
		r.store.Use(r)
		r.store.LatestStart = github.StartOf
		r.store.Log = job.Log{Path: r.layout.JobLog(), Way: "runtime"}
	}
	return err
}

// jobOf returns the job that has this call's container, or nil.
func (r *handler) jobOf() *job.Job {
	if _, err := inode.StatPath(r.stateDir()); err != nil || r.openStore() != nil {
		return nil
	}
	return r.store.WithContainer(r.id)
}

// runningSpecs asks runc, which also knows the containers that do not use this runtime.
func (r *handler) runningSpecs() (running map[string]*specs.Spec, err error) {
	if _, err := inode.StatPath(r.root); errors.Is(err, fs.ErrNotExist) { // runc has not run since the boot
		return nil, nil
	}
	var out []byte
	for range 3 { // it can fail on a container that is just being made or deleted
		if out, err = exec.Command(r.config.Runc, "--root", r.root, "list", "--format", "json").Output(); err == nil {
			break
		}
	}
	var states []specs.State
	if err == nil {
		err = json.Unmarshal(out, &states)
	}
	running = map[string]*specs.Spec{}
	for _, state := range states {
		if _, spec, err := readSpec(state.Bundle); err == nil && state.Status != specs.StateStopped {
			running[state.ID] = spec
		}
	}
	return running, inode.PathError("list containers with", r.config.Runc, err)
}

// List is part of [job.Engine]. A container that has stopped is gone, as far as runc knows.
func (r *handler) List(near string) (all []job.Container, err error) {
	running, err := r.runningSpecs()
	for _, id := range slices.Sorted(maps.Keys(running)) {
		if isHelper(running[id]) {
			continue
		}
		c := job.Container{ID: id, Name: id[:min(len(id), 12)], Running: true}
		c.Deployment = !github.InWorkflow(running[id].Process.Env) // The runner gives a workflow's services that variable.
		for _, b := range bindsOf(running[id], near) {
			c.Mounts = append(c.Mounts, job.Mount{Source: b.source, ReadOnly: !b.writable})
		}
		all = append(all, c)
	}
	return all, err
}

// CleanAsRoot is part of [job.Engine]. The runtime of a rootless engine has no more rights to ask for.
func (r *handler) CleanAsRoot(cleanup job.Cleanup, out *job.Outcome) error {
	cleanup.Unprivileged = false
	return cleanup.Run(out)
}
