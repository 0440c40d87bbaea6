package job

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/acl"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/handback"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/remove"
)

// lockWork opens the work folder, and waits for any other clean-up there. That may
// be a repair, or a helper that has outlived its caller.
func (c Cleanup) lockWork() (inode.Dir, error) {
	pinned, _, err := inode.PinPath(c.Work)
	if err != nil {
		return pinned, err
	}
	defer pinned.Close()
	work, err := pinned.Open(".")
	if c.Unprivileged && errors.Is(err, fs.ErrPermission) {
		return work, errNeedsRoot
	}
	if err == nil {
		_ = work.Lock(unix.LOCK_EX) // some network filesystems have no locks
	}
	return work, err
}

// cleanWork does the part of a clean-up that concerns the runner's own directories.
func (c Cleanup) cleanWork(work inode.Dir, out *Outcome) error {
	names, _ := work.Names()
	trash := slices.DeleteFunc(names, func(name string) bool { return !remove.IsTrash(name) })
	if c.Unprivileged && c.removalNeedsRoot(work, trash) {
		return errNeedsRoot
	}
	if len(c.Trees) > 0 && c.Trees[0].To == c.Runner {
		c.unshare(work, out)
	}
	if c.Sweep != nil {
		out.Swept.Merge(c.sweep(c.PerJob.Temp, *c.Sweep, out))
	}
	for _, name := range trash {
		remove.Tree(work, name, &out.Tally)
	}
	return nil
}

// unshare gives the runner its work folder back. It also takes away the ACLs of the
// directories that a third user has shared.
func (c Cleanup) unshare(work inode.Dir, out *Outcome) {
	if work.Owner.UID != c.Runner.UID && !isOpenVolume(&work.Info) && container.CheckOwnerIn(work.File, c.Runner) == nil {
		out.AddPath("hand back", work.Path, work.Chown(c.Runner))
	}
	for _, path := range append([]string{c.PerJob.Temp}, c.PerJob.RunnersOwn...) {
		if dir, _, err := inode.PinPath(path); err == nil {
			if dir.Owner.UID != c.Runner.UID {
				_, _ = acl.Forget(&dir.File, c.Runner.UID) // if this needs root, so does the hand-back
			}
			dir.Close()
		}
	}
}

// removalNeedsRoot looks first, since a removal that fails would try every entry.
func (c Cleanup) removalNeedsRoot(work inode.Dir, trash []string) bool {
	for _, name := range trash {
		if holdsForeign(work.Join(name), nil) {
			return true
		}
	}
	return c.Sweep != nil && holdsForeign(c.PerJob.Temp, c.Keep) || c.EmptyHome && c.Home != "" && holdsForeign(c.Home, nil)
}

func holdsForeign(path string, kept []keep.Rule) bool {
	return handback.Finds(path, fromDeletion(kept), func(info *inode.Info) bool { return info.Owner.UID != account.Self().UID })
}

// MakeWay moves what would hold the runner up out of its way, once the job's last
// step has run. It takes an instant and needs no root, so the End can come later.
func (j *Job) MakeWay() {
	j.moveActionsToTrash()
	j.moveToTrash(j.r.Home) // The runner's own wipe would try each entry of HOME, and fail on it.
}

// setAside cannot wait for the rest of the End, since the next job's worker deletes and
// fills these directories before it runs any hook. A worker takes far longer to get that
// far than this takes from its look to its last rename.
func (j *Job) setAside() {
	if j.store.System == nil || j.store.Finisher == ByNextJob || j.r.Leader.Runs() {
		return
	}
	j.moveActionsToTrash()
	if j.store.System.IsIdle() {
		for _, path := range j.r.PerJob.RunnersOwn {
			j.moveToTrash(path)
		}
	}
}

// moveActionsToTrash does so only if the runner could not delete the directory. If it
// is the runner's alone, it may be the next job's already.
func (j *Job) moveActionsToTrash() {
	isInTheWay := func(info *inode.Info) bool { return !handback.Right(info, j.r.Runner) }
	if actions := j.r.PerJob.Actions; actions != "" && handback.Finds(actions, nil, isInTheWay) {
		j.moveToTrash(actions)
	}
}

// moveToTrash moves path to where any clean-up removes it. If that fails it is cleaned where it is.
func (j *Job) moveToTrash(path string) {
	work, _, err := inode.PinPath(j.r.Base)
	if err != nil {
		return
	}
	defer work.Close()
	if parent, _, err := inode.PinPath(filepath.Dir(path)); path != "" && err == nil {
		_ = unix.Renameat(parent.FD, filepath.Base(path), work.FD, remove.TrashName())
		parent.Close()
	}
}

// isOpenVolume recognises the top of a volume, which is root's and which others or a chosen group may write.
func isOpenVolume(dir *inode.Info) bool {
	return dir.Owner.UID == 0 && (dir.Perm()&0o002 != 0 || dir.Perm()&0o020 != 0 && dir.Owner.GID != 0)
}
