package walk

import (
	"errors"
	"io/fs"
	"slices"

	"stepshim/shim/mechanisms/inode"
)

// enter opens the subdirectory name for listing, and shows it to the visitor.
func (w *walker) enter(parent *node, parentFD int, name string) (child *node, fd int, ok bool) {
	dir, opened := inode.TryOpenDir(parentFD, name)
	if !opened {
		return w.enterPinned(parent, parentFD, name)
	}
	child = &node{parent: parent, name: name, ino: dir.Ino}
	if skip, _ := w.visitDir(child, dir); skip {
		dir.Close()
		return nil, -1, false
	}
	return child, dir.FD, true
}

// enterPinned is the slower form of enter that works in every case. It pins the
// name first, since opening a mount point would wait for what is mounted there.
func (w *walker) enterPinned(parent *node, parentFD int, name string) (child *node, fd int, ok bool) {
	e := &Entry{walk: w, parent: parent, dirfd: parentFD, name: name}
	dir, err := e.pin()
	switch {
	case errors.Is(err, ErrMount) && w.Mounted != nil:
		w.Mounted(e.Location())
	case err != nil:
		w.report(e.Location(), err)
	case !dir.IsDir(): // It has been replaced since it was listed.
		dir.Close()
		w.report(e.Location(), w.File(e))
	default:
		defer dir.Close()
		child = &node{parent: parent, name: name, ino: dir.Ino}
		fd, ok = w.visitAndOpen(child, dir)
	}
	return child, fd, ok
}

// visitAndOpen shows dir to the visitor, and returns a new descriptor to list it with.
func (w *walker) visitAndOpen(n *node, dir inode.File) (fd int, ok bool) {
	opened, err := dir.Reopen()
	if err == nil { // Unlike a pinned directory, an open one can change its mode without /proc.
		dir = opened
	}
	skip, reported := w.visitDir(n, dir)
	if skip {
		opened.Close()
		return -1, false
	}
	if err != nil { // The visitor may have changed its mode.
		opened, err = dir.Reopen()
	}
	if !reported {
		w.report(n.location(), err)
	}
	return opened.FD, err == nil
}

func (w *walker) visitDir(n *node, dir inode.File) (skip, reported bool) {
	err := w.Dir(n.location(), &dir)
	if errors.Is(err, ErrSkip) {
		return true, false
	}
	w.report(n.location(), err)
	return false, err != nil
}

func (w *walker) visitFiles(dir *node, fd int, names []string) {
	e := &Entry{walk: w, parent: dir, dirfd: fd}
	for _, name := range names {
		e.name = name
		w.report(e.Location(), w.File(e))
	}
}

func (w *walker) leave(dir *node, parentFD int) {
	if w.Leave != nil {
		w.report(dir.location(), w.Leave(&Entry{walk: w, parent: dir.parent, dirfd: parentFD, name: dir.name}))
	}
}

func (w *walker) report(at Location, err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrMount) {
		w.Fail(at, err)
	}
}

// lookForMarker searches the batch that r has just read, which saves a system call for each directory.
func (w *walker) lookForMarker(n *node, fd int, r *reader) {
	if w.Marked == nil || !slices.Contains(r.subdirs, w.Marker) && !slices.Contains(r.files, w.Marker) {
		return
	}
	if dir := (inode.File{FD: fd}); dir.Refresh() == nil {
		w.Marked(inode.Dir{File: dir, Path: n.location().Path()})
	}
}
