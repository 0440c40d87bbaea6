package job

import (
	"os"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// watcherPurpose is that of the helper that follows the engine's events for the job, and
// ends the job when its leader has exited.
const watcherPurpose = "watcher"

// WakeSignal tells a watcher to look at its job again.
const WakeSignal = unix.SIGUSR1

// inUse is announced on a job's base for as long as its watcher waits.
const inUse inode.Use = 0

// StartHelper makes sure that a process of this program, started with args, serves
// the job for purpose. It holds fd, and so any lock on that, as its standard input.
func (j *Job) StartHelper(purpose string, fd int, args ...string) error {
	return j.startHelper(process.Detach, purpose, fd, args)
}

// A Starter starts this program as [process.Detach] does.
type Starter func(held int, args ...string) (pid int, err error)

func (j *Job) startHelper(start Starter, purpose string, fd int, args []string) error {
	if j.HasHelper(purpose) {
		return nil
	}
	pid, err := start(fd, args...)
	if err != nil {
		return err
	}
	return j.note(record{Helpers: map[string]process.Mark{purpose: process.MarkOf(pid)}})
}

// HasHelper reports whether a process serves the job for purpose.
func (j *Job) HasHelper(purpose string) bool { return j.r.Helpers[purpose].Runs() }

// IsHelper reports whether [Job.StartHelper] started p.
func (j *Job) IsHelper(p process.Process) bool {
	for _, mark := range j.r.Helpers {
		if mark.Is(p) {
			return true
		}
	}
	return false
}

// StartWatcher makes sure that the job has a watcher, which args make this program be.
func (j *Job) StartWatcher(start Starter, args ...string) error {
	base, err := inode.OpenPath(j.r.Base)
	if err != nil {
		return err
	}
	defer base.Close()
	_ = base.Announce(inUse) // without locks, others go by the runner's processes alone
	return j.startHelper(start, watcherPurpose, base.FD, args)
}

// IsWatched reports whether the job has a watcher.
func (j *Job) IsWatched() bool { return j.HasHelper(watcherPurpose) }

// IsOpenIn reports whether a watched job is open whose base is dir, in whichever store.
func IsOpenIn(dir string) bool { return inode.IsAnnounced(dir, inUse) }

func (j *Job) wakeWatcher() {
	if watcher := j.r.Helpers[watcherPurpose]; watcher.PID != os.Getpid() && watcher.Runs() {
		_ = unix.Kill(watcher.PID, WakeSignal) // it also looks now and then
	}
}

// Refresh reads what other processes have learnt of the job, and whether they have ended it.
func (j *Job) Refresh() {
	j.checkGone()
	j.reload()
}

// NoteFollowed records that the watcher has subscribed to the engine's events.
func (j *Job) NoteFollowed() { _ = j.noteIfNews(record{Followed: !j.r.Followed}) } // this process knows

// NoteStart records that the engine has started a container, whoever asked for it.
func (j *Job) NoteStart() { _ = j.noteIfNews(record{SawStart: !j.r.SawStart}) } // this process knows

// NoteAttach records that a client has attached to a container.
func (j *Job) NoteAttach(id string, at inode.Time) {
	if j.r.Attached[id] < at && (j.r.Over == 0 || at <= j.r.Over) {
		_ = j.note(record{Attached: map[string]inode.Time{id: at}}) // this process knows
	}
}

// IsCleaningUp reports whether some job's watcher has yet to finish.
func (s *Store) IsCleaningUp() bool {
	for j := range s.jobs() {
		if j.IsWatched() {
			return true
		}
	}
	return false
}
