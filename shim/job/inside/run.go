package inside

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/settings"
)

// run returns the command's status, and the processes that it has left running.
func (c *call) run() (status int, cancelled bool, leftovers process.Set) {
	if c.Mode == settings.Idle {
		return process.StatusSignal + int(c.signals.Idle()), false, process.Everything
	}
	if sig := c.signals.Interrupted(); sig != 0 {
		return process.StatusSignal + int(sig), false, nil
	}
	child, err := c.signals.Start(process.Command{
		Args: c.Command, Env: c.Env, User: c.credential(), ChildOnly: c.SignalChild,
		DiesWithShim: c.FromHost(), // as the engine kills a health check that times out
	})
	if err != nil {
		c.Log.Printf("%v", err)
		return err.Status, false, nil
	}
	outcome := child.Wait(c.Client)
	if !c.isWhole() {
		orphans, err := process.Orphans()
		c.job.Outcome().AddPath("keep track of what the step left running", "", err)
		for _, orphan := range orphans {
			c.job.Track(orphan.PID, job.Daemon)
		}
	}
	return outcome.Status, outcome.Cancelled, child.Leftovers(c.job.IsHelper)
}

// credential returns who the command becomes, or nil if it stays as it is.
func (c *call) credential() *syscall.Credential {
	if c.User == "" && c.ImageUser == "" || account.Self().UID != 0 {
		return nil
	}
	c.shareStdio()
	// Some user namespaces forbid setgroups(2), and so have no groups to drop.
	rule, _ := inode.ReadFile("/proc/self/setgroups")
	return &syscall.Credential{Uid: c.Account.UID, Gid: c.Account.GID, Groups: c.Account.Groups, NoSetGroups: string(rule) == "deny\n"}
}

// shareStdio lets the command open /dev/stdout and its like. Only pipes and a
// container's own terminal change hands: they have no life beyond the step.
func (c *call) shareStdio() {
	for fd := range 3 {
		kind := container.FilesystemOf(inode.File{FD: fd})
		if kind == unix.PIPEFS_MAGIC || kind == unix.DEVPTS_SUPER_MAGIC && container.Inside() {
			_ = unix.Fchown(fd, int(c.Account.UID), -1) // the inherited descriptor works regardless
		}
	}
}

// Idle is for a process whose only purpose is to be there: a PID 1 whose job the
// host ends, or one that holds a lock. It returns the exit status.
func Idle(grace time.Duration, announces bool) (int, error) {
	signals, err := process.CatchSignals()
	if err != nil {
		return process.StatusFailed, err
	}
	if announces {
		_ = inode.WriteAll(unix.Stdout, []byte(settings.Ready+"\n")) // The host then goes on without the shim.
	}
	sig := signals.Idle()
	if os.Getpid() == 1 {
		_ = signals.Stop(process.Everything, grace) // our exit ends the rest
	}
	return process.StatusSignal + int(sig), nil
}
