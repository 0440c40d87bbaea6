// Package inside runs a command as a job, or as a step of one, where the command
// itself runs: usually inside a container.
//
//  1. It begins or joins the job, makes HOME and sets the umask. What fails here is
//     a warning, unless going on would expose a secret or mix two jobs.
//  2. It runs the command.
//  3. It does what is due on the command's exit, which may be the job's End.
//  4. It reports, once, what could not be done.
//
// A shim nested in another leaves to the outer one whatever that has done or will do.
//
// The exit status is the command's. With --strict, an incomplete clean-up turns
// a 0 into 125; it never replaces another status.
package inside

import (
	"fmt"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/cache"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/private"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/settings"
)

// Facts is what is known before anything is changed.
type Facts struct {
	*settings.Settings
	Env process.Env
	Cwd string
	Log report.Log

	Layout Layout
	// Brings is what this call adds to the job's record: its trees and its runner.
	Brings job.Facts
	// Outer is the directory of the job whose shim this one is nested in, or "".
	Outer string

	Users   account.Database
	Account account.User
	Secrets private.Values
	// Client is the lifeline to the docker client on the host, if there is one.
	Client process.Lifeline
	// Project names what is being built, if there is a cache.
	Project string
	// Blind, if set, says why no file can be examined here.
	Blind error
}

// A call is one run of the shim.
type call struct {
	Facts
	signals *process.Signals
	job     *job.Job

	// These may be nil. runnersHome is set where home is the one that the runner mounts.
	home, runnersHome *inode.Dir
	cache             *cache.Entry
	// homeInUse says that another container of the job has runnersHome.
	homeInUse bool
	// restoreAccess undoes what openWorkspace has done for this command alone.
	restoreAccess func()
}

// Run carries out one call of the shim, and returns its exit status.
func Run(facts Facts) int {
	c := &call{Facts: facts}
	var err error
	if c.signals, err = process.CatchSignals(); err != nil {
		c.Log.Printf("%v", err)
		return process.StatusFailed
	}
	if c.Mode == settings.Finish {
		return c.finish()
	}
	status, exit, leftovers := process.StatusFailed, job.Exit{}, process.Set(nil)
	if err := c.prepare(); err != nil {
		c.Log.Printf("%v", err)
	} else if c.Mode == settings.Begin {
		return c.report(0)
	} else {
		c.nameUnclaimed()
		c.nameMountPoints()
		if status, exit.Cancelled, leftovers = c.run(); status != 0 && c.explainsOnlyFailure() {
			c.checkWorkspace()
		}
	}
	c.exited(exit, leftovers)
	return c.report(status)
}

// nameMountPoints tells of what no hand-back can reach, since a mount covers it.
func (c *call) nameMountPoints() {
	if c.Layout.Runner.Unfit != nil || c.Layout.Role != "" || c.Brings.InOuterJob || c.Layout.Workspace == "" {
		return
	}
	if points := container.NewMountPointsIn(c.Layout.Workspace); len(points) > 0 && c.isEntrypoint() {
		c.warnOnce("the engine has probably just made %s in the mounted directory, as root, to mount something there. Cure: remove each on the host, and create it yourself before the next run.", report.Quoted(points))
	}
}

func (c *call) nameUnclaimed() {
	if mounts := c.Layout.Unclaimed; len(mounts) > 0 && !c.FromHost() && !c.Brings.InOuterJob && account.Self().UID == 0 {
		c.warnOnce("what root writes in %s is not handed back. Cure: name each with --output to hand it back, or with --exclude to leave it.", report.Quoted(mounts))
	}
}

// isWhole reports whether the command is a whole job, and not one step.
func (c *call) isWhole() bool { return c.Mode == settings.Whole || c.Mode == settings.Idle }

func (c *call) exited(exit job.Exit, leftovers process.Set) {
	if c.cache != nil {
		c.saveCache(exit.Cancelled)
	}
	exit.Step, exit.FinishComes, exit.InOuterJob = !c.isWhole(), c.EndedBy == settings.ByFinish, c.Brings.InOuterJob
	exit.OthersRun = c.otherActionsRun()
	err := c.job.Exited(exit, func() error {
		if leftovers == nil {
			return nil
		}
		return c.signals.Stop(leftovers, c.Grace)
	})
	c.job.Outcome().AddPath("end the job", "", err)
	c.restoreAccess()
}

// report says what the clean-up left undone, and returns the exit status.
func (c *call) report(status int) int {
	outcome := c.job.Outcome()
	outcome.AddPath("clean up", "", c.Blind)
	outcome.Tell(c.Log.Printf)
	err := outcome.Err()
	if err != nil && c.Strict && status == 0 {
		c.Log.Warnf("%v", err)
		return process.StatusFailed
	}
	if err != nil {
		c.warnOnce("%v", err)
	}
	return status
}

// warnOnce warns, unless an earlier step of the job has said the same.
func (c *call) warnOnce(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); c.job.WarnOnce(text) {
		c.Log.Warnf("%s", text)
	}
}
