package inside

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/settings"
)

// containersJob is the directory of the job that has a container to itself. It is
// the same in every job, so that paths beneath HOME are.
const containersJob = "job"

// identity says which job is meant.
type identity struct {
	// id is the same for all steps of the job, and for no other job of the container.
	id string
	// ofContainer says that it is the container's own job.
	ofContainer bool
}

func identify(job, restartID string) identity {
	switch {
	case job != "":
		return identity{"job " + inode.Digest(job), false}
	case restartID != "":
		return identity{"restart " + restartID, true}
	}
	return identity{"run " + container.Run(), true}
}

// ownIdentity is that of a job which no other process joins.
func ownIdentity() identity {
	return identity{id: "process " + container.Run() + "." + strconv.Itoa(os.Getpid())}
}

func (i identity) nameIn(shared bool) string {
	switch {
	case shared:
		return "job-" + inode.Digest(namespace()+i.id)
	case i.ofContainer:
		return containersJob
	}
	return "job-" + inode.Digest(i.id)
}

func namespace() string {
	if container.Inside() {
		return container.Identity()
	}
	return "no container"
}

// Enclosing returns the directory of the job whose shim this process descends from,
// or "". With --job, only that job counts.
func Enclosing(s *settings.Settings, env process.Env) string {
	dir := env.Get(job.Variable)
	if !job.Encloses(dir) {
		return ""
	}
	named, name := identify(s.Job, ""), filepath.Base(dir)
	if s.Job != "" && name != named.nameIn(true) && name != named.nameIn(false) {
		return ""
	}
	return dir
}

// homes returns the directory that --home names, or "".
func (c *call) homes() string {
	if c.Home == settings.KeepHome {
		return ""
	}
	return c.Home
}

func (c *call) storeIn(dir inode.Dir, outcome *job.Outcome) *job.Store {
	stop := func(set process.Set) error { return c.signals.Stop(set, c.Grace) }
	return &job.Store{Dir: dir, StopProcesses: stop, Namespace: namespace(), Outcome: outcome}
}

// unrecorded returns the job as it is while it has no directory.
func (c *call) unrecorded() *job.Job {
	facts := c.Brings
	if facts.Life = job.UntilAsked; c.isWhole() {
		facts.Life = job.WhileLocked
	}
	return c.storeIn(inode.Dir{File: inode.File{FD: -1}}, new(job.Outcome)).Unrecorded(facts)
}

// begin begins or joins the job. It can do without a directory, unless it has
// secrets to keep or neighbours to keep apart from.
func (c *call) begin() error {
	c.job = c.unrecorded()
	needsDirectory := len(c.Secrets) > 0 || c.Outer == "" && (c.Job != "" || c.homes() != "")
	if !needsDirectory && (c.Outer != "" || c.Blind != nil) {
		return nil
	}
	switch err := c.beginInStore(); {
	case err != nil && needsDirectory:
		return fmt.Errorf("make the job's directory: %w", err)
	case err != nil:
		c.Log.Warnf("the job has no directory of its own: %v", err)
	}
	return nil
}

func (c *call) beginInStore() error {
	dir, err := openStore(c.homes())
	if err != nil {
		return err
	}
	store, facts, who := c.storeIn(dir.Dir, c.job.Outcome()), c.job.Facts(), identify(c.Job, c.Layout.RestartID)
	if c.Outer != "" {
		who, facts.Life = ownIdentity(), job.WhileLocked
	}
	// Other containers see this directory, and can tell only by a lock that the job is alive.
	needsHolder := dir.shared && container.Inside() && facts.Life == job.UntilAsked
	if needsHolder {
		facts.Life = job.WhileLocked
	}
	facts.ID, facts.Restarts = who.id, who.ofContainer && c.Layout.RestartID != ""
	j, err := store.Begin(who.nameIn(dir.shared), facts)
	besideContainersJob := err == nil && !j.IsNew() && who.ofContainer && !facts.Restarts && c.isWhole() && os.Getpid() != 1
	if besideContainersJob {
		j.Close()
		who = ownIdentity()
		facts.ID = who.id
		j, err = store.Begin(who.nameIn(dir.shared), facts)
	}
	if err != nil {
		return err
	}
	c.job, c.Brings.Life = j, facts.Life
	if needsHolder {
		return c.holdLock(*j.Dir)
	}
	return nil
}

// holdLock has a process of the job keep a shared lock on dir from step to step.
func (c *call) holdLock(dir inode.Dir) error {
	if c.job.HasHelper(dir.Path) {
		return nil
	}
	again, err := dir.Open(".") // a lock belongs to one opening, and ours ends with this step
	if err != nil {
		return err
	}
	defer again.Close()
	if err := again.Lock(unix.LOCK_SH); err != nil {
		return inode.PathError("lock", dir.Path, err)
	}
	return c.job.StartHelper(dir.Path, again.FD, "stepshim", string(settings.Hold))
}
