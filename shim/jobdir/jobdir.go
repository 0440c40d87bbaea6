// Package jobdir keeps one directory for each job, which holds its HOME and
// what its steps must tell each other.
//
// The directory lives in the container's own filesystem where it can, so that
// it goes with the container however that ends. Where it cannot, a process of
// the job keeps it locked, and the next job removes any whose lock is free.
package jobdir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/account"
	"stepshim/shim/container"
	"stepshim/shim/inode"
	"stepshim/shim/remove"
	"stepshim/shim/report"
)

// Variable tells the processes of a job, and nested shims, its directory.
const Variable = "STEPSHIM_JOB_DIR"

const (
	stateFile = "state"
	procsFile = "procs"

	keyBegan = "began" // identity, start time, and what holds the lock
	keyReady = "ready"
	keyPause = "paused"

	heldByNobody = ""
	heldByShim   = "shim"
	heldByKeeper = "keeper"

	// A paused job's container is about to be started again.
	pauseLimit = time.Minute
)

// Spec says which job is meant.
type Spec struct {
	// Place is --home, or "".
	Place string
	// ID is --job, or "".
	ID string
	// RestartID names a job whose container is started more than once.
	RestartID string
	// Whole says that this process lives as long as the job.
	Whole bool
	// Apart asks for a directory that no other process joins.
	Apart bool
	// Undo takes back what the job's state says was changed elsewhere.
	Undo func(*Record)
}

// identity is the same for all steps of the job, and for no other job of the
// container.
func (s Spec) identity() string {
	switch {
	case s.Apart:
		return "process " + container.Run() + "." + strconv.Itoa(os.Getpid())
	case s.ID != "":
		return "job " + s.ID
	case s.RestartID != "":
		return "restart " + s.RestartID
	}
	return "run " + container.Run()
}

func (s Spec) named() bool { return !s.Apart && (s.ID != "" || s.RestartID != "") }

func (s Spec) nameIn(shared bool) string {
	switch {
	case shared && container.Inside():
		return "job-" + Digest(container.Identity()+s.identity())
	case shared || s.Apart || s.ID != "":
		return "job-" + Digest(s.identity())
	}
	return "job"
}

// Encloses reports whether path, the value of [Variable], is this job's
// directory, so that an outer shim has already prepared the job.
func (s Spec) Encloses(path string) bool {
	if info, err := inode.StatPath(path); path == "" || err != nil || !info.IsDir() {
		return false
	}
	name := filepath.Base(path)
	return s.ID == "" || name == s.nameIn(true) || name == s.nameIn(false)
}

// Dir is an open job directory.
type Dir struct {
	inode.Dir
	State *Record
	// Start is when the job's first step began.
	Start inode.Time

	base           base
	name           string
	identity, held string
	undo           func(*Record)
}

func (b base) open(name string, undo func(*Record)) (*Dir, error) {
	dir, err := b.Open(name)
	if err != nil {
		return nil, err
	}
	d := &Dir{Dir: dir, State: readRecord(dir, stateFile), base: b, name: name, undo: undo}
	if began := d.State.All(keyBegan, 3); len(began) > 0 {
		start, _ := strconv.ParseInt(began[0][1], 10, 64)
		d.identity, d.Start, d.held = began[0][0], inode.Time(start), began[0][2]
	}
	return d, nil
}

// Open finds the job's directory or makes it. Other steps wait until the
// caller has prepared it and calls [Dir.Ready].
func Open(spec Spec, tally *report.Tally) (*Dir, error) {
	b, err := openBase(spec.Place)
	if err != nil {
		return nil, err
	}
	if err := b.Lock(unix.LOCK_EX); err != nil {
		b.Close()
		return nil, inode.PathError("lock", b.Path, err)
	}
	d, err := b.join(spec, tally)
	if err == nil {
		err = inode.PathError("lock", d.Path, d.Lock(unix.LOCK_SH))
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return d, nil
}

func (b base) join(spec Spec, tally *report.Tally) (*Dir, error) {
	name := spec.nameIn(b.shared)
	d, err := b.open(name, spec.Undo)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return b.create(name, spec, tally)
	case err != nil:
		return nil, err
	case d.identity != spec.identity(), !spec.named() && d.held == heldByShim && d.isDead():
		d.discard(tally)
		return b.create(name, spec, tally)
	case spec.Whole && !spec.named() && os.Getpid() != 1: // a second job beside the container's own
		d.Close()
		spec.Apart = true
		return b.join(spec, tally)
	}
	return d, nil
}

func (b base) create(name string, spec Spec, tally *report.Tally) (*Dir, error) {
	start := inode.Now()
	b.removeDead(spec.Undo, tally)
	dir, err := b.Ensure(name, 0o711)
	if err != nil {
		return nil, err
	}
	d := &Dir{Dir: dir, State: &Record{dir: dir, name: stateFile}, Start: start, base: b, name: name, identity: spec.identity(), undo: spec.Undo}
	if spec.Whole {
		d.held = heldByShim
	} else if b.shared && container.Inside() {
		d.held = heldByKeeper
	}
	if err := d.State.Add(keyBegan, d.identity, strconv.FormatInt(int64(start), 10), d.held); err != nil {
		d.discard(tally)
		return nil, err
	}
	return d, nil
}

