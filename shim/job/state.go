package job

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// State is where a job is in its life. It only ever moves forward.
type State int

// The states.
const (
	// Open is a job whose steps may still run.
	Open State = iota
	// Ending is a job that is over, and whose clean-up is due or under way.
	Ending
	// Ended is a job that has been cleaned up. It has no record any more.
	Ended
)

// Life says what keeps a job open. No job stays open once its End has been asked for,
// or after a reboot.
type Life string

// The lives of jobs. Their values are stored.
const (
	// UntilAsked is for steps that nothing outlasts, such as those of `stepshim exec`.
	UntilAsked Life = "until told"
	// WhileLocked lasts while a process holds a lock on the job's directory.
	WhileLocked Life = "while locked"
	// WhileLeaderRuns lasts as long as one process, such as the runner's worker.
	WhileLeaderRuns Life = "while its leader runs"
	// WhileContainersRun lasts as long as any of the job's containers.
	WhileContainersRun Life = "while its containers run"
)

// State is the one answer to whether a job has ended.
func (j *Job) State() State {
	switch {
	case j.gone:
		return Ended
	case j.r.EndAsked, j.r.Boot != process.Boot():
		return Ending
	case j.isKeptOpen(), j.awaitsRestart():
		return Open
	}
	return Ending
}

// isKeptOpen says yes if it cannot tell.
func (j *Job) isKeptOpen() bool {
	switch j.r.Life {
	case UntilAsked:
		return true
	case WhileLocked:
		return j.Dir != nil && j.Dir.Lock(unix.LOCK_EX|unix.LOCK_NB) != nil
	case WhileLeaderRuns:
		return j.r.Leader.Runs()
	case WhileContainersRun:
		return j.runsAContainer()
	}
	return false // A kill came before the record's first line.
}

// awaitsRestart holds for as long as the job's own container is there. Other containers
// cannot know that it will be started again, and wait for a minute.
func (j *Job) awaitsRestart() bool {
	inItsContainer := j.r.Namespace == j.store.Namespace
	return j.r.Restarts && (inItsContainer || max(j.r.Stopped, j.r.Began).Add(time.Minute) > inode.Now())
}

func (j *Job) runsAContainer() bool {
	undeleted := false
	for _, member := range j.r.Containers {
		if !member.Deleted && member.Creator.Runs() {
			return true
		}
		undeleted = undeleted || !member.Deleted
	}
	if !undeleted {
		return false
	}
	all, err := j.store.engine.List(j.r.Base)
	return err != nil || slices.ContainsFunc(all, func(c Container) bool {
		member := j.memberOf(c)
		return c.Running && member.Role != "" && !member.Deleted
	})
}

// memberOf returns the zero value for a container that the record does not have.
func (j *Job) memberOf(c Container) Member {
	return cmp.Or(j.r.Containers[c.ID], j.r.Containers[c.Name])
}

// laterJobIsOpen reports whether the directories that the runner reuses have passed to another job.
func (j *Job) laterJobIsOpen() bool {
	if !j.passesItsTreesOn() {
		return false
	}
	for other := range j.others() {
		isLater := other.r.Began >= j.r.Began // Two can begin in one tick of the clock.
		if isLater && other.passesItsTreesOn() && other.State() == Open {
			return true
		}
	}
	return j.store.isBusy()
}

// passesItsTreesOn reports whether the job is one of a row in which each has the
// trees to itself. Commands that are run as jobs can share theirs.
func (j *Job) passesItsTreesOn() bool {
	return j.r.Namespace == "" && (j.r.Home != "" || j.r.Hooked && j.r.Life == UntilAsked)
}
