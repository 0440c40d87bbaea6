package github_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"stepshim/test/lab"
)

func TestStalledShareOfAnotherContainerIsNotTouched(t *testing.T) {
	t.Parallel()
	s := onOwnEngine(t).install()
	share := lab.Dir(t, lab.UID) + "/share"
	s.Engine.Must("run", "--network", "none", "-v", share+"/backups:/backups", s.image, "true")
	s.Engine.Container("--network", "none", "-v", share+"/media:/media", s.image, "sleep", "1d")
	must(t, os.Rename(share, share+".old"))
	release := lab.StallMount(t, share)

	lab.ReturnsWithin(t, time.Minute, release, func() { s.inJob(buildAsRoot) })
	wantClean(t, s.Runner)
	lab.ReturnsWithin(t, time.Minute, release, func() { ctl(t, s.Runner, 0, "doctor", s.Dir) })
	lab.ReturnsWithin(t, time.Minute, release, func() { ctl(t, s.Runner, 0, "job", "run", lab.Dir(t, lab.UID), "--", "true") })
}

func TestWorkerAtTheSamePathInAContainerIsNotOurs(t *testing.T) {
	t.Parallel()
	r := installed(t)
	other, worker := r.Engine.Name(), r.Dir+"/bin/Runner.Worker"
	// Busybox stands in for the other worker, and takes what to do from the name of the link.
	r.Engine.Start("run", "--name", other, "--network", "none", "--user", "1001:1001", "-v", lab.Cached(t, "engine/bin/busybox")+":"+worker+":ro",
		busybox(r), "sh", "-ec", `ln -s "$0" /tmp/sh; exec /tmp/sh -c 'echo ready; sleep 1d; exit'`, worker).WaitLine("ready")

	j := r.StartJob(inBusybox(r))
	j.Must("touch ~/note")
	r.Engine.Must("rm", "--force", other)
	quiet(t, j, action(busybox(r), "test -e ~/note"))
	lab.Equal(t, "HOME", j.Must("ls ~"), "note")
	end(t, j)
	lab.Equal(t, "the job", logged(t, r, 1)[0].Ending, "succeeded")
	wantClean(t, r)
}

// stateSize adds up the files in the runner's .stepshim, but for its logs, which have a bound.
func stateSize(t *testing.T, r *lab.Runner) (size int64) {
	must(t, filepath.WalkDir(r.Dir+"/.stepshim", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || entry.Name() == "log" || entry.Name() == "jobs.jsonl" {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	}))
	return size
}

func TestContainersLeftRunningCostLaterJobsNothing(t *testing.T) {
	t.Parallel()
	s := onOwnEngine(t)
	tap := newTap(t, s.Runner)
	s.install()
	deploy := func(names string) {
		story{first: `for name in ` + names + `; do docker run -d --network none -v "$PWD/$name:/data" "$IMAGE" sleep 1d; done`, finish: succeeds}.run(s)
	}
	requestsOfAJob := func() int64 {
		before := tap.requests.Load()
		story{finish: succeeds}.run(s)
		return tap.requests.Load() - before
	}
	deploy("a")
	few := requestsOfAJob()
	deploy("b c d e")
	deploy("f g h i")
	many, size := requestsOfAJob(), stateSize(t, s.Runner)
	if many >= few+4 { // One request for each container would add eight.
		t.Errorf("a job makes %d requests beside one container, and %d beside nine", few, many)
	}
	for range 3 {
		requestsOfAJob()
	}
	if grown := stateSize(t, s.Runner) - size; grown > 50 { // A number may have gained a digit.
		t.Errorf("three jobs have added %d bytes to the records", grown)
	}
}
