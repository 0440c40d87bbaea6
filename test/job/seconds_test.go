package job_test

import (
	"fmt"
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

// writeEachSecond makes a file of root's in dir for each second, named after it, until stop is called.
func writeEachSecond(dir string) (stop func()) {
	stopping := make(chan struct{})
	go func() {
		for {
			select {
			case <-stopping:
				return
			case now := <-time.After(20 * time.Millisecond):
				_ = unix.Mknod(fmt.Sprint(dir, "/", now.Unix()), unix.S_IFREG|0o644, 0) // It mostly exists.
			}
		}
	}()
	return func() { stopping <- struct{}{} }
}

// There, a file made just after its container started looks older than the container. So all that
// was made in that second must stay.
func TestSweepSparesTheCurrentJobWhereTimesAreWholeSeconds(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	lab.MoveToDisk(t, runner.Work, lab.DiskTimes{WholeSeconds: true})
	for range 20 {
		stop := writeEachSecond(runner.Temp)
		j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, NoWipe: true})
		stop()
		start := firstProcessStart(r, j.Container)
		name := fmt.Sprint(start.Unix())
		fraction := time.Duration(start.Nanosecond())
		isSurelyThatSecond := fraction > 50*time.Millisecond && fraction < 950*time.Millisecond
		looksOlder := isSurelyThatSecond && lab.Snapshot(t, runner.Temp)[name].Ctime == start.Truncate(time.Second).UnixNano()
		j.Must("true")
		if looksOlder {
			r.exists(runner.Temp+"/"+name, true)
		}
		if r.check(j.End()); looksOlder {
			return
		}
	}
	t.Fatal("no file was made in the second in which its container started")
}
