package remove

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/walk"
)

// Verdict is what a sweep does with an entry.
type Verdict int

const (
	// Keep leaves an entry, and everything beneath it.
	Keep Verdict = iota
	// Search leaves an entry, but judges those beneath it.
	Search
	// Stale removes an entry; a directory, only once it has become empty.
	Stale
)

// Sweep removes the entries beneath dir that judge calls stale, and returns
// them. A directory is judged before anything in it has been removed.
func Sweep(dir inode.Dir, judge func(walk.Location, *inode.Info) Verdict, tally *report.Tally) report.Sample {
	s := sweeper{judge: judge, stale: map[walk.Location]bool{}}
	walk.Walk(dir, walk.Visitor{
		Dir: s.dir, File: s.file, Leave: s.leave,
		Fail: func(p walk.Location, err error) { tally.Add(action, p.Path, err) },
	})
	return s.swept
}

type sweeper struct {
	judge func(walk.Location, *inode.Info) Verdict

	mu    sync.Mutex
	stale map[walk.Location]bool // This holds the stale directories that are being walked.
	swept report.Sample
}

func (s *sweeper) dir(at walk.Location, dir *inode.File) error {
	if at.IsRoot() {
		return nil
	}
	switch s.judge(at, &dir.Info) {
	case Keep:
		return walk.ErrSkip
	case Stale:
		s.mu.Lock()
		s.stale[at] = true
		s.mu.Unlock()
		makeWritable(dir)
	case Search:
	}
	return nil
}

func (s *sweeper) file(e *walk.Entry) error {
	info, err := e.Stat()
	if err != nil || s.judge(e.Location(), &info) != Stale {
		return err
	}
	return s.count(e, e.Unlink())
}

func (s *sweeper) leave(e *walk.Entry) error {
	s.mu.Lock()
	stale := s.stale[e.Location()]
	delete(s.stale, e.Location())
	s.mu.Unlock()
	if !stale {
		return nil
	}
	if err := s.count(e, e.Rmdir()); !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	return nil
}

func (s *sweeper) count(e *walk.Entry, err error) error {
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.swept.Add(e.Location().Path)
	}
	if errors.Is(err, unix.EBUSY) { // It is a mount point in another mount of this filesystem.
		return nil
	}
	return err
}
