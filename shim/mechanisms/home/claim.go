// Package home makes a directory a job's HOME: private to the job's user,
// filled with what the image's own home offers, and named in the environment.
package home

import (
	"errors"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/acl"
	"stepshim/shim/mechanisms/inode"
)

// Claim gives dir to user, and closes it to everyone else but the runner. The
// runner's access is set first, so at no instant is it locked out.
//
// That takes an ACL. Where there are none, dir stays the runner's if the user is
// root, who needs no permission. Any other user shares it through the runner's group.
func Claim(dir *inode.Dir, user, runner inode.Owner) error {
	if user.UID == runner.UID {
		return giveTo(dir, user)
	}
	err := acl.Set(&dir.File, 0o700, runner.UID)
	switch noACLs := errors.Is(err, unix.ENOTSUP); {
	case noACLs && user.UID == 0:
		return giveTo(dir, runner)
	case noACLs:
		err = dir.Set(0o770, inode.Owner{UID: user.UID, GID: runner.GID})
	case err == nil && dir.Owner != user:
		err = dir.Chown(user)
	}
	return inode.PathError("take over", dir.Path, err)
}

// Share gives user a directory that the runner goes on writing to, through an ACL
// or else through its group. Others keep the access that they have.
func Share(dir *inode.Dir, user, runner inode.Owner) error {
	if user.UID == 0 || user.UID == runner.UID {
		_, err := acl.Forget(&dir.File, runner.UID)
		return errors.Join(err, dir.Chown(inode.Owner{UID: runner.UID, GID: dir.Owner.GID}))
	}
	admitted, withRunnersGroup := acl.Writers(dir.File), inode.Owner{UID: user.UID, GID: runner.GID}
	if admitted == nil && dir.Owner.GID == runner.GID && dir.Perm()&0o070 == 0o070 {
		return dir.Chown(withRunnersGroup)
	}
	err := acl.Set(&dir.File, 0o700|dir.Perm()&0o7<<3|dir.Perm()&0o7, append(admitted, runner.UID)...)
	if errors.Is(err, unix.ENOTSUP) {
		return dir.Set(dir.Perm()|0o070, withRunnersGroup)
	} else if err != nil {
		return err
	}
	return dir.Chown(inode.Owner{UID: user.UID, GID: dir.Owner.GID})
}

// giveTo makes dir user's alone.
func giveTo(dir *inode.Dir, user inode.Owner) (err error) {
	if dir.Owner.UID != user.UID {
		err = dir.Chown(user)
	}
	if err == nil && dir.Perm() != 0o700 {
		if err = acl.Remove(dir.File); err == nil || errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
			err = dir.Chmod(0o700)
		}
	}
	return inode.PathError("take over", dir.Path, err)
}

// Admit opens dir to one more user. Those who have access keep it.
func Admit(dir *inode.Dir, uid uint32) error {
	return inode.PathError("set an ACL on", dir.Path, acl.Set(&dir.File, 0o700, append(acl.Writers(dir.File), uid)...))
}
