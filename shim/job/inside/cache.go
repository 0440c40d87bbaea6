package inside

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/bazel"
	"stepshim/shim/mechanisms/cache"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/settings"
)

// attachCache gives the tools their caches. A job that cannot have it is only slower.
func (c *call) attachCache() {
	if c.Cache == "" {
		return
	}
	outerShimHasWarned := c.Outer != "" && c.Env.Get(settings.Variable("cache")) == c.Cache
	if err := c.useCache(); err != nil && !outerShimHasWarned {
		c.warnOnce("this job runs without its cache: %v", err)
	}
}

func (c *call) useCache() error {
	root, err := inode.OpenPath(c.Cache)
	if err != nil {
		return err
	}
	defer root.Close()
	entry, err := cache.Attach(root, c.Project, c.Account.Owner)
	if err != nil {
		return err
	}
	// Between steps the lock must stay, for the sake of a Bazel server.
	if c.job.Dir != nil && c.Outer == "" && !c.isWhole() {
		if err := c.holdLock(entry.Dir); err != nil {
			entry.Close()
			return err
		}
	}
	c.cache = &entry
	// A nested shim, such as the bazel of images/bazel, must find the same entry.
	c.Env.Set(settings.Variable("cache"), c.Cache)
	c.Env.Set(settings.Variable("cache-scope"), c.Project)
	return errors.Join(c.withCopies(entry.Restore), c.shareBazel(entry.Dir))
}

// saveCache follows each step, since none is known to be the last. One that was
// cancelled is about to be killed.
func (c *call) saveCache(cancelled bool) {
	c.repairBazel() // notes the size of a new install base
	if cancelled {
		return
	}
	if err := c.withCopies(c.cache.Save); err != nil {
		c.warnOnce("the next job will lack a cache: %v", err)
	}
}

// withCopies tells do where the job's copies of the caches belong. A job with no
// directory has none, and has been told so.
func (c *call) withCopies(do func(cache.Job) error) error {
	path := c.Outer
	if path == "" && c.job.Dir != nil {
		path = c.job.Dir.Path
	}
	notes, err := inode.OpenPath(path)
	if err != nil {
		return nil
	}
	defer notes.Close()
	listed, _ := account.Load(false).ByUID(c.Account.UID) // this job may have changed the entry
	return do(cache.Job{Env: c.Env, UserName: c.userName(), PasswdHome: listed.Home, Owns: c.goesWithJob, Notes: notes})
}

// goesWithJob reports whether dir is in the job's HOME, or in a container that serves no
// other job, and the command can write there. A HOME that is in use is another container's
// to fill, whose user could not write what this one made.
func (c *call) goesWithJob(dir inode.Dir) bool {
	inHome := c.home != nil && !c.homeInUse && dir.Mount == c.home.Mount && inode.Within(dir.Path, inode.Resolved(c.home.Path))
	return (inHome || c.Job == "" && container.Owns(dir.File)) && c.canWrite(dir.File)
}

// shareBazel needs a HOME that goes with the job: one of ours, or the container's own.
func (c *call) shareBazel(entry inode.Dir) (err error) {
	home := c.home
	if home == nil && c.Home == "" && (c.FromHost() || c.Outer == "" && c.isEntrypoint()) {
		if dir, err := inode.OpenPath(c.Env.Get("HOME")); err == nil && container.Owns(dir.File) {
			home = &dir
		}
	}
	if home == nil {
		return nil
	}
	for _, dir := range c.userCacheDirs() {
		top := *home
		if !inode.Within(dir, home.Path) {
			var isOwn bool
			if top, isOwn = openContainersOwn(dir, entry.Owner); !isOwn || c.Job != "" {
				continue
			}
		}
		for link, cached := range bazel.Links(c.userName()) {
			rel, _ := filepath.Rel(top.Path, filepath.Join(dir, link))
			err = errors.Join(err, bazel.Share(entry, top, rel, cached))
		}
	}
	listed, _ := c.Users.ByUID(c.Account.UID)
	if c.Job == "" && (c.Account.UID == 0 || listed.Home == home.Path) {
		bazel.EnableDiskCache(entry, listed.Home)
	}
	return err
}

// openContainersOwn opens or makes a directory, if that is part of the container.
func openContainersOwn(path string, owner inode.Owner) (inode.Dir, bool) {
	existing := path
	info, err := inode.StatPath(existing)
	for ; err != nil && existing != "/"; info, err = inode.StatPath(existing) {
		existing = filepath.Dir(existing)
	}
	if !container.Owns(inode.File{Info: info}) {
		return inode.Dir{}, false
	}
	dir, err := inode.EnsurePath(path, owner)
	return dir, err == nil && container.Owns(dir.File)
}

// userCacheDirs returns where one release of Bazel or another keeps its state.
func (c *call) userCacheDirs() []string {
	dirs := []string{filepath.Join(cmp.Or(c.Env.Get("HOME"), "/"), ".cache")}
	if chosen := c.Env.Get("XDG_CACHE_HOME"); filepath.IsAbs(chosen) {
		dirs = append(dirs, filepath.Clean(chosen))
	}
	return slices.Compact(dirs)
}

// repairBazel removes damaged install bases from the cache, and from a HOME
// that was there before the job.
func (c *call) repairBazel() {
	tally := &c.job.Outcome().Tally
	say := func(path, damage string) { c.Log.Printf(bazel.RepairedMessage, path, damage) }
	if c.cache != nil {
		if installs, err := bazel.Installs(c.cache.Dir); err == nil {
			bazel.Repair(installs, true, tally, say)
			installs.Close()
		}
	}
	if homeIsNew := c.home != nil && c.home != c.runnersHome; homeIsNew || !container.Inside() {
		return
	}
	for _, dir := range c.userCacheDirs() {
		caches, err := inode.OpenPath(dir)
		if err != nil {
			continue
		}
		if installs, err := caches.Open(bazel.OutputUserRoot(c.userName()) + "/" + bazel.InstallDir); err == nil {
			bazel.Repair(installs, false, tally, say)
			installs.Close()
		}
		caches.Close()
	}
}

// userName is what Bazel calls the command's user.
func (c *call) userName() string { return cmp.Or(c.Env.Get("USER"), c.Account.Name) }

// reclaimBazelsDirectories makes up for the last job's hand-back, after which Bazel would
// refuse an output root in the job's trees. The end of this job hands it back again.
func (c *call) reclaimBazelsDirectories() {
	if !c.job.IsNew() || c.Account.UID != 0 || c.Layout.Runner.Unfit != nil || !process.IsOnPath(c.Env, "bazel", "bazelisk") {
		return
	}
	for _, tree := range c.Layout.Directories {
		bazel.Reclaim(tree, c.Layout.Runner.UID, c.Account.Owner, func(top string) {
			if !c.Brings.InOuterJob {
				c.Brings.AddTree(top, job.Tree{Origin: job.Defined, To: c.Layout.Runner.Owner})
				_ = c.job.Add(c.Brings) // it matters only if this process is killed
			}
		})
	}
}
