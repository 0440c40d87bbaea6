package walk

import "stepshim/shim/mechanisms/inode"

// A level is a directory that walkSerially has listed and must come back to.
type level struct {
	dir     *node
	subdirs []string
}

// walkSerially walks the tree at top in one worker, for when no more directories
// can be held open. It closes a directory on the way down, and returns to it
// through "..". It closes fd.
func (w *walker) walkSerially(top *node, fd int, r *reader) {
	levels := []level{w.listAll(top, fd, r)}
	for {
		current := &levels[len(levels)-1]
		if n := len(current.subdirs); n > 0 {
			name := current.subdirs[n-1]
			if current.subdirs = current.subdirs[:n-1]; n == 1 {
				current.subdirs = nil
			}
			if child, childFD, ok := w.enter(current.dir, fd, name); ok {
				fd = w.stepDown(&levels, child, fd, childFD, r)
			}
			continue
		}
		if len(levels) == 1 {
			inode.File{FD: fd}.Close()
			return
		}
		parentFD, err := w.openParent(current.dir, fd)
		inode.File{FD: fd}.Close()
		if err != nil {
			w.Fail(current.dir.location(), err)
			return
		}
		w.leave(current.dir, parentFD)
		fd, levels = parentFD, levels[:len(levels)-1]
	}
}

// stepDown lists child, and returns the descriptor of the directory to go on
// with. A child with no subdirectories is finished at once, which saves opening
// its parent again.
func (w *walker) stepDown(levels *[]level, child *node, fd, childFD int, r *reader) int {
	listed := w.listAll(child, childFD, r)
	if len(listed.subdirs) == 0 {
		inode.File{FD: childFD}.Close()
		w.leave(child, fd)
		return fd
	}
	inode.File{FD: fd}.Close()
	*levels = append(*levels, listed)
	return childFD
}

// listAll visits the files of dir and collects its subdirectories. A position
// in a listing would not survive closing the directory.
func (w *walker) listAll(dir *node, fd int, r *reader) level {
	listed := level{dir: dir}
	for more := true; more; {
		var err error
		more, err = r.read(fd)
		w.report(dir.location(), err)
		w.lookForMarker(dir, fd, r)
		listed.subdirs = append(listed.subdirs, r.subdirs...)
		w.visitFiles(dir, fd, r.files)
	}
	return listed
}

// openParent opens the parent of dir, given the descriptor of dir. It fails with
// [ErrMoved] if that is no longer the directory that the walk came from.
func (w *walker) openParent(dir *node, fd int) (int, error) {
	pinned, err := inode.PinCached(fd, "..")
	if err != nil {
		return -1, err
	}
	defer pinned.Close()
	if pinned.Ino != dir.parent.ino || pinned.Mount != w.mount {
		return -1, ErrMoved
	}
	parent, err := pinned.Reopen()
	return parent.FD, err
}
