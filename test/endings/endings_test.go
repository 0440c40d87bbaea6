// Package endings_test checks, under GitHub's real runner, what each ending of a job does with the
// containers that its steps started.
package endings_test

import (
	"strings"
	"testing"

	"stepshim/test/hub"
	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A scene is a runner on the default engine, which is the one that sudo reaches.
type scene struct {
	*hub.Runner
	t    *testing.T
	name string
	hold *hub.Hold

	hooked bool // The operator has a completed hook.
}

func newScene(t *testing.T) *scene {
	e := lab.Default(t)
	s := &scene{Runner: hub.NewRunner(t, e), t: t, name: e.Name()}
	s.hold = hub.NewHold(t, s.Home+"/hold")
	s.AddCompose()
	lab.AllowSudo(t)
	return s
}

// The container of either writes as root in the workspace, and then waits at the hold. As PID 1, it ignores INT and TERM.
const (
	dockerRun    = `docker run --name "$NAME" --network=none -v "$PWD:/src" -v "$HOLD:/hold:ro" "$IMAGE" sh -ec 'build /src; exec cat /hold'`
	writeCompose = `cat >compose.yaml <<END
name: $NAME
services:
  app:
    container_name: $NAME
    image: $IMAGE
    network_mode: none
    volumes: [".:/src", "$HOLD:/hold:ro"]
    command: sh -ec 'build /src; exec cat /hold'
END
`
	// checkOut fails where the clean-up of actions/checkout does.
	checkOut = `find . -mindepth 1 -delete`
)

func (s *scene) submit(steps ...hub.Step) *hub.Job {
	env := map[string]string{"NAME": s.name, "IMAGE": s.Engine.Workload(), "HOLD": s.hold.Path}
	return s.Submit(hub.Workflow{Env: env, Steps: steps})
}

// submitUntilHeld returns once the job's container has written its files.
func (s *scene) submitUntilHeld(steps ...hub.Step) *hub.Job {
	s.t.Helper()
	j := s.submit(steps...)
	if !j.Reaches(s.hold) {
		s.t.Fatalf("the container did not start: %v", j.Wait())
	}
	return j
}

func (s *scene) expect(j *hub.Job, want hub.Conclusion) hub.Result {
	s.t.Helper()
	got := j.Wait()
	if got.Conclusion != want {
		s.t.Fatalf("want the job %s, got %v", want, got)
	}
	return got
}

// expectNext runs another job at once, which must pass and find the container in that state.
func (s *scene) expectNext(script, state string) {
	s.t.Helper()
	const inspect = `docker container inspect -f '{{.State.Status}}' "$NAME" 2>/dev/null || echo ` + lab.Gone
	got := s.expect(s.submit(hub.Step{Run: inspect}, hub.Step{Run: script}), hub.Succeeded)
	if found := strings.TrimSpace(got.Steps[0].Output); found != state {
		s.t.Errorf("the next job found the container %s, want %s", found, state)
	}
}

func (s *scene) expectLog(endings ...string) []lab.LoggedJob {
	s.t.Helper()
	s.AwaitCleanUp()
	jobs := lab.LoggedJobs(s.t, s.Run(lab.Ctl(s.t), "log", "--json", s.Dir), len(endings))
	for i, job := range jobs {
		if s.hooked { // The clean-up then precedes the hook, and so the runner's conclusion of the job.
			endings[i] = "finished"
		}
		if job.Ending != endings[i] {
			s.t.Errorf("the log says that job %d ended as %q, want %q", i+1, job.Ending, endings[i])
		}
	}
	return jobs
}

// withAndWithoutHook gives test a runner with stepshim, and then one that also has an operator's completed hook.
func withAndWithoutHook(t *testing.T, test func(*scene)) {
	for _, name := range []string{"no hook", "completed hook"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			if s.hooked = name != "no hook"; s.hooked {
				s.AddCompletedHook("true")
			}
			s.Install()
			test(s)
		})
	}
}

// The runner's shortest timeout is a minute, so this test comes first.
func TestTheContainerOfAStepThatTimedOutIsRemoved(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Install()
	s.expect(s.submitUntilHeld(hub.Step{Run: dockerRun, TimeoutMinutes: 1}), hub.Failed)
	s.expectNext(checkOut, lab.Gone)
	s.expectLog("failed", "succeeded")
}

func TestACancelledDockerRunIsRemoved(t *testing.T) {
	t.Parallel()
	withAndWithoutHook(t, func(s *scene) {
		j := s.submitUntilHeld(hub.Step{Run: dockerRun})
		j.Cancel()
		s.expect(j, hub.Cancelled)
		s.expectNext(checkOut, lab.Gone)
		s.expectLog("canceled", "succeeded")
	})
}

func TestACancelledComposeUpThroughSudoIsStopped(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Install()
	j := s.submitUntilHeld(hub.Step{Run: writeCompose + `sudo docker --config ~/.docker compose up`})
	j.Cancel()
	s.expect(j, hub.Cancelled)
	s.expectNext(checkOut, "exited")
	s.expectLog("canceled", "succeeded")
}

func TestTheContainerOfAKilledWorkersStepIsRemoved(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Install()
	j := s.submitUntilHeld(hub.Step{Run: dockerRun})
	j.KillWorker(0)
	s.expect(j, hub.Failed)
	s.expectNext(checkOut, lab.Gone)
	s.expectLog("killed", "succeeded")
}

// composeUp leaves a service on the whole workspace, in which it has written as root.
const composeUp = writeCompose + `docker compose up -d; docker compose exec -T app build /src` + "\n"

func TestASuccessfulJobsDeploymentLivesOn(t *testing.T) {
	t.Parallel()
	withAndWithoutHook(t, func(s *scene) {
		s.expect(s.submit(hub.Step{Run: composeUp}), hub.Succeeded)
		s.expect(s.submit(hub.Step{Run: "exit 1"}), hub.Failed)
		s.expectNext(`test "$(stat -c %u out)" = 0`, "running")
		if left := s.expectLog("succeeded", "failed", "succeeded")[0].LeftRunning; len(left) != 1 || !strings.Contains(left[0], s.name) {
			s.t.Errorf("the log names %q as left running, want %s", left, s.name)
		}
	})
}

func TestAFailedJobsComposeProjectDoesNotBlockTheNextCheckout(t *testing.T) {
	t.Parallel()
	fail := func(s *scene) { s.expect(s.submit(hub.Step{Run: composeUp + "exit 1"}), hub.Failed) }
	t.Run("control", func(t *testing.T) {
		t.Parallel()
		s := newScene(t)
		fail(s)
		if got := s.expect(s.submit(hub.Step{Run: checkOut}), hub.Failed); !strings.Contains(got.Steps[0].Output, "Permission denied") {
			t.Errorf("want root's files to block the checkout, got %v", got)
		}
	})
	withAndWithoutHook(t, func(s *scene) {
		fail(s)
		s.expectNext(checkOut, "running")
		s.expectLog("failed", "succeeded")
	})
}
