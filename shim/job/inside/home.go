package inside

import (
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/home"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/private"
	"stepshim/shim/settings"
)

// prepareHome chooses the job's HOME, and makes it the user's.
func (c *call) prepareHome() error {
	chosenByUser := c.Home != "" || c.Job != ""
	switch {
	case c.Home == settings.KeepHome:
		return c.listUser(c.Env.Get("HOME"))
	case c.runnersHome != nil && c.hasRunnersHome():
		err := c.useRunnersHome()
		if c.home != nil || c.FromHost() {
			return errors.Join(err, c.listUser(c.Layout.Home))
		}
	case chosenByUser:
	case c.FromHost(), c.stepChoseHome(), c.homeIsMounted(), isEnginesInit():
		return c.leaveHome()
	}
	if c.job.Dir == nil {
		return c.leaveHome()
	}
	if !chosenByUser && c.job.Name() == containersJob && c.isEntrypoint() {
		return c.moveWholeHome()
	}
	return c.useOwnHome()
}

// hasRunnersHome reports whether HOME is still the one that the runner has set.
func (c *call) hasRunnersHome() bool { return c.Env.Get("HOME") == c.Layout.Home }

// stepChoseHome reports whether a workflow has set HOME, against the runner's choice.
func (c *call) stepChoseHome() bool {
	return c.Layout.Role == job.JobContainer && !c.hasRunnersHome()
}

// leaveHome changes HOME only as a change of user does.
func (c *call) leaveHome() error {
	if c.User != "" && c.Account.Listed {
		c.Env.Set("HOME", c.Account.Home)
	}
	return c.listUser(c.Env.Get("HOME"))
}

// useOwnHome moves HOME into the job's directory. What the image has at home stays usable.
func (c *call) useOwnHome() error {
	_, missing := c.job.Dir.Stat("home")
	dir, err := c.job.Dir.Ensure("home", 0o700)
	if err != nil {
		return errors.Join(err, c.leaveHome())
	}
	c.home = &dir
	c.warnOfSmallHome()
	isNew := missing != nil || c.job.IsNew() || c.mustTakeOver(dir)
	if c.mustTakeOver(dir) {
		c.job.TakeOver(c.home, c.Account.Owner)
	}
	if err := c.bringImageHome(home.Seed{}, isNew); !isNew || err != nil {
		return err
	}
	return c.pointPasswd()
}

func (c *call) warnOfSmallHome() {
	if c.homes() == "" && container.Inside() && inode.Within(c.home.Path, private.Memory) {
		c.warnOnce("HOME is in %s, which holds 64 MB by default, since the container can write nowhere else. Cure: add --tmpfs /var/tmp:exec, or name a directory with --home.", private.Memory)
	}
}

// bringImageHome points the environment at c.home, and fills that if it is new.
func (c *call) bringImageHome(seed home.Seed, isNew bool) (err error) {
	old := c.oldHomes()
	if home.Point(&c.Env, c.home.Path, old); !isNew {
		return nil
	}
	seed.User, seed.WorkingDir = c.Account.Owner, c.Cwd
	for _, path := range old {
		err = errors.Join(err, seed.Fill(*c.home, path))
	}
	return err
}

// oldHomes returns where the command's tools would have looked without the shim.
func (c *call) oldHomes() (homes []string) {
	// An earlier step may have changed the entry, and Docker's HOME with it.
	candidates := []string{c.Env.Get("HOME"), c.Account.Home, c.job.PasswdHome(c.Account.UID)}
	if c.Account.UID != account.Self().UID {
		candidates = candidates[1:]
	}
	for _, path := range candidates {
		path = filepath.Clean(path)
		if filepath.IsAbs(path) && path != "/" && path != c.Layout.Home && !c.isAJobsHome(path) && !slices.Contains(homes, path) {
			homes = append(homes, path)
		}
	}
	return homes
}

func (c *call) isAJobsHome(path string) bool {
	return c.job.Dir != nil && inode.Within(path, filepath.Dir(c.job.Dir.Path))
}

// homeIsMounted reports whether the user has given the container a HOME, which
// then is meant to be written to and to last.
func (c *call) homeIsMounted() bool {
	path := c.givenHome()
	dir, err := openNearest(path)
	if err != nil {
		return false
	}
	defer dir.Close()
	return container.Inside() && container.Mounted(dir.File) && !c.isAJobsHome(path)
}

// givenHome returns the HOME that the command would have without the shim.
func (c *call) givenHome() string {
	if c.Account.UID != account.Self().UID {
		return c.Account.Home
	}
	return c.Env.Get("HOME")
}

// openNearest opens path, or else the directory in which the command could create it.
func openNearest(path string) (inode.Dir, error) {
	dir, err := inode.OpenPath(path)
	for errors.Is(err, unix.ENOENT) && filepath.IsAbs(path) {
		path = filepath.Dir(path)
		dir, err = inode.OpenPath(path)
	}
	return dir, err
}

// mustTakeOver reports whether the command could not use dir as it is.
func (c *call) mustTakeOver(dir inode.Dir) bool {
	return account.Self().UID == 0 && c.Account.UID != 0 && dir.Owner.UID != c.Account.UID
}

// adoptHome finds the HOME that an outer shim has made.
func (c *call) adoptHome() {
	path := c.Env.Get("HOME")
	if path == "" || path != c.Layout.Home && path != c.Outer+"/home" {
		return
	}
	dir, err := inode.OpenPath(path)
	if err != nil {
		return
	}
	if c.home = &dir; path == c.Layout.Home {
		c.runnersHome = c.home
	}
	if c.mustTakeOver(dir) && c.home == c.runnersHome {
		err = c.job.ProvideHome(c.home, c.Account.Owner, false)
	} else if c.mustTakeOver(dir) {
		c.job.TakeOver(c.home, c.Account.Owner)
	}
	if err = errors.Join(err, c.listUser(path)); err != nil {
		c.warnOnce("%v", err)
	}
}
