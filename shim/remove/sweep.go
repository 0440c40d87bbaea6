package remove

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"stepshim/shim/inode"
	"stepshim/shim/report"
	"stepshim/shim/walk"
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
func Sweep(dir inode.Dir, judge func(walk.Place, *inode.Info) Verdict, tally *report.Tally) report.Sample {
	s := sweeper{judge: judge}
	walk.Walk(dir, walk.Visitor{
		Dir: s.dir, File: s.file, Leave: s.leave,
		Fail: func(p walk.Place, err error) { tally.Add(action, p.Path, err) },
	})
	return s.swept
}

type sweeper struct {
	judge func(walk.Place, *inode.Info) Verdict
	stale sync.Map // the Places of stale directories that are being walked

	mu    sync.Mutex
	swept report.Sample
}

func (s *sweeper) dir(place walk.Place, dir *inode.File) error {
	if place.IsRoot() {
		return nil
	}
	switch s.judge(place, &dir.Info) {
	case Keep:
		return walk.ErrSkip
	case Stale:
		s.stale.Store(place, true)
		unlock(dir)
	case Search:
	}
	return nil
}

func (s *sweeper) file(e *walk.Entry) error {
	info, err := e.Stat()
	if err != nil || s.judge(e.Place(), &info) != Stale {
		return err
	}
	return s.count(e, e.Unlink())
}

func (s *sweeper) leave(e *walk.Entry) error {
	if _, stale := s.stale.LoadAndDelete(e.Place()); !stale {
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
		s.swept.Add(e.Place().Path)
	}
	return err
}
