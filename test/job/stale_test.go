package job_test

import (
	"fmt"
	"strings"
	"testing"

	"stepshim/test/lab"
)

const (
	leavePrompts = `cd "$RUNNER_TEMP"; mkdir -m700 prompts; touch prompts/root.prompt other.prompt ~/home.prompt; chown 1234 other.prompt`
	findPrompts  = `find "$RUNNER_TEMP" -name '*.prompt' | wc -l`
)

// anthropics/claude-code-action#1287
func TestJobsInARowSeeNoPrompt(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	for i := range 5 {
		j := runner.StartJob(lab.JobOptions{Repo: fmt.Sprint("acme/app", i%3), Image: r.image, Shell: wrapped, Env: endedByFinish})
		afterAKill := i%2 == 1
		if afterAKill && r.quiet(unwrapped(j, findPrompts)) == "0" {
			t.Errorf("job %d: the control sees no prompt before the first wrapped step", i)
		}
		got := j.Run(findPrompts + `; test -s "$0" -a -s "$GITHUB_EVENT_PATH" -a -f "$GITHUB_ENV"; ` + leavePrompts)
		if got.Status != 0 || got.Stdout != "0\n" || strings.Contains(got.Stderr, "earlier job") != afterAKill {
			t.Errorf("job %d: want no prompt, and word of any sweep; got %v", i, got)
		}
		if afterAKill { // The others are killed.
			r.quiet(finish(j))
		}
		r.check(j.End())
	}
}

func TestSweepSparesTheCurrentJob(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner, options := r.runner(), lab.JobOptions{Image: r.image, Shell: wrapped, NoWipe: true}
	j := runner.StartJob(options)
	r.quiet(unwrapped(j, leavePrompts))
	r.check(j.End())

	lab.WriteFile(r, lab.UID, runner.Home+"/hook.sh", `touch "$RUNNER_TEMP/hook.kept"`, 0o644)
	r.quiet(r.host(lab.UID, runner.Dir, "echo ACTIONS_RUNNER_HOOK_JOB_STARTED="+runner.Home+"/hook.sh >>.env"))
	j = runner.StartJob(options)
	r.quiet(r.host(lab.UID, runner.Home, "mkdir old; touch -d @1000 old/moved.kept old; mv old "+runner.Temp))
	r.quiet(unwrapped(j, `touch ~/home.kept; cd "$RUNNER_TEMP"; touch -d @1000 step.kept prompts/inside.kept`))
	if got := j.Run(findPrompts + `; find "$RUNNER_TEMP" -name '*.kept' | wc -l`); got.Status != 0 || got.Stdout != "0\n5\n" {
		t.Errorf("want no prompt and 5 files kept, got %v\n%q", got, lab.List(t, runner.Temp))
	}
	r.check(j.End())
}

// Removing one name of a file renews the ctime of the others.
func TestSweepTakesEveryNameOfAFile(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner, options := r.runner(), lab.JobOptions{Image: r.image, Shell: wrapped, NoWipe: true}
	j := runner.StartJob(options)
	r.quiet(unwrapped(j, leavePrompts+"; for to in a b prompts/c _github_home/d; do ln prompts/root.prompt $to.prompt; done"))
	r.check(j.End())
	j = runner.StartJob(options)
	if got := j.Run(findPrompts); got.Stdout != "0\n" {
		t.Errorf("want no prompt, got %v\n%q", got, lab.List(t, runner.Temp))
	}
	r.check(j.End())
}

func TestSweepSparesALiveNeighbour(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: r.image, Env: endedByFinish})
	r.quiet(j.Do(lab.Step{Run: `touch "$RUNNER_TEMP/a.prompt"`, Shell: "stepshim exec --job a -- sh -e {0}"}))
	r.quiet(j.Do(lab.Step{Run: "true", Shell: "stepshim exec --job b -- sh -e {0}"}))
	r.exists(runner.Temp+"/a.prompt", true)
	r.check(j.End())
}
