package walk

import (
	"iter"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
)

// A node is a directory on the way down from the root.
type node struct {
	parent *node
	name   string
	ino    uint64
}

func (n *node) location() Location { return Location{n.parent, n.name} }

// Location is where an entry was seen. It is cheap to keep.
type Location struct {
	parent *node
	name   string
}

// IsRoot reports whether this is the root of the walk.
func (p Location) IsRoot() bool { return p.parent == nil }

// Name returns the last name of the path.
func (p Location) Name() string { return p.name }

// InRoot reports whether this is a direct entry of the root.
func (p Location) InRoot() bool { return p.parent != nil && p.parent.parent == nil }

// ParentIno returns the inode number of the directory that held the entry.
func (p Location) ParentIno() uint64 { return p.parent.ino }

// Ancestors yields the inode numbers of the directories that lead to the entry, the nearest first.
func (p Location) Ancestors() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for n := p.parent; n != nil; n = n.parent {
			if !yield(n.ino) {
				return
			}
		}
	}
}

// Path returns the path, for a message. It must not be used to reach the
// entry.
func (p Location) Path() string {
	names := []string{p.name}
	for n := p.parent; n != nil; n = n.parent {
		names = append(names, n.name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// ErrMount says that something is mounted on an entry. The walk does not
// report it.
var ErrMount = inode.ErrMount

// Entry is a name in an open directory.
type Entry struct {
	walk   *walker
	parent *node
	dirfd  int
	name   string

	// Hint is the visitor's own. It is false for the first file of a batch
	// and then keeps its value from one file to the next. A hand-back uses it
	// to skip a stat, which saves 11% when all of 200,000 entries must change.
	Hint bool
}

// Location returns where the entry is.
func (e *Entry) Location() Location { return Location{e.parent, e.name} }

// Stat describes whatever has the name now. Use it to rule an entry out, and
// [Entry.Pin] before a change.
func (e *Entry) Stat() (inode.Info, error) {
	if !e.walk.local {
		f, err := e.pin()
		f.Close()
		return f.Info, err
	}
	info, err := inode.StatCached(e.dirfd, e.name)
	if err == nil && info.Mount != 0 && info.Mount != e.walk.mount {
		err = ErrMount
	}
	return info, err
}

// LacksAttr is [inode.LacksAttr] for whatever has the name now.
func (e *Entry) LacksAttr(attr string) bool { return inode.LacksAttr(e.dirfd, e.name, attr) }

// Unlink removes an entry that is not a directory.
func (e *Entry) Unlink() error { return inode.Unlink(e.dirfd, e.name, 0) }

// Rmdir removes an empty directory.
func (e *Entry) Rmdir() error { return inode.Unlink(e.dirfd, e.name, unix.AT_REMOVEDIR) }
