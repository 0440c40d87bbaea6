// Package acl reads and writes the POSIX access ACLs by which a user keeps access to
// what another owns. In the mode of such an entry, the group's bits stand for the ACL.
package acl

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
)

// An ACL is a version and then entries of 8 bytes: a tag, permissions and an ID.
// See linux/posix_acl_xattr.h.
const (
	attr                                            = "system.posix_acl_access"
	version, headerSize, entrySize, noID            = 2, 4, 8, 1<<32 - 1
	tagOwner, tagUser, tagGroup, tagMask, tagOthers = 0x01, 0x02, 0x04, 0x10, 0x20
)

// Set gives f the permissions of mode, and gives uids those of its owner.
func Set(f *inode.File, mode uint32, uids ...uint32) error {
	acl := binary.LittleEndian.AppendUint32(nil, version)
	add := func(tag, permissions, id uint32) {
		acl = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(acl, tag|permissions&7<<16), id)
	}
	add(tagOwner, mode>>6, noID)
	slices.Sort(uids)
	for _, uid := range slices.Compact(uids) {
		add(tagUser, mode>>6, uid)
	}
	add(tagGroup, mode>>3, noID)
	add(tagMask, mode>>6|mode>>3, noID)
	add(tagOthers, mode, noID)
	if err := unix.Setxattr(f.ProcPath(), attr, acl, 0); err != nil {
		return err
	}
	return f.Refresh()
}

// Remove takes f's ACL away.
func Remove(f inode.File) error { return unix.Removexattr(f.ProcPath(), attr) }

func read(f inode.File) []byte {
	acl := make([]byte, 1024)
	size, _ := unix.Getxattr(f.ProcPath(), attr, acl) // most have none
	return acl[:max(size, 0)]
}

// Writers returns the users whom an ACL lets write to the directory f.
func Writers(f inode.File) (uids []uint32) {
	acl := read(f)
	for at := headerSize; at+entrySize <= len(acl); at += entrySize {
		if acl[at] == tagUser && acl[at+2]&0o3 == 0o3 {
			uids = append(uids, binary.LittleEndian.Uint32(acl[at+4:]))
		}
	}
	return uids
}

// KeepOwner lets the owner of the directory f go on writing there once it is another's.
// It leaves one that has an ACL already, and does nothing where there are none.
func KeepOwner(f *inode.File) {
	if mayWrite := f.Perm()&0o200 != 0; mayWrite && len(read(*f)) == 0 {
		_ = Set(f, f.Perm(), f.Owner.UID)
	}
}

// Forget undoes [KeepOwner]: it removes an ACL that names one user, and gives the group
// its bits back. It returns that user, or else fallback. It costs nothing for an entry whose
// mode rules such an ACL out.
func Forget(f *inode.File, fallback uint32) (uid uint32, err error) {
	const user, group, entries = headerSize + entrySize, headerSize + 2*entrySize, 5
	if f.Perm()&0o020 == 0 {
		return fallback, nil
	}
	acl := read(*f)
	if len(acl) != headerSize+entries*entrySize || acl[user] != tagUser || uint32(acl[user+2]) != f.Perm()>>6&7 {
		return fallback, nil
	}
	if err = Remove(*f); err == nil {
		err = f.Chmod(f.Perm()&^0o070 | uint32(acl[group+2])<<3&f.Perm())
	}
	return binary.LittleEndian.Uint32(acl[user+4:]), err
}
