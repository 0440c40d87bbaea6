// Package handback gives a job's trees to the runner.
//
// Afterwards every entry has the tree's user and every directory has u+rwx,
// without which the runner could still not delete it. An entry that is already
// right is not touched. Nothing is changed through a name: an entry is pinned,
// checked again and changed through that descriptor.
//
// Device nodes, and files that also have a name outside the trees, are left
// and reported. Set-ID bits and file capabilities do not survive a change of
// owner. Git does not notice one: the index of each repository is brought up to date.
package handback

import (
	"cmp"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/acl"
	"stepshim/shim/mechanisms/gitindex"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/walk"
)

const action = "hand back"

// Tree is a directory and whom it goes to.
type Tree struct {
	inode.Dir
	To inode.Owner
	Limits
}

// Options adjust a hand-back.
type Options struct {
	Keep []keep.Rule
	// StopAtFailure gives up at the first failure, for a caller that can try again as root.
	StopAtFailure bool
	// Progress, if set, counts the entries seen.
	Progress *atomic.Int64
}

// Result says what changed.
type Result struct {
	Changed int64
	// Stripped holds the files that lost a set-ID bit or a capability.
	Stripped report.Sample
	// These hold entries that a tree's [Limits] have passed over, where those ask for it.
	Left, Older report.Sample
}

var errDevice = &report.Obstacle{
	Cause: "owning a device node would give the runner the device",
	Cure:  "delete it with rm, which needs no root once its directory is handed back",
}

// Run hands trees back. What it cannot do goes into tally.
func Run(trees []Tree, opts Options, tally *report.Tally) Result {
	r := &run{Options: opts, trees: trees}
	for _, tree := range trees {
		v := visitor{r, tree, keep.For(tree.Path, tree.To.UID, opts.Keep)}
		walk.Walk(tree.Dir, walk.Visitor{
			Dir: v.dir, File: v.file, Marker: ".git", Marked: v.repository,
			Fail: func(p walk.Location, err error) {
				r.stopped.Store(opts.StopAtFailure)
				tally.Add(action, p.Path, err)
			},
		})
	}
	for _, index := range r.indexes {
		_ = index.After() // then git compares the content, as it would without this
	}
	for _, file := range r.links.incomplete {
		tally.Add(action, file.first.Path, errOutsideName)
	}
	return Result{r.changed.Load(), r.stripped, r.left, r.older}
}

type run struct {
	Options
	trees   []Tree
	links   linkCounter
	changed atomic.Int64
	stopped atomic.Bool

	mu                    sync.Mutex
	stripped, left, older report.Sample
	indexes               []*gitindex.Index
}

type visitor struct {
	*run
	tree Tree
	kept *keep.Set
}

// Right reports whether the entry needs no change to be owner's to delete.
func Right(info *inode.Info, owner inode.Owner) bool {
	return info.Owner.UID == owner.UID && (!info.IsDir() || info.Perm()&0o700 == 0o700)
}

// wants reports whether the entry is this hand-back's to change.
func (v *visitor) wants(at walk.Location, info *inode.Info) (bool, error) {
	t := &v.tree
	if Right(info, t.To) && !t.hasRootsGroup(info) && !t.mayBePrivileged(info) || v.kept.Holds(at, info) {
		return false, nil
	}
	wanted, err := t.includes(info)
	switch {
	case wanted, err != nil, info.Owner.UID == t.To.UID:
	case t.NamesOtherUsers:
		v.addTo(&v.left, at)
	case t.NamesOlder && info.Owner.UID == 0 && info.Born < t.BornAfter:
		v.addTo(&v.older, at)
	}
	return wanted, err
}

func (v *visitor) addTo(sample *report.Sample, at walk.Location) {
	v.mu.Lock()
	defer v.mu.Unlock()
	sample.Add(at.Path)
}

func (v *visitor) seen() {
	if v.Progress != nil {
		v.Progress.Add(1)
	}
}

// startsAnotherTree keeps a tree that lies in this one from being walked twice.
func (v *visitor) startsAnotherTree(dir *inode.File) bool {
	for i := range v.trees {
		if other := &v.trees[i]; other.ID == dir.ID && other.Mount == dir.Mount && dir.ID != v.tree.ID {
			return true
		}
	}
	return false
}

