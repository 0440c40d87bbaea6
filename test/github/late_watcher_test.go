package github_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// stoppedWatcher returns only once the signal has taken effect. Until then the watcher
// could still see its worker die, and be stopped with the job's lock in its hands.
func stoppedWatcher(t *testing.T, r *lab.Runner) (pidfd int) {
	t.Helper()
	pidfd = watcher(t, r)
	must(t, unix.PidfdSendSignal(pidfd, unix.SIGSTOP, nil, 0))
	pid := regexp.MustCompile(`\nPid:\t(\d+)`).FindStringSubmatch(read(t, fmt.Sprint("/proc/self/fdinfo/", pidfd)))[1]
	for !strings.Contains(read(t, "/proc/"+pid+"/status"), "\nState:\tT") {
		time.Sleep(time.Millisecond) // Only its parent could wait for that.
	}
	return pidfd
}

// The engine is down when the next job starts, so that job's hook cannot end the dead one either.
func TestWatcherThatRetriesDuringTheNextJobEndsOnlyItsOwn(t *testing.T) {
	t.Parallel()
	r := install(t, lab.NewRunner(t, lab.NewEngine(t, lab.EngineOptions{})))
	dead := r.StartJob(inBusybox(r))
	dead.Must("mkdir -m700 litter; touch litter/file")
	late := stoppedWatcher(t, r)
	r.Engine.Kill()
	dead.KillWorker()

	j := r.StartJob(lab.JobOptions{Repo: "acme/other"})
	j.Must(`echo step >"$RUNNER_TEMP/step"`)
	r.Engine.Restart()
	j.Start(action(busybox(r), `echo home >~/note; echo action >"$RUNNER_TEMP/action"`)).Must()
	must(t, unix.PidfdSendSignal(late, unix.SIGCONT, nil, 0))
	awaitExit(t, late)

	const notes = `cd "$RUNNER_TEMP"; echo $(cat ~/note step action 2>&1)`
	lab.Equal(t, "the next job's files", j.Start(action(busybox(r), notes)).Must(), "home step action")
	must(t, j.End())
	wantClean(t, r)
}
