package github_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stepshim/test/lab"
)

func logged(t *testing.T, r *lab.Runner, want int, flags ...string) []lab.LoggedJob {
	t.Helper()
	return lab.LoggedJobs(t, r.Run(lab.Ctl(t), append([]string{"log", "--json", r.Dir}, flags...)...), want)
}

// hostJob runs a job with one step on the host, and returns what that printed.
func hostJob(t *testing.T, r *lab.Runner, script string) string {
	t.Helper()
	j := r.StartJob(lab.JobOptions{})
	defer end(t, j)
	return j.Must(script)
}

// clockTick bounds how far the kernel's coarse clock, which stamps files and processes, lags behind.
const clockTick = 20 * time.Millisecond

func TestLogSaysHowEachJobEnded(t *testing.T) {
	t.Parallel()
	r := installed(t)
	has(t, ctl(t, r, 0, "log", r.Dir), "no such jobs")
	var starts [][2]time.Time
	start := func(repo string) *lab.Job {
		before := time.Now().Add(-clockTick)
		j := r.StartJob(lab.JobOptions{Repo: repo})
		starts = append(starts, [2]time.Time{before, time.Now()})
		return j
	}

	j := start("acme/app")
	run := j.Must("echo $GITHUB_RUN_ID")
	end(t, j)
	j = start("acme/fails")
	j.Run("false")
	end(t, j)
	j = start("acme/cancelled")
	step := j.Start(lab.Step{Run: "echo ready; exec sleep 1d"})
	step.WaitLine("ready")
	step.Cancel()
	end(t, j)
	killWorker(t, r, start("acme/killed"))
	killService(t, r, start("acme/stopped"))
	killService(t, r, start("acme/last"))
	install(t, r)

	want := []string{
		"acme/app, build, succeeded, watcher", "acme/fails, build, failed, watcher", "acme/cancelled, build, canceled, watcher",
		"acme/killed, build, killed, watcher", "acme/stopped, build, killed, next job", "acme/last, build, killed, operator",
	}
	jobs, table := logged(t, r, len(want)), strings.Split(ctl(t, r, 0, "log", r.Dir), "\n")
	lab.Equal(t, "the run", jobs[0].Run, run)
	has(t, table[0], "REPOSITORY", "ENDING", "FINISHED BY")
	for i, job := range jobs {
		lab.Equal(t, "a job", job.Summary(), "github, "+want[i])
		if from, to := starts[i][0], starts[i][1]; job.Began.Before(from) || job.Began.After(to) {
			t.Errorf("%s began at %v, want a time from %v to %v", job.Repository, job.Began, from, to)
		}
		has(t, table[i+1], strings.Split(want[i], ", ")...)
		lab.Equal(t, "the column of the ending", strings.LastIndex(table[i+1], " "+job.Ending+" ")+1, strings.Index(table[0], "ENDING"))
	}
	logged(t, r, 0, "--trouble")
}

func TestLogSaysWhatWasDoneAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-7f3a"
	r, env := installed(t), map[string]string{"TOKEN": secret}
	j := r.StartJob(lab.JobOptions{Image: busybox(r), Options: "--label note=" + secret, ContainerEnv: env, Env: env})
	j.Must("touch a b c # " + secret)
	left, attached := r.Engine.Name(), r.Engine.Name()
	lab.AllowSudo(t)
	j.Start(lab.Step{Host: true, Run: "docker run -d --network none -v $PWD/data:/data --name " + left + " " + busybox(r) + " sh -c 'sleep 1d' $TOKEN"}).Must()
	j.Start(action(busybox(r), "echo ready; sleep 1d # "+secret)).WaitLine("ready")
	j.Start(lab.Step{Host: true, Run: "sudo docker run --network none -v $PWD:/src --name " + attached + " " + busybox(r) + " sh -c 'echo ready; sleep 1d'"}).WaitLine("ready")
	killWorker(t, r, j)

	job := logged(t, r, 1)[0]
	lab.Equal(t, "it counts the files", job.HandedBack >= 3, true)
	lab.Equal(t, "it took time", job.Seconds > 0, true)
	lab.Equal(t, "stopped", strings.Join(job.Stopped, " "), attached)
	lab.Equal(t, "removed: the job container and the action", len(job.Removed), 2)
	lab.Equal(t, "left running", strings.Join(job.LeftRunning, " "), left)
	has(t, ctl(t, r, 0, "log", r.Dir), "stopped: "+attached, "removed: ", "left running: "+left)
	lacks(t, read(t, r.Dir+"/.stepshim/jobs.jsonl")+read(t, r.Dir+"/.stepshim/log"), secret, "sleep 1d", "touch a")
	lab.Equal(t, "the log's mode", lab.Snapshot(t, r.Dir+"/.stepshim")["jobs.jsonl"].Mode&0o777, 0o600)
}

