package walk

import "stepshim/shim/mechanisms/inode"

// Down to this depth, a directory stays open for [Visitor.Leave]. Below it, one
// that no task needs is closed, and opened again on the way up. So a chain of
// any depth takes few descriptors, and the workers can share it.
const keptDepth = 16

// An openDir is a directory that has tasks in it or beneath it. The walker's
// mutex guards the counts, and fd while there is no user.
type openDir struct {
	*node
	parent  *openDir
	depth   int
	fd      int
	users   int // This many tasks use fd.
	pending int // This many tasks are unfinished. Each lasts until all beneath it is done.
	kept    bool
}

// newOpenDir returns a directory with one task, its listing.
func (w *walker) newOpenDir(n *node, fd int, parent *openDir) *openDir {
	dir := &openDir{node: n, parent: parent, fd: fd, users: 1, pending: 1}
	if parent != nil {
		dir.depth = parent.depth + 1
	}
	if dir.kept = w.Leave != nil && dir.depth < keptDepth; dir.kept {
		dir.users++
	}
	w.spareFDs--
	return dir
}

// keepOpen takes over fd, which ends the caller's use of parent. It returns nil if
// no descriptor is spare.
func (w *walker) keepOpen(child *node, fd int, parent *openDir) (dir *openDir) {
	w.mu.Lock()
	if w.spareFDs <= 0 {
		w.mu.Unlock()
		return nil
	}
	dir = w.newOpenDir(child, fd, parent)
	w.releaseAndUnlock(parent)
	return dir
}

// releaseAndUnlock ends one use of dir. The close can be slow, so it comes last.
func (w *walker) releaseAndUnlock(dir *openDir) {
	unused := -1
	if dir.users--; dir.users == 0 && dir.fd >= 0 {
		unused, dir.fd = dir.fd, -1
		w.spareFDs++
	}
	w.mu.Unlock()
	if unused >= 0 {
		inode.File{FD: unused}.Close()
	}
}

// finishTask ends one task of dir with its use of it, and leaves each directory
// that this completes.
func (w *walker) finishTask(dir *openDir) {
	for {
		w.mu.Lock()
		if dir.pending--; dir.pending == 0 && dir.kept {
			dir.users--
		}
		if dir.pending == 0 && dir.parent == nil {
			w.done = true
			w.wake.Broadcast()
		}
		if dir.pending > 0 || dir.parent == nil {
			w.releaseAndUnlock(dir)
			return
		}
		parentFD, err := w.useParent(dir)
		w.releaseAndUnlock(dir)
		if w.report(dir.location(), err); parentFD >= 0 {
			w.leave(dir.node, parentFD)
		}
		dir = dir.parent
	}
}

// useParent begins a use of the parent of dir. The descriptor is -1 if nothing
// needs it, or if it cannot be opened again.
func (w *walker) useParent(dir *openDir) (fd int, err error) {
	parent := dir.parent
	wasClosed := parent.users == 0
	parent.users++
	if wasClosed && w.Leave != nil && dir.fd >= 0 {
		if parent.fd, err = w.openParent(dir.node, dir.fd); err == nil {
			w.spareFDs--
		}
	}
	return parent.fd, err
}
