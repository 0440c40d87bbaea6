package hostjob_test

import (
	"strings"
	"syscall"
	"testing"

	"stepshim/test/lab"
)

func TestEachJobIsLogged(t *testing.T) {
	u := newUser(t)
	u.env = append(u.env, "GITHUB_REPOSITORY=acme/app", "GITHUB_RUN_ID=7", "GITHUB_JOB=build")
	u.exits(u.start(build+"; exit 3 # hunter2").Wait(), 3)
	killed := u.start("echo ready; exec sleep 1d")
	killed.WaitLine("ready")
	killed.Signal(syscall.SIGKILL)
	killed.AwaitExit()
	lab.AwaitMentions(u, u.home) // its watcher
	u.job("begin")
	u.job("begin")
	u.job("end")

	log := u.sh(`"$CTL" log --json`)
	jobs := lab.LoggedJobs(u, log, 4)
	for i, want := range []string{"exit status 3, job", "killed, watcher", "abandoned, next job", "finished, job"} {
		lab.Equal(u, "a job", jobs[i].Summary(), "job, acme/app, build, "+want)
	}
	lab.Equal(u, "it counts what was handed back", jobs[0].HandedBack > 0, true)
	lab.Equal(u, "it holds the command", strings.Contains(log.Stdout, "hunter2"), false)
}
