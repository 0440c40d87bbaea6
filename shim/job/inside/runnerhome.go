package inside

import (
	"errors"

	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/home"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/settings"
)

// What a Docker action announces on HOME.
const (
	running inode.Use = iota
	ableToHandBack
)

// openRunnersHome finds the HOME that the runner mounts into all containers of a job,
// and learns whether it is this one's to give back.
//
// Docker actions can run side by side. Each announces itself on HOME, so that the
// first takes it, and the last that is root gives it back.
// A lock keeps these moments apart.
func (c *call) openRunnersHome() {
	if c.Layout.Role == "" || c.Home != "" {
		return
	}
	dir, err := inode.OpenPath(c.Layout.Home)
	if err != nil || !container.Mounted(dir.File) || c.Job != "" || c.Outer != "" {
		c.Brings.Exclude(c.Layout.Home)
		return
	}
	c.runnersHome = &dir
	if c.Layout.Role == job.Action {
		_ = dir.Lock(unix.LOCK_EX) // without locks, each action acts as if it were alone
		_ = dir.Refresh()
		othersRun := dir.Announced(running)
		takenByJobContainer := !othersRun && dir.Owner.UID != c.Layout.Runner.UID && c.EndedBy != settings.ByHostLater
		if c.homeInUse = othersRun; c.Brings.InOuterJob || takenByJobContainer {
			c.homeInUse = true
			c.Brings.Exclude(c.Layout.Home)
			return
		}
		if _ = dir.Announce(running); account.Self().UID == 0 {
			_ = dir.Announce(ableToHandBack)
		}
		c.Brings.HostStepsFollow = true
	}
	c.Brings.Home = c.Layout.Home
}

// otherActionsRun keeps the lock, so that no action starts during the hand-back.
func (c *call) otherActionsRun() bool {
	if !c.Brings.HostStepsFollow {
		return false
	}
	_ = c.runnersHome.Lock(unix.LOCK_EX)
	return c.runnersHome.Announced(ableToHandBack)
}

func (c *call) unlockRunnersHome() {
	if c.runnersHome != nil && c.Layout.Role == job.Action {
		_ = c.runnersHome.Lock(unix.LOCK_UN)
	}
}

// useRunnersHome sets c.home, unless the command's user cannot write there.
func (c *call) useRunnersHome() (err error) {
	dir, self := c.runnersHome, account.Self().UID
	isNew := c.job.IsNew() || c.mustTakeOver(*dir)
	mayChange := (self == 0 || self == dir.Owner.UID) && !errors.Is(c.Layout.Runner.Unfit, container.ErrUnmapped)
	if isNew && mayChange {
		err = c.job.ProvideHome(dir, c.Account.Owner, c.homeInUse)
	}
	if isUsersAlready := dir.Owner.UID == c.Account.UID; errors.Is(err, unix.EPERM) && isUsersAlready {
		err = nil // its first step can close it to others
	} else if errors.Is(err, unix.EPERM) {
		c.warnOnce("%s stays the runner's: %v. Cure: give the container CAP_CHOWN and CAP_FOWNER.", c.Layout.Home, err)
		err = nil
	}
	if !c.canWrite(dir.File) {
		return err
	}
	if c.home = dir; !c.SeedHome {
		return err
	}
	return errors.Join(err, c.bringImageHome(home.Seed{Runner: &c.Layout.Runner.Owner, Skip: home.Caches}, isNew))
}
