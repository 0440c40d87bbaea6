package home

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/remove"
	"stepshim/shim/mechanisms/report"
)

// ErrStays says that a home cannot be moved whole, and so is better left where it is.
var ErrStays = errors.New("the home cannot be moved whole")

// A Move is the image's own home, ready to be replaced by a link to a copy of it.
type Move struct {
	parent  inode.Dir
	name    string
	content *snapshot // nil if there is no such directory yet
}

// originalOf names the image's home while a link has its place. It lies beside that
// link, and is always complete.
func originalOf(name string) string { return "." + name + ".stepshim" }

// PlanMove reads the home at path, which must be part of the container's own filesystem. It
// fails with [ErrStays] if this process could not both copy it whole and replace it.
func PlanMove(path string) (*Move, error) {
	parent, _, err := inode.PinPath(filepath.Dir(path))
	if err != nil {
		return nil, ErrStays
	}
	m := &Move{parent: parent, name: filepath.Base(path)}
	if err = m.read(); err != nil {
		m.Close()
		return nil, ErrStays
	}
	return m, nil
}

func (m *Move) read() error {
	if !container.Owns(m.parent.File) || unix.Faccessat(m.parent.FD, ".", unix.W_OK|unix.X_OK, 0) != nil {
		return ErrStays
	}
	dir, err := m.parent.Open(m.name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	if !container.Owns(dir.File) {
		return ErrStays
	}
	m.content, err = takeSnapshot(dir)
	return err
}

// Close releases what [PlanMove] has opened.
func (m *Move) Close() { m.parent.Close() }

// To fills the empty directory home, and makes the old name lead there. Wherever it
// fails or is killed, [Restore] gives the image's home back.
func (m *Move) To(home inode.Dir) error {
	if m.content != nil {
		if err := m.content.writeTo(home); err != nil {
			return err
		}
		if err := m.setAside(); err != nil {
			return err
		}
	}
	return inode.PathError("link", m.parent.Join(m.name), unix.Symlinkat(home.Path, m.parent.FD, m.name))
}

// setAside makes a second copy if it must, since an overlay cannot rename a directory of the image.
func (m *Move) setAside() error {
	original := originalOf(m.name)
	if err := unix.Renameat(m.parent.FD, m.name, m.parent.FD, original); !errors.Is(err, unix.EXDEV) {
		return inode.PathError("move", m.parent.Join(m.name), err)
	}
	var failures report.Tally
	remove.Tree(m.parent, original+".new", &failures)
	draft, err := m.parent.Ensure(original+".new", 0o700)
	if err != nil {
		return err
	}
	defer draft.Close()
	if err = m.content.writeTo(draft); err == nil {
		err = inode.PathError("move", draft.Path, unix.Renameat(m.parent.FD, original+".new", m.parent.FD, original))
	}
	if err == nil {
		remove.Tree(m.parent, m.name, &failures)
	}
	return cmp.Or(err, failures.Err())
}

// Restore undoes [Move.To] for the home at path, and does nothing if that was not moved.
// isOurs recognises the target of a link that stands for a home which the image lacked.
func Restore(path string, isOurs func(target string) bool) error {
	parent, _, err := inode.PinPath(filepath.Dir(path))
	if err != nil {
		return nil
	}
	defer parent.Close()
	if !container.Owns(parent.File) {
		return nil
	}
	name := filepath.Base(path)
	if original, err := parent.Stat(originalOf(name)); err == nil && original.IsDir() {
		return putBack(parent, name)
	}
	if target, err := os.Readlink(path); err == nil && isOurs(target) {
		return inode.PathError("remove", path, inode.Unlink(parent.FD, name, 0))
	}
	return nil
}

// putBack makes do with a link where the original cannot be renamed, as in an image
// that was committed while a job ran.
func putBack(parent inode.Dir, name string) error {
	var failures report.Tally
	remove.Tree(parent, name, &failures)
	err := unix.Renameat(parent.FD, originalOf(name), parent.FD, name)
	if errors.Is(err, unix.EXDEV) {
		err = unix.Symlinkat(originalOf(name), parent.FD, name)
	}
	return cmp.Or(failures.Err(), inode.PathError("restore", parent.Join(name), err))
}

// openOriginal opens the home at path as the image has it, also while a job has moved it.
func openOriginal(path string) (inode.Dir, error) {
	dir, err := inode.OpenPath(filepath.Join(filepath.Dir(path), originalOf(filepath.Base(path))))
	if err != nil {
		return inode.OpenPath(path)
	}
	dir.Path = path // A link must still work when the original is back under this name.
	return dir, nil
}
