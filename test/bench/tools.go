package main

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

func init() { register(6, "tools", timeTools) }

const thirdUser = "1234"

func timeTools(lab.T) {
	for _, w := range workspaces {
		lab.Scope(func(t lab.T) {
			c := newContest(t)
			table("The host's tools, on "+w.name, fmt.Sprintf("Milliseconds, as the runner's user, in a warm workspace of %s entries of which one is root's.",
				count(c.fill(w))), "Work", "Compared with", "That takes", "stepshim", "Ratio", "Target")
			c.compareTools()
		})
	}
}

func (c *contest) compareTools() {
	ctl, workspace := lab.Ctl(c.t), c.work+"/app/app"
	made := workspace + "/made"
	hook := c.timedCommand(made, true, "bash", c.hook.Home+"/completed.sh")
	for _, work := range []struct {
		name, peerName string
		ours, peer     func() result
		target         float64
	}{
		{"`job run`", "the usual hook", c.timedCommand(made, true, ctl, "job", "run", workspace, "--", "true"), hook, 2},
		{"`repair`", "the usual hook", c.timedCommand(made, true, ctl, "repair", c.ours.Dir), hook, 2},
		{"`doctor`", "`find ! -user`", c.timedCommand(made, false, "sh", "-c", `"$0" doctor "$1" | grep -F app/made`, ctl, c.ours.Dir),
			c.timedCommand(made, false, "sh", "-c", `find "$0" ! -user runner | grep -F app/made`, c.work), 2},
		{"The start of a job whose image is not root", "`chown -hR` in a container first", c.thirdUsersStart(c.ours), c.thirdUsersStart(c.hook), 1.2},
		{"The start of a Docker action that is not root", "the same", c.thirdUsersAction(c.ours), c.thirdUsersAction(c.hook), 3},
	} {
		r := race(rounds(5), contender{"peer", work.peer}, contender{shim, work.ours})
		row(work.name, work.peerName, r["peer"].String(), r[shim].String(), ratio(r[shim], r["peer"], work.target), fmt.Sprint(work.target, "x"))
	}
}

// timedCommand gives root the file made, and checks whether the command has handed it back.
func (c *contest) timedCommand(made string, handsBack bool, program string, args ...string) func() result {
	return func() result {
		lab.WriteFile(c.t, 0, made, "", 0o644)
		cmd := c.ours.Command(program, args...)
		r := result{time: duration(func() { lab.Start(c.t, cmd).Must() })}
		var file unix.Stat_t
		if check(c.t, unix.Stat(made, &file)); (file.Uid == lab.UID) != handsBack {
			c.t.Fatalf("%s did other work than expected: %s belongs to %d", cmd, made, file.Uid)
		}
		check(c.t, os.Remove(made))
		return r
	}
}

// thirdUsersStart times all that comes before the first step, which must be able to write the workspace.
func (c *contest) thirdUsersStart(r *lab.Runner) func() result {
	options := c.inContainer()
	options.Options = "--user " + thirdUser
	return func() (start result) {
		var j *lab.Job
		start.time = duration(func() {
			if r == c.hook {
				r.Engine.Must("run", "--rm", "--network=none", "-v", c.work+":/w", options.Image, "chown", "-hR", thirdUser, "/w/app")
			}
			j = r.StartJob(options)
		})
		j.Must("touch made; rm made")
		check(c.t, j.End())
		return start
	}
}

// thirdUsersAction times a Docker action in a job on the host, until it has written in the workspace.
func (c *contest) thirdUsersAction(r *lab.Runner) func() result {
	busybox := r.Engine.Image(lab.Busybox)
	action := lab.Step{Image: r.Engine.Derive(busybox, "USER "+thirdUser), Args: []string{"sh", "-ec", "touch made; rm made; echo ready"}}
	return func() (start result) {
		j := r.StartJob(lab.JobOptions{Actions: []lab.Step{action}})
		var step *lab.Proc
		start.time = duration(func() {
			if r == c.hook {
				r.Engine.Must("run", "--rm", "--network=none", "-v", c.work+":/w", busybox, "chown", "-hR", thirdUser, "/w/app")
			}
			step = j.Start(action)
			step.WaitLine("ready")
		})
		step.Must()
		check(c.t, j.End())
		return start
	}
}
