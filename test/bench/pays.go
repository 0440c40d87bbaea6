package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

func init() { register(5, "job", whatAJobPays) }

const homeEntries = 200_000

// usualHook is the completed hook that operators run without stepshim.
const usualHook = `docker run --rm --network none -v %[1]s:/w %[2]s sh -c 'rm -rf /w/_temp/_github_home; chown -hR %[3]d:%[3]d /w/app'`

// A contest has three runners take turns on one work folder, which has a disk of its own.
type contest struct {
	t                lab.T
	disk, work       string
	bare, hook, ours *lab.Runner
}

// A cost is how long a job takes, and how long until its runner is clean.
type cost struct{ job, untilClean result }

func whatAJobPays(lab.T) {
	for _, w := range append(workspaces, largeReal) {
		lab.Scope(func(t lab.T) {
			c := newContest(t)
			c.compareJobs(w.name, c.fill(w))
		})
	}
	lab.Scope(func(t lab.T) { newContest(t).compareHomes() })
}

func (c *contest) compareJobs(kind string, entries int) {
	warmTarget := 10.0
	if isLarge := entries > 200_000; isLarge {
		warmTarget = 25
	}
	table("What cleaning adds to a job, on "+kind, fmt.Sprintf("Milliseconds more than the same job takes with no clean-up, in a replay of GitHub's runner. "+
		"The job writes one file as root, in a workspace of %s entries. The usual hook is `chown -hR` and `rm -rf` in a container. "+
		"A cold disk has just been mounted.", count(entries)),
		"Case", "The usual hook", "stepshim", "Ratio", "Target")
	for _, test := range []struct {
		name              string
		options           lab.JobOptions
		cold              bool
		target, forWaiter float64
	}{
		{"A container job, warm", c.inContainer(), false, warmTarget, 3}, {"A container job, cold", c.inContainer(), true, 10, 2},
		{"A host job, warm", lab.JobOptions{}, false, 20, 3}, {"A host job, cold", lab.JobOptions{}, true, 20, 2},
	} {
		hook, ours := c.added(rounds(5), test.options, test.cold, nil)
		compare(test.name, hook.job, ours.job, test.target)
		compare("... until the runner is clean", hook.untilClean, ours.untilClean, test.forWaiter)
	}
}

func (c *contest) compareHomes() {
	table("What a large HOME adds to a job", "Milliseconds, as above, with an empty workspace.", "Case", "The usual hook", "stepshim", "Ratio", "Target")
	hook, ours := c.added(rounds(3), c.inContainer(), false, func() {
		lab.Generate(c.t, c.work+"/_temp/_github_home/tree", lab.TreeOptions{Shape: lab.NodeModules, Entries: homeEntries, RootShare: 1})
	})
	compare("A job that leaves a HOME of "+count(homeEntries), hook.job, ours.job, 10)
}

func (c *contest) inContainer() lab.JobOptions {
	return lab.JobOptions{Image: c.bare.Engine.Image(lab.Busybox)}
}

// compare takes a cost that is lost in the noise for a millisecond.
func compare(name string, hook, ours result, target float64) {
	ours.time = max(ours.time, time.Millisecond)
	row(name, hook.String(), ours.String(), ratio(ours, hook, target), fmt.Sprintf("%.0fx", target))
}

func newContest(t lab.T) *contest {
	engine := lab.Default(t)
	c := &contest{t: t, disk: lab.Dir(t, 0) + "/disk", work: lab.Dir(t, lab.UID)}
	c.run("mkfs.ext4", "-q", "-N", "1000000", "-E", fmt.Sprintf("root_owner=%d:%[1]d", lab.UID), c.disk, "4G")
	c.run("mount", "-o", "loop", c.disk, c.work)
	for _, r := range []**lab.Runner{&c.bare, &c.hook, &c.ours} {
		*r = lab.NewRunner(t, engine)
		(*r).UseWorkFolder(c.work)
	}
	check(t, lab.As(lab.UID, func() error { return os.MkdirAll(c.work+"/app/app", 0o755) }))
	script := c.hook.Home + "/completed.sh"
	lab.WriteFile(t, lab.UID, script, fmt.Sprintf(usualHook, c.work, engine.Image(lab.Busybox), lab.UID), 0o755)
	lab.Start(t, c.hook.Command("sh", "-c", `echo "ACTIONS_RUNNER_HOOK_JOB_COMPLETED=$0" >>.env`, script)).Must()
	lab.Start(t, c.ours.Command(lab.Ctl(t), "install", "github", c.ours.Dir)).Must()
	return c
}

func (c *contest) run(program string, args ...string) {
	lab.Start(c.t, exec.Command(program, args...)).Must()
}

// remount drops the disk from both caches: its own, and that of the file that holds it.
func (c *contest) remount() {
	c.run("umount", c.work)
	file, err := os.Open(c.disk)
	check(c.t, err)
	defer file.Close()
	check(c.t, file.Sync())
	check(c.t, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
	c.run("mount", "-o", "loop", c.disk, c.work)
}

// added returns what the hook and stepshim each add. fill, if set, runs in their jobs, and is not timed.
func (c *contest) added(rounds int, options lab.JobOptions, cold bool, fill func()) (hook, ours cost) {
	jobs, cleans := map[*lab.Runner][]result{}, map[*lab.Runner][]result{}
	for range rounds {
		for _, r := range []*lab.Runner{c.bare, c.hook, c.ours} {
			if cold {
				c.remount()
			}
			run := c.timeJob(r, options, fill)
			jobs[r], cleans[r] = append(jobs[r], run.job), append(cleans[r], run.untilClean)
		}
	}
	over := func(r *lab.Runner) cost {
		bare := summarize(jobs[c.bare]).time
		return cost{result{time: summarize(jobs[r]).time - bare}, result{time: summarize(cleans[r]).time - bare}}
	}
	return over(c.hook), over(c.ours)
}

func (c *contest) timeJob(r *lab.Runner, options lab.JobOptions, fill func()) (run cost) {
	r.AwaitCleanUp() // or the replay would wait as the real runner does between jobs
	var j *lab.Job
	run.job.time = duration(func() { j = r.StartJob(options) })
	made := j.Workspace + "/made"
	lab.WriteFile(c.t, 0, made, "", 0o644)
	if fill != nil && r != c.bare {
		fill()
		unix.Sync()
	}
	run.job.time += duration(func() { check(c.t, j.EndWithoutWaiting()) })
	run.untilClean.time = run.job.time + duration(r.AwaitCleanUp)
	var file unix.Stat_t
	if check(c.t, unix.Stat(made, &file)); (file.Uid == lab.UID) == (r == c.bare) {
		c.t.Fatalf("the job did other work than expected: %s belongs to %d", made, file.Uid)
	}
	check(c.t, os.Remove(made))
	return run
}
