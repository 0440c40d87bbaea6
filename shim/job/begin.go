package job

import (
	"cmp"
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/report"
)

var errBusy = &report.Obstacle{
	Cause: "another runner's job is at work there",
	Cure:  "give each runner a work folder of its own",
}

// errOvertaken says that another process was quicker to make or remove the record.
var errOvertaken = errors.New("overtaken")

// Begin joins the job that has the directory name and the ID of facts, or begins
// it. Other callers wait until this one has prepared the job and calls [Job.Step].
// Trouble with an earlier job or with the engine goes into the outcome, and is no error.
func (s *Store) Begin(name string, facts Facts) (*Job, error) {
	var earlier error
	var proven bool
	for {
		j, err := s.join(name, facts.ID)
		if errors.Is(err, fs.ErrNotExist) {
			earlier = s.EndEarlier(facts)
			proven = s.takeProof(facts) || proven
			j, err = s.create(name, facts)
		}
		if errors.Is(err, errOvertaken) {
			continue
		}
		if err != nil {
			return nil, err
		}
		_ = j.Dir.Lock(unix.LOCK_SH) // the record's lock has shown that locks work here
		// An End that could not be finished has left all that a container may be keeping.
		if j.IsNew() && earlier == nil {
			j.startClean(facts, proven)
		}
		return j, nil
	}
}

// join opens and locks a job that is open. It ends one that is not, and then
// fails as if there had been none.
func (s *Store) join(name, id string) (*Job, error) {
	j, err := s.Open(name)
	if err != nil {
		return nil, err
	}
	if err = j.lock(unix.LOCK_EX); err == nil {
		if j.r.ID == id && j.State() == Open {
			return j, nil
		}
		err = cmp.Or(j.end(Exit{}), fs.ErrNotExist)
	}
	j.Close()
	return nil, err
}

func (s *Store) create(name string, facts Facts) (*Job, error) {
	dir, err := s.Ensure(name, 0o711)
	var j *Job
	if err == nil {
		dir.Close()
		j, err = s.Open(name)
	}
	if err == nil {
		err = j.lock(unix.LOCK_EX)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && s.exists(), err == nil && j.r.Began != 0:
		err = errOvertaken
	case err == nil:
		err = j.writeFirstLine(facts)
	}
	if err != nil && j != nil {
		j.Close()
	}
	return j, err
}

func (s *Store) exists() bool { return s.Refresh() == nil && s.Links > 0 }

func (j *Job) writeFirstLine(facts Facts) error {
	if err := j.note(j.store.newRecord(facts)); err != nil {
		j.removeDirectory()
		return err
	}
	if j.store.isLogged() {
		j.store.logger.reserve(j.store.Log)
	}
	if facts.Hooked { // The record must outlast a power cut, and so must the loss of the proof.
		_, _ = unix.Fsync(j.file.FD), unix.Fsync(j.store.FD) // Some filesystems cannot.
	}
	return nil
}

// EndEarlier finishes the End of the jobs that are ending in the directories of facts.
// If there is a log, the names of their files stay out of what the new job is told.
func (s *Store) EndEarlier(facts Facts) (err error) {
	caller := s.Finisher
	s.Finisher = ByNextJob
	did := s.apart(func() { err = s.endDue(&record{Facts: facts, Namespace: s.Namespace}) })
	if s.Finisher = caller; s.Log.Path != "" {
		did = did.withoutPaths("clean up after an earlier job", facts.Workspace)
	}
	s.Outcome.Merge(did)
	s.Outcome.AddPath("end an earlier job", "", err)
	return err
}

// startClean removes what is stale, and hands back what no End is known to have handed back.
func (j *Job) startClean(facts Facts, proven bool) {
	sweep := staleBeforeStart(facts)
	if facts.InOuterJob || sweep == nil && !facts.Hooked {
		return
	}
	if j.store.isBusy() {
		j.Outcome().AddPath("remove stale files from", j.r.Base, errBusy)
		return
	}
	cleanup := j.newCleanup()
	cleanup.Sweep, cleanup.HostHome = sweep, j.r.HostHome
	if facts.Hooked && !proven {
		cleanup.Trees = j.treesToHandBack(func(tree Tree) bool { return tree.Origin != Guessed })
	}
	did := j.store.apart(func() { j.Outcome().AddPath("clean", j.r.Base, j.cleanBeforeStart(cleanup)) })
	if j.store.Log.Path != "" && sweep != nil { // The names in a shared directory may be another repository's.
		j.noteForLog(did)
		did = did.withoutPaths("remove all that an earlier job left", facts.Workspace)
	}
	j.Outcome().Merge(did)
}

func (j *Job) cleanBeforeStart(cleanup Cleanup) error {
	kept, err := j.findKept(false)
	if err != nil && j.r.Life == WhileContainersRun { // This very container may be one of many.
		return err
	}
	return kept.clean(cleanup)
}
