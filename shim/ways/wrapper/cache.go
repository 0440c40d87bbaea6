package wrapper

import (
	"errors"
	"os"
	"syscall"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/bazel"
	"stepshim/shim/mechanisms/cache"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
)

const (
	// cacheNotes is the directory of [cache.Job.Notes] in a fresh HOME, with which it goes.
	cacheNotes = ".stepshim-cache"
	// unsaved is a file there that names the job's repository, until its caches are saved.
	unsaved = "unsaved"
)

// attachCache opens the entry of a repository's host jobs, and keeps it from being pruned.
func (w *wrapper) attachCache(repository string) (cache.Entry, error) {
	root, err := inode.OpenPath(w.config.Cache)
	if err != nil {
		return cache.Entry{}, err
	}
	defer root.Close()
	return cache.Attach(root, repository, account.Self())
}

// restoreHostCaches copies a repository's caches into the fresh HOME.
func (w *wrapper) restoreHostCaches(repository string) error {
	entry, err := w.attachCache(repository)
	if err != nil {
		return err
	}
	defer entry.Close()
	home, err := inode.OpenPath(w.layout.Home())
	if err != nil {
		return err
	}
	defer home.Close()
	_ = home.Create(".bazelrc", bazel.Settings(entry.Dir), 0o644, home.Owner) // the operator's stays
	notes, err := home.Ensure(cacheNotes, 0o700)
	if err != nil {
		return err
	}
	defer notes.Close()
	return errors.Join(entry.Restore(hostJob(home, notes)), notes.Replace(unsaved, []byte(repository), 0o600))
}

// saveHostCaches is for whoever is about to end a job. The first caller saves, and the others wait for it.
func (w *wrapper) saveHostCaches(log report.Log) {
	home, err := inode.OpenPath(w.layout.Home())
	if err != nil {
		return
	}
	defer home.Close()
	notes, err := home.Open(cacheNotes)
	if err != nil {
		return
	}
	defer notes.Close()
	_ = notes.Lock(syscall.LOCK_EX) // the job's record has shown that locks work here
	repository, err := notes.ReadFile(unsaved)
	if err != nil || w.config.Cache == "" || syscall.Unlinkat(notes.FD, unsaved) != nil {
		return
	}
	entry, err := w.attachCache(string(repository))
	if err == nil {
		defer entry.Close()
		err = entry.Save(hostJob(home, notes))
	}
	if err != nil {
		log.Warnf("save the cache of %s: %v", repository, err)
	}
}

// hostJob goes by the runner's environment, since a workflow's is not known outside its steps.
func hostJob(home, notes inode.Dir) cache.Job {
	home.Path = inode.Resolved(home.Path)
	j := cache.Job{Env: os.Environ(), UserName: os.Getenv("USER"), Notes: notes, Owns: home.Covers}
	j.Env.Set("HOME", home.Path)
	if listed, _ := account.Load(false).ByUID(account.Self().UID); j.UserName == "" {
		j.UserName = listed.Name
	}
	return j
}
