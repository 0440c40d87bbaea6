package inside

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/acl"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/git"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/settings"
)

const defaultUmask = 0o022

// consumed are the settings that a nested shim must not apply a second time.
var consumed = []string{"output", "user", "private-env", "private-stdin", "lifeline"}

func (c *call) prepare() error {
	inherited := unix.Umask(defaultUmask) // the shim's own files must not depend on the command's
	defer func() { unix.Umask(c.umask(inherited)) }()

	c.openRunnersHome()
	err := c.begin()
	if err == nil {
		err = c.prepareJob()
	}
	_ = c.job.Step(c.Brings) // if that fails, only a later `finish` knows less
	if c.restoreAccess = func() {}; err == nil {
		c.restoreAccess = c.openWorkspace()
	}
	c.unlockRunnersHome()
	c.job.Outcome().Tell(c.Log.Printf)
	for _, why := range c.Ignored {
		if c.Outer == "" {
			c.warnOnce("ignored a variable: %v", why)
		}
	}
	if err != nil || len(c.Command) == 0 {
		return err
	}
	if !c.explainsOnlyFailure() {
		c.checkWorkspace()
	}
	c.attachCache()
	c.repairBazel()
	return c.storeSecrets()
}

func (c *call) umask(inherited int) int {
	switch {
	case c.Umask != nil:
		return *c.Umask
	case c.Outer != "":
		return inherited
	}
	return defaultUmask
}

// prepareJob does the part that must not be done by two steps at once.
func (c *call) prepareJob() error {
	if c.User != "" {
		c.Env.Set("USER", c.Account.Name)
		c.Env.Unset("LOGNAME")
	}
	if !c.Account.Listed { // Bazel needs a name. For any other user it would go stale at the next gosu.
		c.Env.Default("USER", c.Account.Name)
	}
	for _, name := range consumed {
		c.Env.Unset(settings.Variable(name))
	}
	if c.Outer != "" {
		c.adoptHome()
		return nil
	}
	if c.job.Dir != nil {
		c.job.Mark(&c.Env)
		c.job.Track(os.Getpid(), parts[c.Mode])
	}
	if err := c.prepareHome(); err != nil && c.Job != "" {
		return err
	} else if err != nil {
		c.warnOnce("HOME is not the job's own: %v", err)
	}
	c.trustWorkspace()
	c.reclaimBazelsDirectories()
	return c.prepareScratch()
}

var parts = map[settings.Mode]job.Part{
	settings.Whole: job.WholeShim, settings.Idle: job.IdleShim, settings.Exec: job.StepShim, settings.Begin: job.StepShim,
}

// trustWorkspace lets git work in a workspace that is the runner's, or will be. Git ignores
// the variable in a local clone and before 2.38, so a file says the same if /etc is
// the container's own.
func (c *call) trustWorkspace() {
	l := &c.Layout
	if l.Workspace == "" || l.Runner.UID == c.Account.UID && l.RestartID == "" && l.Role == "" {
		return
	}
	git.TrustInEnv(&c.Env)
	if !c.job.IsNew() {
		return
	}
	if etc, ok := container.Etc(); ok {
		_ = git.TrustInFile(etc, "gitconfig", account.Self()) // git names the cure itself
		etc.Close()
	}
}

// prepareScratch gives a job that shares its container its own temporary and
// runtime directories.
func (c *call) prepareScratch() error {
	if c.Job == "" {
		return nil
	}
	for _, scratch := range [][2]string{{"TMPDIR", "tmp"}, {"XDG_RUNTIME_DIR", "run"}} {
		dir, err := c.job.Dir.Ensure(scratch[1], 0o700)
		if err != nil {
			return err
		}
		defer dir.Close()
		if dir.Owner.UID == account.Self().UID && dir.Owner.UID != c.Account.UID {
			if err := dir.Chown(c.Account.Owner); err != nil {
				return fmt.Errorf("chown %s: %w; stepshim needs CAP_CHOWN", dir.Path, err)
			}
		}
		c.Env.Set(scratch[0], dir.Path)
	}
	return nil
}

// checkWorkspace says what will go wrong with the runner's files, before the
// command fails on them in some way of its own.
func (c *call) checkWorkspace() {
	l := &c.Layout
	if errors.Is(l.Runner.Unfit, container.ErrUnmapped) && !c.Brings.InOuterJob {
		c.warnOnce("%s cannot be handed back: %v, and shows as %s. Cure: use `stepshimctl install`, which works from the host, or run the container with --userns=host.",
			l.Workspace, l.Runner.Unfit, l.Runner.Owner)
		return
	}
	if c.Account.UID == 0 || l.Workspace == "" || c.Outer != "" && c.User == "" {
		return
	}
	workspace, err := inode.Pin(unix.AT_FDCWD, l.Workspace)
	if err != nil {
		return
	}
	defer workspace.Close()
	if !c.canWrite(workspace) && !errors.Is(unix.Access(l.Workspace, unix.W_OK), unix.EROFS) {
		c.warnOnce("the command runs as UID %d and cannot write %s, which belongs to UID %d. Cure: run the container as root, or as --user %s; or give stepshim `--user owner`.",
			c.Account.UID, l.Workspace, workspace.Owner.UID, workspace.Owner)
	}
}

// canWrite reports whether the command can create files in dir.
func (c *call) canWrite(dir inode.File) bool {
	if c.Account.UID == account.Self().UID {
		return unix.Access(dir.ProcPath(), unix.W_OK|unix.X_OK) == nil
	}
	bits := dir.Perm()
	if dir.Owner.UID == c.Account.UID {
		bits >>= 6
	} else if slices.Contains(c.Account.Groups, dir.Owner.GID) {
		bits >>= 3
	}
	return bits&0o3 == 0o3 || slices.Contains(acl.Writers(dir), c.Account.UID)
}

// explainsOnlyFailure holds for a runner that is root. It lends its workspace to no user, and
// most of the actions that cannot write there do not want to.
func (c *call) explainsOnlyFailure() bool {
	return c.FromHost() && errors.Is(c.Layout.Runner.Unfit, container.ErrHostRoot)
}
