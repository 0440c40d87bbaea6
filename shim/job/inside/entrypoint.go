package inside

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/home"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/remove"
)

// isEnginesInit reports whether dockerd runs this program for --init, in place of its own.
// It then serves containers that are no job's.
func isEnginesInit() bool {
	return os.Getpid() == 1 && slices.Contains(container.EngineInits, os.Args[0])
}

// isEntrypoint reports whether the command is what the container was started for. A process
// that the engine has added later does not descend from PID 1.
func (c *call) isEntrypoint() bool {
	if !c.isWhole() || !container.Inside() {
		return false
	}
	return os.Getpid() == 1 || slices.ContainsFunc(process.Ancestors(), func(p process.Process) bool { return p.PID == 1 })
}

// moveWholeHome never leaves a home in two places that can both be written. If the old one
// cannot be made to lead to a copy, HOME stays there, which no other container sees.
func (c *call) moveWholeHome() error {
	if _, err := c.job.Dir.Stat("home"); err == nil && !c.job.IsNew() {
		return c.useRestartedHome()
	}
	old := filepath.Clean(c.givenHome())
	if !filepath.IsAbs(old) || old == "/" {
		return c.useOwnHome()
	}
	if err := home.Restore(old, c.isAJobsHome); err != nil { // A job whose record was lost may have moved it.
		return errors.Join(err, c.leaveHome())
	}
	if !c.canWriteAt(old) {
		return c.useOwnHome()
	}
	if !c.mayMove(old) {
		return c.leaveHome()
	}
	if err := c.redirect(old); err != nil {
		remove.Tree(*c.job.Dir, "home", &c.job.Outcome().Tally)
		return errors.Join(home.Restore(old, c.isAJobsHome), c.leaveHome())
	}
	return nil
}

// mayMove keeps a home in place that holds the working directory, which could not follow. Nor
// does it move one to a tmpfs, which is small and may run no programs.
func (c *call) mayMove(old string) bool {
	return old == filepath.Clean(c.Account.Home) && !inode.Within(c.Cwd, old) && container.Owns(c.job.Dir.File)
}

// redirect copies the home at old into the job's directory, and leaves a link in its place.
func (c *call) redirect(old string) error {
	move, err := home.PlanMove(old)
	if err != nil {
		return err
	}
	defer move.Close()
	dir, err := c.job.Dir.Ensure("home", 0o700)
	if err == nil {
		err = dir.Set(0o700, c.Account.Owner)
	}
	if err == nil {
		err = c.job.NoteMovedHome(old)
	}
	if err == nil {
		err = move.To(dir)
	}
	if err == nil {
		c.useHome(dir)
	}
	return err
}

// useRestartedHome finds the HOME that an earlier start of the container made for this job.
func (c *call) useRestartedHome() error {
	if c.job.MovedHome() == "" {
		return c.useOwnHome()
	}
	dir, err := c.job.Dir.Open("home")
	if err == nil {
		c.useHome(dir)
	}
	return err
}

// useHome changes no other variable, since paths into the old home lead to the new one.
func (c *call) useHome(dir inode.Dir) {
	c.home = &dir
	c.Env.Set("HOME", dir.Path)
}

// canWriteAt reports whether the command can write to the directory at path, or create it.
func (c *call) canWriteAt(path string) bool {
	dir, err := openNearest(path)
	if err != nil {
		return false
	}
	defer dir.Close()
	return c.canWrite(dir.File)
}