func TestLogStaysWithinItsBound(t *testing.T) {
	t.Parallel()
	r := installed(t)
	log, full := r.Dir+"/.stepshim/jobs.jsonl", strings.Repeat(strings.Repeat("x", 1023)+"\n", 1024)
	write(t, log+".old", full)
	write(t, log, full)
	hostJob(t, r, "true")
	hostJob(t, r, "true")
	logged(t, r, 2)
	lab.Equal(t, "the oldest lines have gone", len(read(t, log)+read(t, log+".old")) < len(full)+4096, true)
}

func TestJobThatFillsTheDiskIsLogged(t *testing.T) {
	t.Parallel()
	r := plain(t)
	dir := onSmallDisk(t, r)
	j := install(t, r).StartJob(lab.JobOptions{})
	has(t, j.Run("cat /dev/zero >"+dir+"/big").Stderr, "No space left")
	must(t, j.End())
	logged(t, r, 1)
}

func TestSweptNamesReachOnlyTheOperator(t *testing.T) {
	t.Parallel()
	r := installed(t)
	lab.WriteFile(t, 0, r.Temp+"/merger-plan/file", "", 0o644)
	j := r.StartJob(lab.JobOptions{NoWipe: true})
	end(t, j)
	has(t, j.Log(), "that an earlier job left")
	lacks(t, j.Log(), "merger-plan")
	has(t, strings.Join(logged(t, r, 1)[0].Swept.Paths, " "), "merger-plan")
}

// makeImmutable sets that flag on a file in the runner's work folder, until t ends.
func makeImmutable(t *testing.T, r *lab.Runner, path string) {
	lab.Start(t, lab.Command(0, "chattr", "+i", path)).Must()
	t.Cleanup(func() { lab.Run(t, lab.Command(0, "chattr", "-R", "-i", r.Work)) })
}

func TestImmutableFileIsTroubleWithACureThatWorks(t *testing.T) {
	t.Parallel()
	r := installed(t)
	hostJob(t, r, "true")
	j := r.StartJob(lab.JobOptions{Image: busybox(r), Repo: "acme/secretive"})
	j.Must("touch ~/merger-plan")
	makeImmutable(t, r, r.Temp+"/_github_home/merger-plan")
	must(t, j.End())
	job := logged(t, r, 1, "--trouble")[0]
	lab.Equal(t, "the job with trouble", job.Repository, "acme/secretive")
	lab.Equal(t, "troubles, each with its cure", len(job.Trouble), 1)
	named := strings.Split(job.Trouble[0], `"`)[1]
	has(t, ctl(t, r, 0, "log", "--trouble", r.Dir), "TROUBLE: ", "merger-plan", "sudo chattr -R -ia")
	has(t, ctl(t, r, 1, "doctor", r.Dir), "had trouble", "log --trouble")

	j = r.StartJob(lab.JobOptions{})
	must(t, j.End())
	has(t, warnings(j), "log --trouble")
	lacks(t, j.Log(), "merger-plan")

	lab.Start(t, lab.Command(0, "chattr", "-R", "-ia", filepath.Dir(named))).Must()
	ctl(t, r, 0, "repair", r.Dir)
	wantClean(t, r)
}

func TestDeviceInRepairHasACureThatWorks(t *testing.T) {
	t.Parallel()
	r := plain(t)
	device := r.Work + "/app/app/out/null"
	lab.WriteFile(t, 0, device+".txt", "", 0o644)
	lab.Start(t, lab.Command(0, "mknod", device, "c", "1", "3")).Must()
	has(t, ctl(t, r, 1, "repair", r.Dir), device, "delete it with rm")
	must(t, lab.As(lab.UID, func() error { return os.Remove(device) }))
	has(t, ctl(t, r, 0, "repair", r.Dir), "Nothing to repair")
}
