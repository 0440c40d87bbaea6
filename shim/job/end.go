package job

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
)

// ErrNotYet says that an End must wait for a later job, whose own End will finish it.
var ErrNotYet = errors.New("a later job is at work in the same directories")

// End ends the job, or waits for whoever is doing that. After an error the record
// stays, and a later call does the rest. An empty conclusion is asked of the [System].
func (j *Job) End(conclusion Conclusion) error {
	if err := j.lock(unix.LOCK_EX); err != nil {
		return unlessGone(err)
	}
	defer j.unlock()
	j.AskToEnd(conclusion)
	return j.end(Exit{})
}

// AskToEnd makes the job one that is [Ending], for the next caller to clean up. The
// first conclusion stands.
func (j *Job) AskToEnd(conclusion Conclusion) {
	if !j.r.EndAsked {
		now := inode.PreciseNow()
		asked := record{EndAsked: true, Over: now, Stopped: now, Result: conclusion.Result, Ending: conclusion.Ending}
		_ = j.note(asked) // it only lets another finish, if this process is killed
	}
}

// EndWith ends a job that has a record for each user that ran a step of it. The caller's
// own record, j, then covers all that any of those steps made.
func (j *Job) EndWith(others []*Job) (err error) {
	earliest := record{Began: j.r.Began, Ticks: j.r.Ticks}
	for _, other := range others {
		if other.r.Began != 0 {
			earliest.Began, earliest.Ticks = min(earliest.Began, other.r.Began), min(earliest.Ticks, other.r.Ticks)
		}
	}
	_ = j.note(earliest) // this process knows, and ends the job
	for _, other := range others {
		err = errors.Join(err, other.End(Conclusion{}))
	}
	return errors.Join(err, j.End(Conclusion{}))
}

// EndDue finishes the End of each job that is ending, or waits for whoever is doing that.
func (s *Store) EndDue() error { return s.endDue(nil) }

// endDue waits for an End that is under way only if that job is near, or if near is nil.
// It stops at the first failure of the engine, which would hold up each of the others too.
func (s *Store) endDue(near *record) (err error) {
	s.removeTrash()
	for j := range s.jobs() {
		isNear := near == nil || near.isNear(&j.r)
		if !isNear && s.engine != nil && j.r.Began != 0 { // its own watcher, or the next job there, ends it
			continue
		}
		if err = j.endIfDue(isNear); err != nil && !errors.Is(err, ErrNotYet) {
			return err
		}
	}
	return nil
}

// EndIfDue ends the job if it is ending, after the earlier jobs that had to wait for it.
func (j *Job) EndIfDue() error {
	if j.State() == Open {
		return nil
	}
	for other := range j.others() {
		if other.r.Began <= j.r.Began {
			_ = other.endIfDue(false) // its own watcher, or the next job, tries again
		}
	}
	return j.endIfDue(true)
}

// endIfDue does not repeat an attempt that has failed while it waited for it, which
// would double the time that an engine can hold a job up.
func (j *Job) endIfDue(wait bool) error {
	how, asked := unix.LOCK_EX, inode.PreciseNow()
	if !wait {
		how |= unix.LOCK_NB
	}
	if j.lock(how) != nil {
		return nil
	}
	defer j.unlock()
	switch {
	case j.State() != Ending:
		return nil
	case asked < j.r.HungAt && j.r.HungAt <= inode.PreciseNow():
		return report.ErrNoAnswer
	}
	return j.end(Exit{})
}

// end is End for a caller that holds the record's lock.
func (j *Job) end(exit Exit) (err error) {
	began := time.Now()
	did := j.store.apart(func() { err = j.cleanUp(exit) })
	j.Outcome().Merge(did)
	if err != nil {
		if !errors.Is(err, ErrNotYet) {
			j.NoteTrouble("the clean-up had to be tried again: " + err.Error())
		}
		if errors.Is(err, report.ErrNoAnswer) {
			_ = j.note(record{HungAt: inode.PreciseNow()}) // else the next caller finds out for itself
		}
		j.wakeWatcher()
		return err
	}
	if j.store.isLogged() {
		j.store.logger.write(j, did, time.Since(began))
	}
	j.removeDirectory()
	j.wakeWatcher()
	return nil
}

