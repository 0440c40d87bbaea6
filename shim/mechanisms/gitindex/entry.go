package gitindex

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
)

// An entry is what the index says of one file.
type entry struct {
	number int
	name   []byte
	raw    []byte // This is the entry as it is stored, which starts with the stat data.
}

// These are the offsets of the stat data. Each field is cut to 32 bits, and a time has two.
const (
	ctime    = 0
	mtime    = 8
	ino      = 20
	mode     = 24
	uid      = 28
	gid      = 32
	size     = 36
	statSize = 40
)

func (e *entry) field(offset int) uint32 { return binary.BigEndian.Uint32(e.raw[offset:]) }

func (e *entry) time(offset int) uint64 { return binary.BigEndian.Uint64(e.raw[offset:]) }

func encodeTime(t inode.Time) uint64 {
	instant := time.Unix(0, int64(t))
	return uint64(instant.Unix())<<32 | uint64(instant.Nanosecond())
}

// isFile is false for a submodule or a sparse directory, whose stat data git ignores.
func (e *entry) isFile() bool {
	kind := e.field(mode) & unix.S_IFMT
	return kind == unix.S_IFREG || kind == unix.S_IFLNK
}

// hasContentOf compares what a change of owner leaves alone. Like git, it ignores
// the device, whose number can change at a reboot. It leaves the execute bit to
// git, which alone knows whether core.fileMode makes that count.
func (e *entry) hasContentOf(info *inode.Info) bool {
	return e.field(ino) == uint32(info.Ino) && e.field(size) == uint32(info.Size) &&
		e.field(mode)&unix.S_IFMT == info.Type() && e.time(mtime) == encodeTime(info.Modified)
}

func (e *entry) hasOwnerAndCtimeOf(info *inode.Info) bool {
	return e.owner() == info.Owner && e.time(ctime) == encodeTime(info.Changed)
}

func (e *entry) owner() inode.Owner { return inode.Owner{UID: e.field(uid), GID: e.field(gid)} }

func (e *entry) setOwner(owner inode.Owner) {
	binary.BigEndian.PutUint32(e.raw[uid:], owner.UID)
	binary.BigEndian.PutUint32(e.raw[gid:], owner.GID)
}

func (e *entry) setCtime(t inode.Time) { binary.BigEndian.PutUint64(e.raw[ctime:], encodeTime(t)) }
