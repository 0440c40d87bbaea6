package job_test

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// firstProcessStart returns when a container's PID 1 started, or up to 10 ms earlier.
func firstProcessStart(r *rig, container string) time.Time {
	stat, err := os.ReadFile("/proc/" + r.e.Must("inspect", "--format", "{{.State.Pid}}", container) + "/stat")
	r.check(err)
	ticks, err := strconv.Atoi(strings.Fields(string(stat))[21])
	r.check(err)
	now := time.Now()
	var uptime unix.Timespec
	r.check(unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime))
	return now.Add(time.Duration(ticks)*10*time.Millisecond - time.Duration(uptime.Nano()))
}

// There, a file made just after its container started looks older than the container.
func TestSweepSparesTheCurrentJobWhereTimesAreWholeSeconds(t *testing.T) {
	r := newRig(t, lab.Busybox)
	// The container's first process writes the files. On a busy machine, a step would come seconds later.
	r.extend("", lab.File{Path: "/usr/local/bin/tail", Mode: 0o755, Content: `#!/bin/sh -e
		echo home >~/.npmrc; echo temp >/__w/_temp/note; echo ready; exec /bin/tail "$@"`})
	runner := r.runner()
	lab.MoveToDisk(t, runner.Work, lab.DiskTimes{WholeSeconds: true})
	for jobs, lookedOlder := 0, 0; lookedOlder < 2; jobs++ {
		if jobs == 50 {
			t.Fatal("too few files were made in the second in which their container started")
		}
		j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: wrapped})
		r.e.Start("logs", "--follow", j.Container).WaitLine("ready")
		stamp := time.Unix(0, lab.Snapshot(t, runner.Temp)["_github_home/.npmrc"].Ctime)
		if stamp.Before(firstProcessStart(r, j.Container)) {
			lookedOlder++
		}
		r.prints(j.Run(`cat ~/.npmrc "$RUNNER_TEMP/note"`), "home temp")
		r.quiet(finish(j))
		r.check(j.End())
	}
}
