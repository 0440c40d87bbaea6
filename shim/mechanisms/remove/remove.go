// Package remove deletes trees, whatever modes their directories have. It has
// the walker's guarantees: no link is followed and no other mount is entered.
package remove

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/walk"
)

const (
	action      = "remove"
	trashPrefix = ".stepshim-trash-"
)

// IsTrash reports whether name was set aside by a removal that did not finish.
func IsTrash(name string) bool { return strings.HasPrefix(name, trashPrefix) }

// TrashName returns a new name for which [IsTrash] holds.
func TrashName() string { return trashPrefix + strconv.FormatUint(rand.Uint64(), 36) }

// Whole removes name from parent. It renames it first, so an interrupted
// removal leaves trash, never part of a tree under the old name.
func Whole(parent inode.Dir, name string, tally *report.Tally) {
	Tree(parent, SetAside(parent, name), tally)
}

// SetAside renames name to a trash name, which it returns. A rename can fail
// where removal works (a full disk, a lower layer of an overlay); then it
// returns name.
func SetAside(parent inode.Dir, name string) string {
	trash := TrashName()
	if IsTrash(name) || unix.Renameat(parent.FD, name, parent.FD, trash) != nil {
		return name
	}
	return trash
}

// Contents empties dir, which may be a mount point. Each of its entries goes
// whole or not at all. What someone mounted beneath it stays, with the
// directories that lead there, and is no failure.
func Contents(dir inode.Dir, tally *report.Tally) {
	names := removeFiles(dir, tally)
	trash := make([]string, len(names))
	for i, name := range names {
		trash[i] = SetAside(dir, name)
	}
	for i, name := range names {
		var mounted atomic.Bool
		removeWithRetries(dir, trash[i], func(path func() string, err error) {
			if errors.Is(err, unix.EBUSY) {
				mounted.Store(true)
			} else {
				tally.Add(action, path, err)
			}
		})
		if mounted.Load() { // The rename took the mount along.
			tally.AddPath("put back", dir.Join(name), unix.Renameat(dir.FD, trash[i], dir.FD, name))
		}
	}
}

// removeFiles unlinks the files of dir itself, and returns its subdirectories.
func removeFiles(dir inode.Dir, tally *report.Tally) (subdirs []string) {
	var mu sync.Mutex
	walk.Walk(dir, walk.Visitor{
		Dir: func(p walk.Location, _ *inode.File) error {
			if p.IsRoot() {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			subdirs = append(subdirs, p.Name())
			return walk.ErrSkip
		},
		File: (*walk.Entry).Unlink,
		Fail: func(p walk.Location, err error) {
			if !errors.Is(err, unix.EBUSY) {
				tally.Add(action, p.Path, err)
			}
		},
	})
	return subdirs
}

// Tree removes name from parent, in place. A missing name is not a failure.
func Tree(parent inode.Dir, name string, tally *report.Tally) {
	removeWithRetries(parent, name, func(path func() string, err error) { tally.Add(action, path, err) })
}

type failFunc func(path func() string, err error)

func removeWithRetries(parent inode.Dir, name string, fail failFunc) {
	// Some filesystems skip entries of a directory that shrinks while it is
	// listed, and a dying process may still write. Only the last pass reports.
	for range 2 {
		if removeOnce(parent, name, func(func() string, error) {}) == nil {
			return
		}
	}
	// A directory that still holds what has failed is no failure of its own, and has no other cure.
	var failed atomic.Bool
	failOnce := func(path func() string, err error) {
		if !failed.Swap(true) || !errors.Is(err, unix.ENOTEMPTY) {
			fail(path, err)
		}
	}
	if err := removeOnce(parent, name, failOnce); err != nil {
		failOnce(func() string { return parent.Join(name) }, err)
	}
}

func removeOnce(parent inode.Dir, name string, fail failFunc) error {
	top, err := inode.PinCached(parent.FD, name)
	if err != nil {
		return unlessGone(err)
	}
	defer top.Close()
	switch {
	case top.Mount != parent.Mount:
		return unix.EBUSY
	case !top.IsDir():
		return unlessGone(inode.Unlink(parent.FD, name, 0))
	}
	walk.Walk(inode.Dir{File: top, Path: parent.Join(name)}, walk.Visitor{
		Dir:     func(_ walk.Location, dir *inode.File) error { makeWritable(dir); return nil },
		File:    (*walk.Entry).Unlink,
		Leave:   (*walk.Entry).Rmdir,
		Mounted: func(p walk.Location) { fail(p.Path, unix.EBUSY) },
		Fail:    func(p walk.Location, err error) { fail(p.Path, err) },
	})
	return unlessGone(inode.Unlink(parent.FD, name, unix.AT_REMOVEDIR))
}

// makeWritable lets a directory's owner empty it. Root does not need
// that, and for anyone else a failure here shows when the removal fails.
func makeWritable(dir *inode.File) {
	if dir.Perm()&0o700 != 0o700 {
		_ = dir.Chmod(dir.Perm() | 0o700)
	}
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
