package handback

import (
	"golang.org/x/sys/unix"

	"stepshim/shim/inode"
	"stepshim/shim/walk"
)

// Pinning a file costs a third of its hand-back. It guards against a process
// that replaces the entry between the check and the chown, and in a sealed
// directory there is none: the job has ended, and of all others only root can
// write there, who needs no race to change an owner. So its plain files are
// changed by name, and the directory itself only after them.

// isSealed reports whether dir is such a directory. The group's bits also bound an ACL.
func (v *visitor) isSealed(dir *inode.Info) bool {
	return v.Stopped && dir.Owner.UID == 0 && v.tree.To.UID != 0 && dir.Perm()&0o022 == 0
}

// later hands back a sealed directory.
func (v *visitor) later(fd int) error {
	dir := inode.File{FD: fd}
	return v.count(dir.Chown(v.tree.To))
}

// isPlain reports whether a chown is all that the entry needs. Before Linux 5.8,
// only a pin can tell that it is not a mount.
func isPlain(e *walk.Entry, info *inode.Info) bool {
	if info.Links != 1 || info.Mount == 0 || info.Owner.UID != 0 {
		return false
	}
	return info.Type() == unix.S_IFLNK ||
		info.Type() == unix.S_IFREG && info.Perm()&setID == 0 && (!isProgram(info) || e.LacksAttr(capabilityName))
}

func (v *visitor) count(err error) error {
	if err == nil {
		v.changed.Add(1)
	}
	return err
}
