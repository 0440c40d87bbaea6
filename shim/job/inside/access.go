package inside

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/settings"
)

// isThirdUser reports whether stepshimctl runs one of the CI system's containers here, as
// neither root nor the runner. Such a user can write nothing of the runner's.
func (c *call) isThirdUser() bool {
	runner := c.Layout.Runner
	isThird := runner.Unfit == nil && c.Account.UID != 0 && c.Account.UID != runner.UID
	return isThird && c.FromHost() && c.Outer == "" && c.Layout.Role != ""
}

// openWorkspace lets such a user work as the runner could. It returns what to call
// once the command has exited.
func (c *call) openWorkspace() (restore func()) {
	restore = func() {}
	if !c.isThirdUser() {
		return restore
	}
	c.takeCommandFiles()
	besideAnotherAction := c.Brings.HostStepsFollow && c.homeInUse
	switch {
	case account.Self().UID != 0, besideAnotherAction:
	case c.Mode == settings.Begin, c.Brings.HostStepsFollow: // The hand-back undoes it.
		c.job.Lend(c.loan(), c.Layout.Runner.UID, c.Account.Owner)
	case c.Layout.Role == job.Action && c.runnersHome != nil && c.runnersHome.Owner.UID != c.Account.UID:
		restore = c.job.Lend(c.loan(), c.runnersHome.Owner.UID, c.Account.Owner)
	}
	return restore
}

// loan leaves out the trees if the user can write the workspace already.
func (c *call) loan() job.Loan {
	workspace, _, err := inode.PinPath(c.Layout.Workspace)
	if err != nil {
		return c.Layout.Loan
	}
	defer workspace.Close()
	if workspace.Owner.UID != c.Account.UID && c.canWrite(workspace.File) {
		return job.Loan{Shared: c.Layout.Loan.Shared}
	}
	return c.Layout.Loan
}

// takeCommandFiles gives the user the files that the runner has just made for this
// step. Without root that takes a new file of the same name, which will do, since the
// runner opens them only afterwards.
func (c *call) takeCommandFiles() {
	for _, path := range c.Layout.CommandFiles {
		if dir, _, err := inode.PinPath(filepath.Dir(path)); err == nil {
			c.takeFile(dir, filepath.Base(path))
			dir.Close()
		}
	}
}

func (c *call) takeFile(dir inode.Dir, name string) {
	info, err := dir.Stat(name)
	if err != nil || info.Owner.UID != c.Layout.Runner.UID || info.Type() != unix.S_IFREG {
		return
	}
	// If this fails, the step meets the error that it would have met without stepshim.
	if content, err := dir.ReadFile(name); err == nil && dir.Create(name+".new", content, info.Perm(), c.Account.Owner) == nil {
		_ = unix.Renameat(dir.FD, name+".new", dir.FD, name)
	}
}
