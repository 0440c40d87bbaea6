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
	case c.FromHost(), c.stepChoseHome(), c.homeIsMounted():
		return c.leaveHome()
	}
	if c.job.Dir == nil {
		return c.leaveHome()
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
	isNew := missing != nil || c.job.IsNew() || c.mustTakeOver(dir)
	if c.mustTakeOver(dir) {
		c.job.TakeOver(c.home, c.Account.Owner)
	}
	if err := c.bringImageHome(home.Seed{}, isNew); !isNew || err != nil {
		return err
	}
	return c.pointPasswd()
}

// bringImageHome points the environment at c.home, and fills that if it is new.
func (c *call) bringImageHome(seed home.Seed, isNew bool) (err error) {
	old := c.oldHomes()
	if home.Move(&c.Env, c.home.Path, old); !isNew {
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
	path := c.Env.Get("HOME")
	if c.Account.UID != account.Self().UID {
		path = c.Account.Home
	}
	dir, err := inode.OpenPath(path)
	for parent := path; errors.Is(err, unix.ENOENT) && filepath.IsAbs(parent); { // the command may create it
		parent = filepath.Dir(parent)
		dir, err = inode.OpenPath(parent)
	}
	if err != nil {
		return false
	}
	defer dir.Close()
	return container.Inside() && container.Mounted(dir.File) && !c.isAJobsHome(path)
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