// cleanUp does all of an End but for the removal of the record.
func (j *Job) cleanUp(exit Exit) (err error) {
	switch {
	case j.r.Namespace != j.store.Namespace: // Its paths and processes mean nothing here.
		j.removeSecrets(nil)
		return nil
	case exit.InOuterJob, exit.OthersRun, j.r.InOuterJob:
		err = j.handBackNamed()
	case j.r.HostStepsFollow && j.latestStart().AsRunner <= j.r.Began: // Otherwise the action has outlived its job.
		err = j.handBackAfterAction(j.r.start())
	default:
		err = j.leaveClean()
	}
	if err == nil {
		j.restoreHomes()
		j.unmapRepositories()
		j.removeSecrets(nil)
	}
	return err
}

// latestStart returns when the runner began its latest job in this one's base, as far as that is known.
func (j *Job) latestStart() Start {
	if j.store.LatestStart == nil {
		return Start{}
	}
	return j.store.LatestStart(j.r.Base, inode.Now())
}

// leaveClean is the End of a whole job.
func (j *Job) leaveClean() error {
	j.conclude()
	j.stopProcesses()
	passedOn := j.laterJobIsOpen()
	if !passedOn {
		j.setAside()
	}
	kept, err := j.findKept(true)
	if !passedOn && len(j.Outcome().Removed)+len(j.Outcome().Stopped) > 0 {
		j.setAside() // One of them may have written there until now.
	}
	switch {
	case err != nil && j.mayHaveStartedContainers(): // Nothing says what they are keeping.
		return err
	case passedOn:
		return cmp.Or(kept.save(), ErrNotYet)
	}
	if seenToEnd := j.r.EndAsked || j.r.Life == WhileLeaderRuns; seenToEnd {
		j.r.Stopped = inode.PreciseNow()
	}
	failed := kept.clean(j.finalCleanup())
	if failed != nil && err == nil {
		return failed
	}
	// With no engine there is no root. That is no reason to keep the record, since the
	// next job finds no proof and tries again.
	j.Outcome().AddPath("hand back", j.r.Base, failed)
	if j.Outcome().Err() == nil && !kept.hasWriters() {
		j.leaveProof()
	}
	return nil
}

// conclude records how the job ended, and when it was last open.
func (j *Job) conclude() {
	c := Conclusion{Result: j.r.Result, Ending: j.r.Ending}
	switch {
	case c.Ending != "", j.store.Log.Path == "":
		return
	case j.store.System != nil:
		c = j.store.System.Conclusion(j.r.Began, j.r.Leader.Runs())
	case j.r.Life == WhileContainersRun:
		c.Ending = "containers stopped"
	default:
		c = Conclusion{Result: CutShort, Ending: "killed"}
	}
	if j.r.Boot != process.Boot() && !j.r.EndAsked {
		c.Ending = "reboot"
	}
	// Only the watcher is there at the very moment. What was made since the job was last
	// known to be open may be somebody else's.
	if j.store.Finisher == ByWatcher || j.r.Leader.Runs() || c.At == 0 {
		c.At = inode.PreciseNow()
	}
	_ = j.note(record{Result: c.Result, Ending: c.Ending, Over: cmp.Or(j.r.Over, c.At)}) // else it is learnt again
}

func (j *Job) stopProcesses() {
	// What ran the command was killed, and could not pass that on to its group. Once the
	// command itself has died, only the watcher is early enough to trust that group's number.
	killedJustNow := j.store.Finisher == ByWatcher && !j.r.EndAsked && j.r.Command.PID != 0
	if killedJustNow || j.r.Command.Runs() {
		_ = unix.Kill(-j.r.Command.PID, unix.SIGKILL) // The group may be empty.
		j.r.Command.Await()
		j.AskToEnd(Conclusion{Result: j.r.Result, Ending: j.r.Ending}) // A second attempt is not early any more.
	}
	if j.store.StopProcesses == nil {
		return
	}
	if isTheJobs := j.processes(); isTheJobs != nil {
		j.Outcome().AddPath("stop the job", "", j.store.StopProcesses(process.Family(isTheJobs)))
	}
}

// mayHaveStartedContainers says no only if the engine's events were followed throughout,
// or if the engine could not be reached from the start.
func (j *Job) mayHaveStartedContainers() bool {
	return len(j.r.Containers) > 0 || j.r.SawStart || j.r.Followed && !j.IsWatched()
}
