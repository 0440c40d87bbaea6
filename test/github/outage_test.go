package github_test

import (
	"sync"
	"testing"
	"time"

	"stepshim/test/lab"
)

// No later job could do it: its worker fails on _actions before it runs a hook.
func TestWatcherEndsAJobOnceTheEngineIsBack(t *testing.T) {
	t.Parallel()
	r := install(t, lab.NewRunner(t, lab.NewEngine(t, lab.EngineOptions{})))
	j := r.StartJob(inBusybox(r))
	j.Must("mkdir -m700 /__w/_actions/litter; " + litter)
	pidfd := watcher(t, r)
	r.Engine.Kill()
	if j.End() == nil {
		t.Fatal("the job ended well with no engine")
	}
	r.Engine.Restart()
	awaitExit(t, pidfd)
	lab.Equal(t, "the next job finds", nextJobFinds(t, r), "")
	wantClean(t, r)
}

// longestHold is how long an engine that hangs may hold a job up.
const longestHold = 30 * time.Second

// onOwnEngine returns a site whose engine a test may stop.
func onOwnEngine(t *testing.T) *site {
	return newWorkload(t, lab.NewRunner(t, lab.NewEngine(t, lab.EngineOptions{})))
}

func TestDataIsKeptWhileTheEngineIsDown(t *testing.T) {
	t.Parallel()
	s := onOwnEngine(t).install("--fresh-home")
	j := s.job()
	home := j.Must(`mkdir ~/data; echo rows >~/data/table; echo ~`)
	j.Must("docker run -d" + named + `-v ~/data:/data -v "$PWD/pgdata:/pgdata" "$IMAGE" sleep 1d`)
	must(t, j.End())

	j = s.job()
	s.Engine.Kill()
	must(t, j.End())
	j = s.job() // By now the last job's clean-up has done all that it can.
	lab.Equal(t, "the data in HOME while the engine is down", read(t, home+"/data/table"), "rows\n")
	s.Engine.Restart()
	must(t, j.End())
	lab.Equal(t, "the data in HOME afterwards", read(t, home+"/data/table"), "rows\n")
	lab.Equal(t, "what is kept in the workspace", foreign(t, j.Workspace), "pgdata")
}

func TestEngineThatHangsHoldsAJobUpOnlyBriefly(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup // They mostly wait, so they share one of the package's turns.
	defer cases.Wait()
	for _, daemon := range []string{"dockerd", "containerd"} {
		cases.Go(func() {
			t.Run(daemon, func(t *testing.T) {
				s := onOwnEngine(t).install()
				j := s.job()
				j.Must(buildAsRoot)
				thaw := s.Engine.Freeze(daemon)
				must(t, j.EndWithoutWaiting())
				lab.ReturnsWithin(t, longestHold, thaw, func() {
					j = s.StartJob(lab.JobOptions{Repo: "acme/other"})
					j.Must("true")
					must(t, j.EndWithoutWaiting())
				})
				thaw()
				s.inJob(cleanCheckout)
			})
		})
	}
}

func TestHelperIsTriedAgainAfterAPrune(t *testing.T) {
	t.Parallel()
	s := onOwnEngine(t)
	tap := newTap(t, s.Runner)
	s.install()
	for _, request := range []string{"/start", "/containers/create"} { // The first leaves an image for the second to lose.
		j := s.job()
		lab.WriteFile(t, 0, j.Workspace+"/out/file", "", 0o644)
		killService(t, s.Runner, j)
		pruned := make(chan lab.Result, 1)
		tap.once(request, func() { pruned <- s.Engine.Docker("system", "prune", "--all", "--force") })

		j = s.job()
		if len(pruned) == 0 {
			t.Fatalf("the clean-up made no request for %s:\n%s", request, j.Log())
		}
		has(t, exits(t, <-pruned, 0), "stepshim-helper")
		j.Must(cleanCheckout)
		end(t, j)
	}
}
