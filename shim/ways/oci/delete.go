package oci

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/cachesize"
	"stepshim/shim/mechanisms/process"
)

// These are how this program calls itself. runc has no such verbs.
const cleanVerb, pruneVerb = "stepshim-clean", "stepshim-prune"

// delete has runc stop the container, and then waits for what that makes due.
func (r *handler) delete(j *job.Job) int {
	runc := exec.Command(r.config.Runc, r.args...)
	runc.Stdout, runc.Stderr = os.Stdout, os.Stderr
	failed := runc.Run()
	if _, exited := errors.AsType[*exec.ExitError](failed); !exited {
		r.note(failed)
	}
	if failed == nil || !r.isRunning(r.id) {
		j.NoteDeleted(r.id)
		// It cleans in a process of its own, since the engine kills this one after 30 seconds.
		cleaner := exec.Command(r.layout.Program(), "--root", r.root, cleanVerb, j.Name())
		cleaner.Dir, cleaner.Env, cleaner.SysProcAttr = "/", []string{"PATH=" + os.Getenv("PATH")}, &syscall.SysProcAttr{Setsid: true}
		r.note(cleaner.Run())
	}
	if failed != nil {
		return max(runc.ProcessState.ExitCode(), 1)
	}
	return 0
}

func (r *handler) isRunning(id string) bool {
	running, err := r.runningSpecs()
	return err != nil || running[id] != nil
}

// clean ends the job name, if that was its last container.
func (r *handler) clean(name string) error {
	if err := r.openStore(); err != nil {
		return err
	}
	j, err := r.store.Open(name)
	if err != nil {
		return nil // the next container was quicker to end it
	}
	defer j.Close()
	defer r.boundCache()
	defer r.store.Outcome.Report("", r.log)
	if err := j.EndIfDue(); !errors.Is(err, job.ErrNotYet) {
		return err
	}
	return nil
}

func (r *handler) cacheBound() cachesize.Bound {
	return cachesize.Bound{Dir: r.config.Cache, Size: r.config.CacheSize, Stamp: r.layout.CacheStamp()}
}

// boundCache starts a process that nothing waits for.
func (r *handler) boundCache() {
	if r.cacheBound().IsDue() {
		_, err := process.Detach(-1, Program, pruneVerb)
		r.note(err)
	}
}
