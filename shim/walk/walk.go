// Package walk visits a directory tree that other processes may be changing.
//
// It descends one name at a time from an open directory, so it never follows a
// symbolic link and no path is too long. It never enters another mount. An
// entry that vanishes is passed over; any other failure is reported and the
// walk goes on.
//
// Descriptors are bounded whatever the tree's shape. Memory does not grow with
// the number of entries: it is a buffer per worker, a batch of names per open
// directory, and a few words per level of depth.
package walk

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"stepshim/shim/inode"
	"stepshim/shim/threads"
)

// Visitor says what to do with each entry. Its functions are called from
// several goroutines, and must not keep their pointer arguments.
type Visitor struct {
	// Dir is called for a directory before its entries, the root included.
	// It may return [ErrSkip]. Any other error is reported, and the directory
	// is still entered.
	Dir func(Place, *inode.File) error
	// File is called for everything that is not a directory.
	File func(*Entry) error
	// Leave, if set, is called for a directory after its entries. It is not
	// called for the root.
	Leave func(*Entry) error
	// Mounted, if set, is called for a directory that another mount covers.
	Mounted func(Place)
	// Fail receives every error.
	Fail func(Place, error)
}

// ErrSkip, returned by [Visitor.Dir], leaves a directory unvisited.
var ErrSkip = errors.New("skip this directory")

// ErrMoved reports that the rest of a directory was not visited.
var ErrMoved = errors.New("moved during the walk")

const (
	maxWorkers = 8
	maxOpen    = 256
	// A worker holds a parent, a child and a pinned entry at most.
	descriptorsPerWorker = 3
	// What the program around the walk may have open.
	descriptorsReserved = 24
)

// A task is a step that any worker can take: enter the subdirectory name of
// dir, or, with no name, list more of dir.
type task struct {
	dir  *openDir
	name string
}

// An openDir stays open until every task beneath it is done.
type openDir struct {
	*node
	fd      int
	parent  *openDir
	pending int // guarded by walker.mu
}

type walker struct {
	Visitor
	mount uint64
	began inode.Time

	mu      sync.Mutex
	wake    sync.Cond
	tasks   []task // a stack: depth first keeps few directories open
	spare   int    // directories that may still be held open
	idle    int
	reserve int // workers that may still be started
	widened bool
	done    bool
	workers sync.WaitGroup
}

// Walk visits root and everything beneath it. It leaves root open.
func Walk(root inode.Dir, v Visitor) {
	w := &walker{Visitor: v, mount: root.Mount, began: inode.Now()}
	w.wake.L = &w.mu
	w.reserve, w.spare = budget()
	top := &node{name: root.Path, ino: root.Ino}
	if err := root.Refresh(); err != nil {
		w.report(Place{name: root.Path}, err)
		return
	}
	fd, ok := w.admit(Place{name: root.Path}, root.File, true)
	if !ok {
		return
	}
	w.tasks = append(w.tasks, task{dir: &openDir{node: top, fd: fd, pending: 1}})
	w.work()
	w.workers.Wait()
}

// budget divides the descriptor limit between extra workers and directories.
func budget() (workers, directories int) {
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	free := max(int(min(limit.Cur, 4096))-descriptorsReserved, 0)
	workers = min(maxWorkers-1, free/(4*descriptorsPerWorker))
	return workers, min(free/2, maxOpen)
}

func (w *walker) work() {
	r := new(reader)
	for t, ok := w.next(); ok; t, ok = w.next() {
		if t.name == "" {
			w.list(t.dir, r)
		} else {
			w.descend(t.dir, t.name, r)
		}
	}
}

func (w *walker) next() (task, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.tasks) == 0 {
		if w.done {
			return task{}, false
		}
		w.idle++
		w.wake.Wait()
		w.idle--
	}
	last := len(w.tasks) - 1
	t := w.tasks[last]
	w.tasks[last] = task{}
	w.tasks = w.tasks[:last]
	return t, true
}

// descend enters a subdirectory. Its task ends when the subdirectory is done.
func (w *walker) descend(parent *openDir, name string, r *reader) {
	child, fd, ok := w.enter(parent.node, parent.fd, name)
	switch {
	case !ok:
		w.finish(parent)
	case w.takeDescriptor():
		w.list(&openDir{node: child, fd: fd, parent: parent, pending: 1}, r)
	default:
		w.crawl(child, fd, r)
		w.leave(child, parent.fd)
		w.finish(parent)
	}
}

func (w *walker) takeDescriptor() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.spare == 0 {
		return false
	}
	w.spare--
	return true
}

// list handles one batch of dir. It offers the rest before it visits any file,
// so that other workers can share even a flat directory.
func (w *walker) list(dir *openDir, r *reader) {
	more, err := r.read(dir.fd)
	w.report(dir.place(), err)
	if more || len(r.dirs) > 0 {
		w.offer(dir, r.dirs, more)
	}
	w.visitFiles(dir.node, dir.fd, r)
	w.finish(dir)
}

func (w *walker) offer(dir *openDir, subdirs []string, more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := len(w.tasks)
	if more {
		w.tasks = append(w.tasks, task{dir: dir})
	}
	for _, name := range subdirs {
		w.tasks = append(w.tasks, task{dir, name})
	}
	dir.pending += len(w.tasks) - before

	// A thread costs more than a handful of small directories does.
	const backlog = 8
	if w.idle > 0 {
		w.wake.Broadcast()
	} else if w.reserve > 0 && (more || len(w.tasks) >= backlog) {
		w.hire()
	}
}

func (w *walker) hire() {
	if !w.widened {
		w.widened, w.reserve = true, threads.Widen(w.reserve+1)-1
	}
	if w.reserve > 0 {
		w.reserve--
		w.workers.Go(w.work)
	}
}

// finish ends one task of dir, and closes each directory that this completes.
func (w *walker) finish(dir *openDir) {
	for w.release(dir) {
		inode.File{FD: dir.fd}.Close()
		if dir.parent == nil {
			return
		}
		w.leave(dir.node, dir.parent.fd)
		dir = dir.parent
	}
}

func (w *walker) release(dir *openDir) (last bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if dir.pending--; dir.pending > 0 {
		return false
	}
	w.spare++
	if dir.parent == nil {
		w.done = true
		w.wake.Broadcast()
	}
	return true
}