func (v *visitor) dir(at walk.Location, dir *inode.File) error {
	v.seen()
	if v.stopped.Load() || v.kept.Holds(at, &dir.Info) || v.startsAnotherTree(dir) {
		return walk.ErrSkip
	}
	wanted, err := v.wants(at, &dir.Info)
	if !wanted && v.tree.staysOutOf(&dir.Info) {
		return walk.ErrSkip
	} else if !wanted {
		return err
	}
	// The mode comes first, while it may still be ours to change.
	var modeErr error
	if dir.Perm()&0o700 != 0o700 && !v.tree.OwnerOnly {
		modeErr = dir.Chmod(dir.Perm() | 0o700)
	}
	if owner := v.tree.ownerFor(&dir.Info); dir.Owner != owner {
		if err := v.chownDirectory(dir, owner); err != nil {
			return err
		}
	}
	v.changed.Add(1)
	return modeErr
}

// chownDirectory sees to the ACL first, since only a directory with the wrong owner is looked at again.
func (v *visitor) chownDirectory(dir *inode.File, owner inode.Owner) (err error) {
	switch {
	case v.tree.DropsThatACL && v.tree.DirectoriesOnly:
		owner.UID, err = acl.Forget(dir, owner.UID)
	case v.tree.DropsThatACL:
		_, err = acl.Forget(dir, owner.UID)
	case v.tree.DirectoriesOnly:
		acl.KeepOwner(dir)
	}
	return cmp.Or(dir.Chown(owner), err)
}

// repository notes which files of a work tree git knows to be unchanged, before their owner changes.
func (v *visitor) repository(top inode.Dir) {
	if v.tree.DirectoriesOnly || v.StopAtFailure { // Such a caller can change no file's owner.
		return
	}
	if index := gitindex.Before(v.tree.Dir, top, v.tree.To.UID); index != nil {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.indexes = append(v.indexes, index)
	}
}

func (v *visitor) file(e *walk.Entry) error {
	if v.seen(); v.stopped.Load() || v.tree.DirectoriesOnly {
		return nil
	}
	// Neighbours tend to be alike. After one that had to change, the first
	// look would most likely be wasted.
	if !e.Hint {
		info, err := e.Stat()
		if err != nil {
			return err
		}
		if wanted, err := v.wants(e.Location(), &info); !wanted {
			return err
		}
	}
	f, err := e.Pin()
	if err != nil {
		return err
	}
	defer f.Close()
	if e.Hint, err = v.wants(e.Location(), &f.Info); !e.Hint {
		return err
	}
	return v.change(e, &f)
}

func (v *visitor) change(e *walk.Entry, f *inode.File) error {
	owned := f.Owner == v.tree.ownerFor(&f.Info)
	privileged := isPrivileged(e, f, owned)
	switch {
	case f.IsDir(): // took the place of a listed file
		return walk.ErrMoved
	case f.Type() == unix.S_IFCHR || f.Type() == unix.S_IFBLK:
		return errDevice
	case owned && !privileged, privileged && v.tree.OwnerOnly:
		e.Hint = false
		return nil
	case f.Links > 1 && !v.links.allSeen(e.Location(), &f.Info):
		return nil
	}
	if privileged {
		if err := v.strip(e, f); err != nil {
			return err
		}
	}
	if !owned {
		if err := f.Chown(v.tree.ownerFor(&f.Info)); err != nil {
			return err
		}
	}
	v.changed.Add(1)
	return nil
}

const (
	setID          = unix.S_ISUID | unix.S_ISGID
	capabilityAttr = "security.capability"
)

func isProgram(info *inode.Info) bool {
	return info.Type() == unix.S_IFREG && info.Perm()&(setID|0o111) != 0
}

func isPrivileged(e *walk.Entry, f *inode.File, owned bool) bool {
	if !isProgram(&f.Info) {
		return false
	}
	if f.Perm()&setID != 0 {
		return true
	}
	// A look by name costs far less than one through /proc. A race can spoil only
	// the report, since chown(2) takes the capabilities in any case.
	if !owned && e.LacksAttr(capabilityAttr) {
		return false
	}
	return hasCapabilities(f)
}

func hasCapabilities(f *inode.File) bool {
	_, err := unix.Getxattr(f.ProcPath(), capabilityAttr, nil)
	return err == nil
}

// strip removes set-ID bits and capabilities. It does not leave that to chown(2),
// which keeps a set-group-ID bit that lacks group execute, and is not called for a
// file that the runner owns.
func (v *visitor) strip(e *walk.Entry, f *inode.File) error {
	if f.Perm()&setID != 0 {
		if err := f.Chmod(f.Perm() &^ setID); err != nil {
			return err
		}
	}
	if f.Owner.UID == v.tree.To.UID && hasCapabilities(f) { // removing them needs root, even if there are none
		if err := unix.Removexattr(f.ProcPath(), capabilityAttr); err != nil {
			return err
		}
	}
	v.addTo(&v.stripped, e.Location())
	return nil
}