// each calls visit, which must close the directory, for every job in b.
func (b base) each(undo func(*Record), visit func(*Dir)) {
	names, _ := b.Names()
	for _, name := range names {
		if d, err := b.open(name, undo); err == nil {
			visit(d)
		}
	}
}

func (b base) removeDead(undo func(*Record), tally *report.Tally) {
	if b.shared { // what a dead job changed was in another container
		undo = nil
	}
	b.each(undo, func(d *Dir) {
		if d.isDead() {
			d.discard(tally)
		} else {
			d.Close()
		}
	})
}

// isDead reports whether the job's lock should be held and is not. Between two
// steps of a job that nothing holds, there is no telling.
func (d *Dir) isDead() bool {
	if d.held == heldByNobody && d.identity != "" && !remove.IsTrash(d.name) {
		return false
	}
	if state, _ := d.Stat(stateFile); d.State.Has(keyPause) && state.Modified.Add(pauseLimit) > inode.Now() {
		return false
	}
	return d.Lock(unix.LOCK_EX|unix.LOCK_NB) == nil
}

func (d *Dir) discard(tally *report.Tally) {
	remove.Tree(d.base.Dir, d.retire(), tally)
	d.Close()
}

// retire takes the directory out of use, and returns its new name.
func (d *Dir) retire() string {
	// Another user's record could say anything.
	if d.undo != nil && d.Trusted() && !remove.IsTrash(d.name) {
		d.undo(d.State)
	}
	return remove.SetAside(d.base.Dir, d.name)
}

// Trusted reports whether this user wrote the job's records.
func (d *Dir) Trusted() bool { return d.base.Owner.UID == account.Self().UID }

// Fresh reports whether the job has yet to be prepared.
func (d *Dir) Fresh() bool { return !d.State.Has(keyReady) }

// Whole reports whether a shim runs the job from start to end.
func (d *Dir) Whole() bool { return d.held == heldByShim }

// NeedsKeeper reports whether some process must hold this descriptor between steps.
func (d *Dir) NeedsKeeper() bool { return d.held == heldByKeeper }

// Neighbour returns when the oldest other job in this place started, or 0.
func (d *Dir) Neighbour() (oldest inode.Time) {
	d.base.each(nil, func(other *Dir) {
		if !d.base.shared && other.name != d.name && other.Start != 0 && (oldest == 0 || other.Start < oldest) {
			oldest = other.Start
		}
		other.Close()
	})
	return oldest
}

// Ready marks the job as prepared, and lets other steps in.
func (d *Dir) Ready() {
	if d.Fresh() {
		_ = d.State.Add(keyReady) // else the next step prepares it again, which does no harm
	}
	_ = d.base.Lock(unix.LOCK_UN)
}

// Pause leaves the directory for the container's next start.
func (d *Dir) Pause() error { return d.State.Add(keyPause) }

// Reload reads what other steps have added to the state.
func (d *Dir) Reload() { d.State = readRecord(d.Dir, stateFile) }

// Remove deletes the job's directory. Its name is free for the next job at once.
func (d *Dir) Remove(tally *report.Tally) {
	_ = d.base.Lock(unix.LOCK_EX) // Open has shown that locks work here
	current, err := d.base.open(d.name, d.undo)
	if err != nil { // finish was quicker
		_ = d.base.Lock(unix.LOCK_UN)
		return
	}
	defer current.Close()
	_ = current.Lock(unix.LOCK_SH) // keeps other jobs from removing the trash too
	trash := current.retire()
	_ = d.base.Lock(unix.LOCK_UN)
	remove.Tree(d.base.Dir, trash, tally)
}

// Find returns the job's directories: one for each user that has run a step.
// With no ID, enclosing is the job meant, if it is set.
func Find(spec Spec, enclosing string) (found []*Dir) {
	if spec.Place == "" && enclosing != "" {
		spec.Place = filepath.Dir(filepath.Dir(enclosing))
	}
	for _, b := range existingBases(spec.Place) {
		name := spec.nameIn(b.shared)
		if spec.ID == "" && enclosing != "" {
			name = filepath.Base(enclosing)
		}
		if d, err := b.open(name, spec.Undo); err == nil {
			found = append(found, d)
		} else {
			b.Close()
		}
	}
	return found
}

// Scratch returns the 0700 subdirectory name, which owner then owns.
func (d *Dir) Scratch(name string, owner inode.Owner) (inode.Dir, error) {
	dir, err := d.Ensure(name, 0o700)
	if err == nil && dir.Owner.UID == account.Self().UID && dir.Owner.UID != owner.UID {
		if err = dir.Chown(owner); err != nil {
			dir.Close()
			err = fmt.Errorf("chown %s: %w; stepshim needs CAP_CHOWN", dir.Path, err)
		}
	}
	return dir, err
}
