package cache

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/handback"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/remove"
	"stepshim/shim/mechanisms/report"
)

// incomplete is a file in a tool's directory of an entry while that is being saved. If
// the save fails or is killed it stays, and no job gets that cache until the next save.
const incomplete = ".stepshim-incomplete"

// Job says where a job's tools look for their caches.
type Job struct {
	Env                  process.Env
	UserName, PasswdHome string
	// Owns reports whether the job can write to dir, and what it writes there goes with it.
	Owns func(dir inode.Dir) bool
	// Notes is a directory that lasts as long as the job.
	Notes inode.Dir
}

// A jobCopy is one tool's cache in one job.
type jobCopy struct {
	tool
	entry Entry
	job   Job
	path  string
}

// A note says that a copy is ours to save, and how things stood when it was last restored or saved.
type note struct {
	// fingerprint is the copy's, and saved is the mtime of its directory in the entry.
	fingerprint int64
	saved       inode.Time
}

// Restore copies each cache to where its tool looks, once in a job. A place that holds
// something already is the image's or the job's, and is neither filled nor saved.
func (e Entry) Restore(j Job) error { return e.eachCopy(j, jobCopy.restore) }

// Save brings the entry up to date with the copies that have changed.
func (e Entry) Save(j Job) error { return e.eachCopy(j, jobCopy.save) }

func (e Entry) eachCopy(j Job, do func(jobCopy) error) (err error) {
	for _, t := range tools {
		if path := t.placeIn(j); path != "" {
			err = cmp.Or(err, do(jobCopy{t, e, j, path}))
		}
	}
	return err
}

func (c jobCopy) restore() error {
	if _, isRestored := c.readNote(); isRestored || !c.isVacant() {
		return nil
	}
	var n note
	cached, err := c.entry.Open(c.dir)
	if err == nil {
		defer cached.Close()
		n, err = c.fillFrom(cached)
	}
	switch {
	case errors.Is(err, unix.ENOTEMPTY): // another step has just filled it
		return nil
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	}
	c.writeNote(n)
	return err
}

func (c jobCopy) isVacant() bool {
	path := c.path
	for isMissing(path) {
		path = filepath.Dir(path)
	}
	dir, err := inode.OpenPath(path)
	if err != nil {
		return false
	}
	defer dir.Close()
	return c.job.Owns(dir) && (path != c.path || isEmpty(dir))
}

// fillFrom renames a whole copy into place, so that a tool never sees a part of one.
func (c jobCopy) fillFrom(cached inode.Dir) (note, error) {
	if err := lockPatiently(&cached, unix.LOCK_SH); err != nil || isIncomplete(cached) || isEmpty(cached) {
		return note{}, err
	}
	parent, err := inode.EnsurePath(filepath.Dir(c.path), c.entry.Owner)
	if err != nil {
		return note{}, err
	}
	defer parent.Close()
	name := remove.TrashName()
	draft, err := parent.EnsureAll(name, c.entry.Owner)
	if err != nil {
		return note{}, err
	}
	defer draft.Close()
	defer remove.Tree(parent, name, new(report.Tally)) // if it is still there
	if err := cmp.Or(mirror(cached, draft, c.omit, false), inode.PathError("fill", c.path, checkRoom(draft))); err != nil {
		return note{}, err
	}
	n := note{fingerprint(draft), cached.Modified}
	return n, inode.PathError("fill", c.path, unix.Renameat(parent.FD, name, parent.FD, filepath.Base(c.path)))
}

