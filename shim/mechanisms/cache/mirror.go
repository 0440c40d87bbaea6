package cache

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/remove"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/threads"
	"stepshim/shim/mechanisms/walk"
)

// fingerprint changes when anything in dir does, apart from its owner.
func fingerprint(dir inode.Dir) int64 {
	var sum atomic.Int64
	add := func(info *inode.Info) { sum.Add(int64(info.Modified) + int64(info.Ino+info.Size) + int64(info.Mode)) }
	walk.Walk(dir, walk.Visitor{
		Dir:  func(_ walk.Location, d *inode.File) error { add(&d.Info); return nil },
		File: func(e *walk.Entry) error { info, err := e.Stat(); add(&info); return err },
		Fail: func(walk.Location, error) {}, // mirror reports it
	})
	return sum.Load()
}

type copier struct {
	omit    filter
	deletes bool
	// busy holds a token for each goroutine besides the caller's.
	busy    chan struct{}
	failure atomic.Pointer[error]
}

// mirror gives to the files, links and directories that from has, for to's owner. It passes
// over a file that has the right size, time and mode, and over what omit
// picks. With deletes set, it removes all else.
func mirror(from, to inode.Dir, omit filter, deletes bool) error {
	const mostWorkers = 8
	c := &copier{omit: omit, deletes: deletes, busy: make(chan struct{}, threads.Widen(mostWorkers)-1)}
	c.note(c.copyContents(from, to))
	if failure := c.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// note keeps the first failure. What has vanished meanwhile is none.
func (c *copier) note(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.failure.CompareAndSwap(nil, &err)
	}
}

func (c *copier) copyContents(from, to inode.Dir) error {
	names, err := from.Names()
	names = slices.DeleteFunc(names, func(name string) bool { return c.omit != nil && c.omit(from, name) })
	if err == nil && c.deletes {
		err = removeAllBut(to, names)
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	for _, name := range names {
		info, failed := from.Stat(name)
		switch {
		case c.failure.Load() != nil:
		case failed != nil:
			c.note(failed)
		case info.IsDir():
			c.share(&helpers, func() { c.note(c.copyDirectory(from, to, name)) })
		default:
			c.note(copyFile(from, to, name, info))
		}
	}
	return err
}

// share has another goroutine do the work, if one may be started.
func (c *copier) share(helpers *sync.WaitGroup, work func()) {
	select {
	case c.busy <- struct{}{}:
		helpers.Go(func() { work(); <-c.busy })
	default:
		work()
	}
}

// copyDirectory makes the copy writable, so that tar can unpack over Go's modules.
func (c *copier) copyDirectory(from, to inode.Dir, name string) error {
	source, err := from.Open(name)
	if errors.Is(err, inode.ErrMount) {
		return nil
	} else if err != nil {
		return err
	}
	defer source.Close()
	if source.Mount != from.Mount {
		return nil
	}
	mode := source.Perm()&0o777 | 0o700
	_ = unix.Unlinkat(to.FD, name, 0) // a file may have had the name
	target, err := to.Ensure(name, mode)
	if err != nil {
		return err
	}
	defer target.Close()
	if err := target.Set(mode, to.Owner); err != nil {
		return inode.PathError("change", target.Path, err)
	}
	return c.copyContents(source, target)
}

// copyFile sets the time last, so that half a file never passes for a whole one.
func copyFile(from, to inode.Dir, name string, info inode.Info) (err error) {
	old, missing := inode.Stat(to.FD, name)
	if missing == nil {
		if old.Mode == info.Mode && old.Size == info.Size && old.Modified == info.Modified {
			return nil
		}
		remove.Tree(to, name, new(report.Tally)) // creating it says if that failed
	}
	switch info.Type() {
	case unix.S_IFREG:
		err = copyContent(from, to, name, info.Perm()&0o777)
	case unix.S_IFLNK:
		err = copyLink(from, to, name)
	default:
		return nil
	}
	return cmp.Or(err, inode.PathError("write", to.Join(name), setTime(to, name, info.Modified)))
}

func copyContent(from, to inode.Dir, name string, mode uint32) error {
	source, err := from.OpenFile(name, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	target, err := to.OpenFile(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	if unix.IoctlFileClone(target, source) != nil { // XFS and Btrfs can share the blocks
		for n := 1; n > 0 && err == nil; {
			n, err = unix.Sendfile(target, source, nil, 1<<30)
		}
	}
	return inode.PathError("write", to.Join(name), cmp.Or(err, (&inode.File{FD: target}).Set(mode, to.Owner)))
}

func copyLink(from, to inode.Dir, name string) error {
	text := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(from.FD, name, text)
	if err == nil {
		err = unix.Symlinkat(string(text[:n]), to.FD, name)
	}
	_ = unix.Fchownat(to.FD, name, int(to.Owner.UID), int(to.Owner.GID), unix.AT_SYMLINK_NOFOLLOW) // a link works whoever owns it
	return inode.PathError("link", to.Join(name), err)
}

func setTime(dir inode.Dir, name string, modified inode.Time) error {
	at := unix.NsecToTimespec(int64(modified))
	return unix.UtimesNanoAt(dir.FD, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}

// removeAllBut sorts kept.
func removeAllBut(dir inode.Dir, kept []string) error {
	var failures report.Tally
	slices.Sort(kept)
	names, err := dir.Names()
	for _, name := range names {
		if _, isKept := slices.BinarySearch(kept, name); !isKept && name != incomplete {
			remove.Tree(dir, name, &failures)
		}
	}
	return cmp.Or(err, failures.Err())
}
