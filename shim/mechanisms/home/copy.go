package home

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/inode"
)

// A home is copied before the command starts, so that has a budget.
const (
	mostEntries = 256
	mostBytes   = 4 << 20
)

// An item is one entry of a home, with all that a copy must keep.
type item struct {
	inode.Info
	rel string
	// content is a file's, or the target of a link.
	content []byte
}

// A snapshot is all of a small home, each directory before what it holds.
type snapshot struct {
	items []item
	bytes uint64
}

// takeSnapshot fails with [ErrStays] unless a copy somewhere else would behave the same.
func takeSnapshot(top inode.Dir) (*snapshot, error) {
	s := &snapshot{items: []item{{Info: top.Info, rel: "."}}}
	return s, s.add(top, ".")
}

func (s *snapshot) add(dir inode.Dir, rel string) error {
	names, err := dir.Names()
	if err != nil || len(s.items)+len(names) > mostEntries {
		return ErrStays
	}
	for _, name := range names {
		if err := s.addEntry(dir, filepath.Join(rel, name)); err != nil {
			return err
		}
	}
	return nil
}

func (s *snapshot) addEntry(dir inode.Dir, rel string) error {
	name := filepath.Base(rel)
	f, err := inode.Pin(dir.FD, name)
	if err != nil {
		return ErrStays
	}
	defer f.Close()
	s.bytes += f.Size
	if f.Mount != dir.Mount || s.bytes > mostBytes || len(s.items) >= mostEntries {
		return ErrStays
	}
	content, err := contentOf(dir, rel, f)
	if err != nil {
		return ErrStays
	}
	s.items = append(s.items, item{Info: f.Info, rel: rel, content: content})
	if !f.IsDir() {
		return nil
	}
	sub, err := dir.Open(name)
	if err != nil {
		return ErrStays
	}
	defer sub.Close()
	return s.add(sub, rel)
}

// contentOf fails for an entry of dir that would be something else as a copy.
func contentOf(dir inode.Dir, rel string, f inode.File) ([]byte, error) {
	name := filepath.Base(rel)
	switch {
	case f.IsDir():
		return nil, nil
	case f.Type() == unix.S_IFLNK:
		target, err := os.Readlink(dir.Join(name))
		if !filepath.IsAbs(target) && !filepath.IsLocal(filepath.Join(filepath.Dir(rel), target)) {
			return nil, ErrStays
		}
		return []byte(target), err
	case f.Type() != unix.S_IFREG, f.Links > 1, isPrivileged(f):
		return nil, ErrStays
	}
	return dir.ReadFile(name)
}

func isPrivileged(f inode.File) bool {
	if f.Perm()&0o111 == 0 {
		return false
	}
	_, noCapabilities := unix.Getxattr(f.ProcPath(), "security.capability", nil)
	return f.Perm()&(unix.S_ISUID|unix.S_ISGID) != 0 || noCapabilities == nil
}

// writeTo makes the copy in the empty directory top, which no other user can enter yet.
// Directories get their modes and times last, since filling them needs one and changes the other.
func (s *snapshot) writeTo(top inode.Dir) error {
	for _, it := range s.items[1:] {
		if err := it.create(top); err != nil {
			return err
		}
	}
	for _, it := range slices.Backward(s.items) {
		if err := it.finish(top); err != nil {
			return inode.PathError("copy to", top.Join(it.rel), err)
		}
	}
	return nil
}

func (it item) create(top inode.Dir) error {
	switch it.Type() {
	case unix.S_IFDIR:
		return inode.PathError("create", top.Join(it.rel), unix.Mkdirat(top.FD, it.rel, 0o700))
	case unix.S_IFLNK:
		return inode.PathError("link", top.Join(it.rel), unix.Symlinkat(string(it.content), top.FD, it.rel))
	}
	return top.Create(it.rel, it.content, it.Perm(), it.Owner)
}

func (it item) finish(top inode.Dir) (err error) {
	if it.Type() != unix.S_IFREG && it.Owner != account.Self() {
		err = unix.Fchownat(top.FD, it.rel, int(it.Owner.UID), int(it.Owner.GID), unix.AT_SYMLINK_NOFOLLOW)
	}
	if it.IsDir() && err == nil {
		err = unix.Fchmodat(top.FD, it.rel, it.Perm(), 0)
	}
	modified := unix.NsecToTimespec(int64(it.Modified))
	return cmp.Or(err, unix.UtimesNanoAt(top.FD, it.rel, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW))
}