// save leaves the entry as it is if the job has removed its copy.
func (c jobCopy) save() error {
	own, err := inode.OpenPath(c.path)
	if err != nil {
		return nil
	}
	defer own.Close()
	last, isOurs := c.readNote()
	if !isOurs || !c.job.Owns(own) || c.isAnotherUsers(own) || isEmpty(own) {
		return nil
	}
	now := fingerprint(own)
	if now == last.fingerprint {
		return nil
	}
	if self := account.Self().UID; self != 0 && handback.Finds(own.Path, nil, func(info *inode.Info) bool { return info.Owner.UID != self && info.Perm()&0o004 == 0 }) {
		return inode.PathError("save", own.Path, errors.New("another user's entries there cannot be read, so the cache stays as it was"))
	}
	cached, err := c.entry.EnsureAll(c.dir, c.entry.Owner)
	if err != nil {
		return err
	}
	defer cached.Close()
	if err := lockPatiently(&cached, unix.LOCK_EX); err != nil {
		return err
	}
	// What the copy lacks is what its tool has dropped, unless another job has saved since.
	deletes := cached.Modified == last.saved || isIncomplete(cached) || isEmpty(cached)
	if last.fingerprint, err = c.saveTo(&cached, own, now, deletes); err != nil {
		return err
	}
	if deletes {
		last.saved = cached.Modified
	}
	c.writeNote(last)
	return nil
}

// isAnotherUsers recognises the cache of a command that has changed user by itself, and
// could not write to a copy. In HOME an owner says nothing, since a hand-back changes it.
func (c jobCopy) isAnotherUsers(own inode.Dir) bool {
	return own.Owner.UID != c.entry.Owner.UID && !inode.Within(own.Path, inode.Resolved(c.job.Env.Get("HOME")))
}

// saveTo repeats the copying until own has held still for it, since a daemon may be
// writing there. It takes own's fingerprint, and returns that of what it has saved.
func (c jobCopy) saveTo(cached *inode.Dir, own inode.Dir, before int64, deletes bool) (int64, error) {
	const attempts = 3
	if err := cached.Create(incomplete, nil, 0o600, cached.Owner); err != nil && !errors.Is(err, fs.ErrExist) {
		return 0, err
	}
	for range attempts {
		if err := mirror(own, *cached, c.omit, deletes); err != nil {
			return 0, err
		}
		after := fingerprint(own)
		if after == before {
			err := cmp.Or(unix.Unlinkat(cached.FD, incomplete, 0), setTime(*cached, ".", inode.PreciseNow()), cached.Refresh())
			return after, inode.PathError("save", cached.Path, err)
		}
		before = after
	}
	return 0, inode.PathError("save", own.Path, errors.New("a process keeps changing it"))
}

// lockPatiently gives up in the end, since the job that holds the lock may be paused.
func lockPatiently(dir *inode.Dir, how int) error {
	const patience, pause = 30 * time.Second, 10 * time.Millisecond
	err := dir.Lock(how | unix.LOCK_NB)
	for began := time.Now(); errors.Is(err, unix.EWOULDBLOCK) && time.Since(began) < patience; err = dir.Lock(how | unix.LOCK_NB) {
		time.Sleep(pause)
	}
	return inode.PathError("lock", dir.Path, cmp.Or(err, dir.Refresh()))
}

func (c jobCopy) noteName() string {
	return "cache-" + inode.Digest(filepath.Base(c.entry.Path)+c.path)
}

func (c jobCopy) readNote() (n note, found bool) {
	text, err := c.job.Notes.ReadFile(c.noteName())
	first, second, _ := strings.Cut(string(text), " ")
	n.fingerprint, _ = strconv.ParseInt(first, 10, 64) // a zero only causes a save
	saved, _ := strconv.ParseInt(second, 10, 64)
	n.saved = inode.Time(saved)
	return n, err == nil
}

// writeNote reports no failure: with no note, the copy is used and not saved.
func (c jobCopy) writeNote(n note) {
	if fd, err := c.job.Notes.OpenFile(c.noteName(), unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, 0o644); err == nil {
		_ = inode.WriteAll(fd, []byte(strconv.FormatInt(n.fingerprint, 10)+" "+strconv.FormatInt(int64(n.saved), 10)))
		_ = unix.Close(fd)
	}
}

func isMissing(path string) bool {
	_, err := inode.StatPath(path)
	return errors.Is(err, fs.ErrNotExist)
}

func isEmpty(dir inode.Dir) bool {
	names, err := dir.Names()
	return err == nil && len(names) == 0
}

func isIncomplete(cached inode.Dir) bool {
	_, err := cached.Stat(incomplete)
	return err == nil
}
