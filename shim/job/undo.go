package job

import (
	"os"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/home"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/private"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/remove"
)

// removeSecrets deletes the private inputs of the steps that are over, or of all
// steps if isOver is nil.
func (j *Job) removeSecrets(isOver func(step process.Mark) bool) {
	for name, step := range j.r.Secrets {
		removed := step == process.Mark{}
		if removed || isOver != nil && !isOver(step) || !private.IsName(name) {
			continue
		}
		if j.Dir != nil {
			remove.Tree(*j.Dir, name, &j.Outcome().Tally)
		}
		if memory, err := inode.OpenPath(private.Memory); err == nil {
			if info, _ := memory.Stat(name); j.isOurs() || info.Owner.UID == j.store.Owner.UID {
				remove.Tree(memory, name, &j.Outcome().Tally)
			}
			memory.Close()
		}
		_ = j.note(record{Secrets: map[string]process.Mark{name: {}}}) // else it is removed again
	}
}

// restoreHomes gives the image's home back, and passwd entries the homes that they had before the job.
func (j *Job) restoreHomes() {
	if path := j.r.MovedHome; path != "" {
		j.Outcome().AddPath("restore", path, home.Restore(path, func(target string) bool { return inode.Within(target, j.store.Path) }))
	}
	for uid, path := range j.r.PasswdHomes {
		user := account.Database{}.Lookup(inode.Owner{UID: uid, GID: uid})
		_ = account.SetHome(user, path) // the next job of this container sets it again
	}
}

// NoteSecrets records that this process is about to write private inputs to the
// directory name, so that they are removed however it ends.
func (j *Job) NoteSecrets(name string) error {
	return j.note(record{Secrets: map[string]process.Mark{name: process.MarkOf(os.Getpid())}})
}

// NotePasswdHome records the home that a passwd entry is to get back, unless one is known.
func (j *Job) NotePasswdHome(uid uint32, home string) error {
	if j.PasswdHome(uid) != "" {
		return nil
	}
	return j.note(record{PasswdHomes: map[uint32]string{uid: home}})
}

// PasswdHome returns what [Job.NotePasswdHome] has recorded, or "".
func (j *Job) PasswdHome(uid uint32) string { return j.r.PasswdHomes[uid] }

// NoteMovedHome records that the home at path is about to be replaced by a link.
func (j *Job) NoteMovedHome(path string) error { return j.note(record{MovedHome: path}) }

// MovedHome returns what [Job.NoteMovedHome] has recorded, or "".
func (j *Job) MovedHome() string { return j.r.MovedHome }
