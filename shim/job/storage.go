package job

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/bazel"
	"stepshim/shim/cache"
	"stepshim/shim/container"
	"stepshim/shim/inode"
	"stepshim/shim/jobdir"
	"stepshim/shim/private"
	"stepshim/shim/remove"
	"stepshim/shim/settings"
)

// attachCache points the tools at the cache. A job that cannot have it is only slower.
func (j *job) attachCache() {
	if j.Cache == "" {
		return
	}
	if err := j.useCache(); err != nil && (!j.nested || j.env.Get(settings.Variable("cache")) != j.Cache) {
		j.warnOnce("this job runs without its cache: %v", err)
	}
}

func (j *job) useCache() error {
	root, err := inode.OpenPath(j.Cache)
	if err != nil {
		return err
	}
	defer root.Close()
	project := j.CacheScope
	if project == "" {
		project = j.layout.Project(j.cwd)
	}
	entry, err := cache.Attach(root, project, j.user.Owner)
	if err != nil {
		return err
	}
	// Between steps the lock must stay, for the sake of a Bazel server.
	if j.dir != nil && !j.spec().Whole {
		if err := j.dir.Keep(entry.Path, entry.FD); err != nil {
			entry.Close()
			return err
		}
	}
	j.cache = &entry
	entry.Export(&j.env)
	// A nested shim, such as the bazel of images/bazel, must find the same entry.
	j.env.Set(settings.Variable("cache"), j.Cache)
	j.env.Set(settings.Variable("cache-scope"), project)
	if j.home == nil {
		return nil
	}
	if entry, _ := j.users.ByUID(j.user.UID); j.Job == "" && (j.user.UID == 0 || entry.Home == j.home.Path) {
		bazel.EnableDiskCache()
	}
	return bazel.Share(entry.Dir, *j.home, j.env.Get("USER"))
}

// repairBazel removes damaged install bases from the cache, and from a HOME
// that was there before the job.
func (j *job) repairBazel() {
	say := func(path, damage string) { j.log.Printf(bazel.RepairedMessage, path, damage) }
	if j.cache != nil {
		if installs, err := bazel.Installs(j.cache.Dir); err == nil {
			bazel.Repair(installs, true, &j.tally, say)
			installs.Close()
		}
	}
	if j.home != nil && j.home != j.layout.Home || !container.Inside() {
		return
	}
	home, err := inode.OpenPath(cmp.Or(j.env.Get("HOME"), "/"))
	if err != nil {
		return
	}
	defer home.Close()
	if installs, err := home.Open(bazel.OutputUserRoot(j.env.Get("USER")) + "/" + bazel.InstallDir); err == nil {
		bazel.Repair(installs, false, &j.tally, say)
		installs.Close()
	}
}

const sharedMemory = "/dev/shm"

// storeSecrets keeps private inputs in memory if the container has some of its
// own, and else in the job's directory.
func (j *job) storeSecrets() error {
	if len(j.secrets) == 0 {
		return nil
	}
	defer j.secrets.Forget()
	if j.storeInMemory() == nil {
		return nil
	}
	if slices.ContainsFunc(j.layout.Trees, func(t inode.Dir) bool { return t.Mount == j.dir.Mount && inode.Within(j.dir.Path, t.Path) }) {
		return errors.New("store private inputs: the container has no /dev/shm to use, and --home lies in the workspace")
	}
	if err := j.secrets.Store(j.dir.Dir, private.RandomName(), j.user.Owner, &j.env); err != nil {
		return fmt.Errorf("store private inputs: %w", err)
	}
	return nil
}

func (j *job) storeInMemory() error {
	memory, err := inode.OpenPath(sharedMemory)
	if err != nil {
		return err
	}
	defer memory.Close()
	if !container.Private(memory) || container.FilesystemOf(memory.File) != unix.TMPFS_MAGIC {
		return errors.ErrUnsupported
	}
	name := "stepshim-" + private.RandomName()
	if err := j.dir.State.Add(keyMemory, memory.Join(name)); err != nil {
		return err
	}
	if err = j.secrets.Store(memory, name, j.user.Owner, &j.env); err != nil {
		remove.Tree(memory, name, &j.tally)
	}
	return err
}

// undo takes back what a job changed outside its directory.
func (j *job) undo(state *jobdir.Record) {
	restorePasswd(state)
	j.removeMemory(state, nil)
}

// removeMemory deletes a job's private files. If owner is set, the record is
// not trusted, and only that user's directories go.
func (j *job) removeMemory(state *jobdir.Record, owner *inode.Owner) {
	for _, line := range state.All(keyMemory, 1) {
		memory, err := inode.OpenPath(sharedMemory)
		if err != nil {
			return
		}
		name := filepath.Base(line[0])
		if info, err := memory.Stat(name); err == nil && strings.HasPrefix(name, "stepshim-") && (owner == nil || info.Owner.UID == owner.UID) {
			remove.Tree(memory, name, &j.tally)
		}
		memory.Close()
	}
}
