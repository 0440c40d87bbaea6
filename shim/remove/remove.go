// Package remove deletes trees, whatever modes their directories have. It has
// the walker's guarantees: no link is followed and no other mount is entered.
package remove

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/inode"
	"stepshim/shim/report"
	"stepshim/shim/walk"
)

const (
	action      = "remove"
	trashPrefix = ".stepshim-trash-"
)

// IsTrash reports whether name was set aside by a removal that did not finish.
func IsTrash(name string) bool { return strings.HasPrefix(name, trashPrefix) }

func trashName() string { return trashPrefix + strconv.FormatUint(rand.Uint64(), 36) }

// Whole removes name from parent. It renames it first, so an interrupted
// removal leaves trash, never part of a tree under the old name.
func Whole(parent inode.Dir, name string, tally *report.Tally) {
	Tree(parent, SetAside(parent, name), tally)
}

// SetAside renames name to a trash name, which it returns. A rename can fail
// where removal works (a full disk, a lower layer of an overlay); then it
// returns name.
func SetAside(parent inode.Dir, name string) string {
	trash := trashName()
	if IsTrash(name) || unix.Renameat(parent.FD, name, parent.FD, trash) != nil {
		return name
	}
	return trash
}

// Contents empties dir, which may be a mount point. Each of its entries goes
// whole or not at all.
func Contents(dir inode.Dir, tally *report.Tally) {
	names, err := dir.Names()
	tally.AddPath(action, dir.Path, err)
	for i, name := range names {
		if err := inode.Unlink(dir.FD, inode.NameOf(name), 0); errors.Is(err, unix.EISDIR) {
			names[i] = SetAside(dir, name)
		}
	}
	for _, name := range names {
		Tree(dir, name, tally)
	}
}

// Tree removes name from parent, in place. A missing name is not a failure.
func Tree(parent inode.Dir, name string, tally *report.Tally) {
	// Some filesystems skip entries of a directory that shrinks while it is
	// listed, and a dying process may still write. Only the last pass reports.
	for range 2 {
		if removeOnce(parent, name, new(report.Tally)) == nil {
			return
		}
	}
	before := len(tally.Problems)
	if err := removeOnce(parent, name, tally); len(tally.Problems) == before {
		tally.AddPath(action, parent.Join(name), err)
	}
}

func removeOnce(parent inode.Dir, name string, tally *report.Tally) error {
	cname := inode.NameOf(name)
	top, err := inode.Pin(parent.FD, cname)
	if err != nil {
		return unlessGone(err)
	}
	defer top.Close()
	switch {
	case top.Mount != parent.Mount:
		return unix.EBUSY
	case !top.IsDir():
		return unlessGone(inode.Unlink(parent.FD, cname, 0))
	}
	walk.Walk(inode.Dir{File: top, Path: parent.Join(name)}, walk.Visitor{
		Dir:   func(_ walk.Place, dir *inode.File) error { unlock(dir); return nil },
		File:  (*walk.Entry).Unlink,
		Leave: (*walk.Entry).Rmdir,
		Fail:  func(p walk.Place, err error) { tally.Add(action, p.Path, err) },
	})
	return unlessGone(inode.Unlink(parent.FD, cname, unix.AT_REMOVEDIR))
}

// unlock lets a directory's owner empty it. Root can without; anyone else who
// fails here learns of it from the removal itself.
func unlock(dir *inode.File) {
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
