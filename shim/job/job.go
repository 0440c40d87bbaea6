package job

import (
	"errors"
	"io/fs"
	"iter"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/remove"
)

const recordFile = "record"

// Job is a handle on one job. Other processes can have one too.
type Job struct {
	// Dir is the job's own directory, or nil if it has none.
	Dir *inode.Dir

	r     record
	store *Store
	name  string
	file  inode.File // the record
	// gone says that the record is known to have been removed.
	gone bool
}

// Name returns the name of the job's directory.
func (j *Job) Name() string { return j.name }

// Facts returns all that the ways in have brought to the job so far. Its maps must not be changed.
func (j *Job) Facts() Facts { return j.r.Facts }

// Began returns when the job began.
func (j *Job) Began() inode.Time { return j.r.Began }

// IsNew reports whether no caller of [Store.Begin] has got as far as [Job.Step].
func (j *Job) IsNew() bool { return !j.r.Prepared }

// Outcome returns where what is done for the job is gathered.
func (j *Job) Outcome() *Outcome { return j.store.Outcome }

// Close releases the job's descriptors, and with them its locks. The job goes on.
func (j *Job) Close() {
	if j.Dir != nil {
		j.file.Close()
		j.Dir.Close()
		j.Dir = nil
	}
}

// note adds to the record. Even if it fails, this process knows what was added.
func (j *Job) note(news record) error {
	line := formatLine(news)
	if j.r.merge(line); j.Dir == nil {
		return nil
	}
	if j.store.copies != nil {
		j.store.copies.addToRecord(j.name, news)
	}
	return inode.PathError("write", j.Dir.Join(recordFile), inode.WriteAll(j.file.FD, line))
}

// reload reads what others have added to the record.
func (j *Job) reload() {
	if j.Dir == nil {
		return
	}
	_, _ = unix.Seek(j.file.FD, 0, unix.SEEK_SET)
	text, _ := inode.ReadAll(j.file.FD) // a line that cannot be read is as one that was never written
	j.r.merge(text)
	// Root also ends the jobs of a container's other users, whose records could name any path.
	if !j.isOurs() {
		j.r = record{Began: j.r.Began, Boot: j.r.Boot, Ticks: j.r.Ticks, Namespace: j.r.Namespace, Secrets: j.r.Secrets}
	}
}

func (j *Job) isOurs() bool { return j.Dir == nil || j.store.Owner.UID == account.Self().UID }

// lock keeps other processes from beginning or ending the job. It fails with
// fs.ErrNotExist if the job was ended meanwhile.
func (j *Job) lock(how int) error {
	if j.Dir == nil {
		return nil
	}
	if err := j.file.Lock(how); err != nil {
		return inode.PathError("lock", j.Dir.Path, err)
	}
	if j.checkGone() {
		j.unlock()
		return fs.ErrNotExist
	}
	j.reload()
	return nil
}

func (j *Job) checkGone() bool {
	if j.Dir != nil {
		named, _ := j.store.Stat(j.name)
		j.gone = named.ID != j.Dir.ID
	}
	return j.gone
}

func (j *Job) unlock() {
	if j.Dir != nil {
		_ = j.file.Lock(unix.LOCK_UN) // closing would do the same
	}
}

// removeDirectory renames the job's directory first, which frees its name at once.
func (j *Job) removeDirectory() {
	if j.gone = true; j.Dir == nil {
		return
	}
	if j.store.copies != nil {
		j.store.copies.remove(j.name)
	}
	_ = j.Dir.Lock(unix.LOCK_SH) // keeps removeTrash from doing the same work
	trash := remove.SetAside(j.store.Dir, j.name)
	if trash != j.name {
		j.unlock()
	}
	remove.Tree(j.store.Dir, trash, &j.Outcome().Tally)
}

// others yields the other jobs that are at work in the same directories.
func (j *Job) others() iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for other := range j.store.jobs() {
			if other.name != j.name && j.r.isNear(&other.r) && !yield(other) {
				return
			}
		}
	}
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// WasAskedToEnd tells a job whose End has been asked for from one that a reboot has ended.
func (j *Job) WasAskedToEnd() bool { return j.r.EndAsked }
