package handback

import (
	"slices"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
)

// Limits narrow or widen the hand-back of a tree. The zero value takes every entry.
type Limits struct {
	// BornAfter and BornBefore, if set, leave entries that were made earlier or later.
	BornAfter, BornBefore inode.Time
	// TopOfAnyAge exempts the tree's own directory from those two.
	TopOfAnyAge bool
	// ChangedAfter, if set, leaves entries that were last changed earlier.
	ChangedAfter inode.Time
	// From, if set, leaves the entries of all other users.
	From []uint32
	// AnyAge lists IDs that stand for the runner's, so their entries are handed back
	// whenever they were made.
	AnyAge []uint32
	// StripAfter, if set, also takes set-ID bits and capabilities from files that
	// already have the right owner and were changed since. On an ID-mapped mount,
	// that is what root's files look like.
	StripAfter inode.Time
	// RootsGroup also replaces root's group, in entries whose user stays. It is for a
	// job that is under way, so it leaves the mode of any entry that has the right IDs.
	RootsGroup bool
	// OwnerOnly changes no mode or group, and so leaves files with set-ID bits or capabilities.
	OwnerOnly bool
	// DirectoriesOnly changes no file, and lets each directory's owner go on writing there,
	// through an ACL. DropsThatACL takes such an ACL away. With both, a directory goes back to that owner.
	DirectoriesOnly, DropsThatACL bool
	// NamesOtherUsers asks for the entries that From leaves to be in [Result.Left], and
	// NamesOlder for root's entries that BornAfter leaves to be in [Result.Older].
	NamesOtherUsers, NamesOlder bool
}

var errNoBirthTime = &report.Obstacle{
	Cause: "the filesystem does not record when files were made, so the job's cannot be told from older ones",
	Cure:  "name the directory with --output",
}

// ownerFor returns whose the entry should be. A group does not keep the runner from
// deleting it, so only one that nobody chose is replaced: root's, on root's own entry.
func (t *Tree) ownerFor(info *inode.Info) inode.Owner {
	owner := info.Owner
	if !t.leavesOwner(info) {
		owner.UID = t.To.UID
	}
	isPlainRoot := info.Owner == inode.Owner{} && owner.UID != 0 && !t.OwnerOnly
	if isPlainRoot || t.hasRootsGroup(info) || slices.Contains(t.AnyAge, owner.GID) {
		owner.GID = t.To.GID
	}
	return owner
}

// includes reports whether an entry that is not right lies within the limits.
func (t *Tree) includes(info *inode.Info) (bool, error) {
	switch {
	case t.hasRootsGroup(info):
		return true, nil
	case t.leavesOwner(info), t.RootsGroup && info.Owner.UID == t.To.UID, info.Changed.SurelyBefore(t.ChangedAfter):
		return false, nil
	}
	return t.inTime(info)
}

func (t *Tree) leavesOwner(info *inode.Info) bool {
	return t.From != nil && info.Owner.UID != t.To.UID && !slices.Contains(t.From, info.Owner.UID)
}

func (t *Tree) hasRootsGroup(info *inode.Info) bool { return t.RootsGroup && info.Owner.GID == 0 }

func (t *Tree) mayBePrivileged(info *inode.Info) bool {
	return t.StripAfter != 0 && !info.Changed.SurelyBefore(t.StripAfter) && isProgram(info)
}

// staysOutOf reports whether dir is that of a user whom a limit on the time of birth
// is meant to leave alone. What is new in such a directory is likely that user's too.
func (t *Tree) staysOutOf(dir *inode.Info) bool {
	uid := dir.Owner.UID
	ofAnotherUser := uid != 0 && uid != t.To.UID && !slices.Contains(t.From, uid) && !slices.Contains(t.AnyAge, uid)
	return ofAnotherUser && t.BornAfter != 0 && dir.ID != t.ID
}

// inTime reports whether the entry was made within the limits.
func (t *Tree) inTime(info *inode.Info) (bool, error) {
	if slices.Contains(t.AnyAge, info.Owner.UID) || t.TopOfAnyAge && info.ID == t.ID {
		return true, nil
	}
	if info.Born == 0 && t.BornAfter != 0 && !info.Changed.SurelyBefore(t.BornAfter) {
		return false, errNoBirthTime
	}
	// An entry that is dated in the future was made before the clock was set back.
	madeLater := t.BornBefore != 0 && info.Born > t.BornBefore && info.Born <= inode.PreciseNow()
	return !madeLater && !info.Born.SurelyBefore(t.BornAfter), nil
}

// Include reports whether these limits take at least the entries that other takes.
func (l Limits) Include(other Limits) bool {
	takesTheUsers := l.From == nil || other.From != nil && !slices.ContainsFunc(other.From, func(uid uint32) bool { return !slices.Contains(l.From, uid) })
	return takesTheUsers && l.BornAfter <= other.BornAfter && l.ChangedAfter <= other.ChangedAfter
}
