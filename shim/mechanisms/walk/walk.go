// Package walk visits a directory tree that other processes may be changing.
//
// It descends one name at a time from an open directory, so it never follows a
// symbolic link and no path is too long. It never enters another mount, nor
// asks its filesystem anything, so a stalled one cannot hold the walk up. An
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

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/threads"
)

// Visitor says what to do with each entry. Its functions are called from
// several goroutines, and must not keep their pointer arguments.
type Visitor struct {
	// Dir is called for a directory before its entries, the root included.
	// It may return [ErrSkip]. Any other error is reported, and the directory
	// is still entered.
	Dir func(Location, *inode.File) error
	// File is called for everything that is not a directory.
	File func(*Entry) error
	// Leave, if set, is called for a directory after its entries. It is not
	// called for the root.
	Leave func(*Entry) error
	// Marked, if set, is called for a directory that has an entry named Marker. That is
	// before any entry is visited, unless the directory has thousands.
	Marker string
	Marked func(inode.Dir)
	// Mounted, if set, is called for a directory that another mount covers.
	Mounted func(Location)
	// Fail receives every error.
	Fail func(Location, error)
}

// ErrSkip is what [Visitor.Dir] returns to leave a directory unvisited.
var ErrSkip = errors.New("skip this directory")

// ErrMoved reports that the rest of a directory was not visited.
var ErrMoved = errors.New("moved during the walk")

const (
	maxWorkers = 8
	maxOpen    = 256
	// A worker holds a parent, a child and a pinned entry at most.
	descriptorsPerWorker = 3
	// A visitor may open this many of its own.
	descriptorsReserved = 8

	// Starting threads takes longer than a small walk does, so more workers
	// join only after this many entries.
	entriesForTwoWorkers = 256
	entriesForAllWorkers = 4096
)

// A task is a step that any worker can take: enter the subdirectory name of
// dir, or, with no name, list more of dir.
type task struct {
	dir  *openDir
	name string
}

type walker struct {
	Visitor
	mount       uint64
	local       bool // See [inode.File.IsLocal].
	began       inode.Time
	mostWorkers int

	mu            sync.Mutex
	wake          sync.Cond
	readers       []*reader // Each worker has one.
	spareFDs      int       // This many more directories may be held open.
	entriesListed int
	idleWorkers   int
	wantedWorkers int
	done          bool
	workers       sync.WaitGroup
}

// Walk visits root and everything beneath it. It leaves root open.
func Walk(root inode.Dir, v Visitor) {
	w := &walker{Visitor: v, mount: root.Mount, local: root.IsLocal(), began: inode.Now(), wantedWorkers: 1}
	w.wake.L = &w.mu
	w.mostWorkers, w.spareFDs = divideDescriptors()
	top := &node{name: root.Path, ino: root.Ino}
	if err := root.Refresh(); err != nil {
		w.report(Location{name: root.Path}, err)
		return
	}
	fd, ok := w.visitAndOpen(top, root.File)
	if !ok {
		return
	}
	w.work(task{dir: w.newOpenDir(top, fd, nil)})
	w.workers.Wait()
}

// divideDescriptors divides the free descriptors between workers and directories.
func divideDescriptors() (workers, directories int) {
	free := max(freeDescriptors()-descriptorsReserved, 0)
	workers = min(maxWorkers, 1+free/(4*descriptorsPerWorker))
	return workers, min(free/2, maxOpen)
}

// freeDescriptors counts them only under a low limit, where those in use matter.
func freeDescriptors() (free int) {
	const ample = 1024
	limit := unix.Rlimit{Cur: ample}
	if _ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); limit.Cur >= ample {
		return ample
	}
	for fd := range uintptr(limit.Cur) {
		if _, err := unix.FcntlInt(fd, unix.F_GETFD, 0); err != nil {
			free++
		}
	}
	return free
}

// work does tasks until the walk is done, beginning with first.
func (w *walker) work(first ...task) {
	r := &reader{tasks: first}
	w.mu.Lock()
	w.readers = append(w.readers, r)
	w.mu.Unlock()
	for t, ok := w.nextTask(r); ok; t, ok = w.nextTask(r) {
		if t.name == "" {
			w.list(t.dir, r)
		} else {
			w.descend(t.dir, t.name, r)
		}
	}
}

// nextTask takes the worker's newest task, since depth first keeps few directories
// open. Failing that it takes another's oldest, which is nearest to the root and
// so likely to hold the most work.
func (w *walker) nextTask(r *reader) (t task, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := len(r.tasks) - 1; last >= 0 {
		t, r.tasks[last], r.tasks = r.tasks[last], task{}, r.tasks[:last]
		return t, true
	}
	for !w.done {
		for _, other := range w.readers {
			if len(other.tasks) > 0 {
				t, other.tasks[0], other.tasks = other.tasks[0], task{}, other.tasks[1:]
				return t, true
			}
		}
		w.idleWorkers++
		w.wake.Wait()
		w.idleWorkers--
	}
	return t, false
}

// descend enters a subdirectory. Its task ends when the subdirectory is done.
func (w *walker) descend(parent *openDir, name string, r *reader) {
	child, fd, ok := w.enter(parent.node, parent.fd, name)
	if !ok {
		w.finishTask(parent)
	} else if dir := w.keepOpen(child, fd, parent); dir != nil {
		w.list(dir, r)
	} else {
		w.walkSerially(child, fd, r)
		w.leave(child, parent.fd)
		w.finishTask(parent)
	}
}

// list handles one batch of dir. It queues the rest before it visits any file,
// so that other workers can share even a flat directory.
func (w *walker) list(dir *openDir, r *reader) {
	more, err := r.read(dir.fd)
	w.report(dir.location(), err)
	w.lookForMarker(dir.node, dir.fd, r)
	if have, want := w.queueBatch(dir, r, more); want > have {
		for range threads.Widen(want) - have {
			w.workers.Go(func() { w.work() })
		}
	}
	w.visitFiles(dir.node, dir.fd, r.files)
	w.finishTask(dir)
}

// queueBatch adds the tasks of a batch. It returns how many workers have been asked
// for before, and how many are wanted now.
func (w *walker) queueBatch(dir *openDir, r *reader, more bool) (have, want int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := len(r.tasks)
	if more {
		r.tasks = append(r.tasks, task{dir: dir})
	}
	for _, name := range r.subdirs {
		r.tasks = append(r.tasks, task{dir, name})
	}
	dir.pending += len(r.tasks) - before
	dir.users += len(r.tasks) - before
	w.entriesListed += len(r.files) + len(r.subdirs)

	have = w.wantedWorkers
	switch {
	case len(r.tasks) == 0:
	case w.idleWorkers > 0:
		w.wake.Broadcast()
	case w.entriesListed >= entriesForAllWorkers:
		w.wantedWorkers = w.mostWorkers
	case w.entriesListed >= entriesForTwoWorkers:
		w.wantedWorkers = min(2, w.mostWorkers)
	}
	return have, w.wantedWorkers
}
