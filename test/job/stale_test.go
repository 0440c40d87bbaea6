package job_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

const (
	leavePrompts = `cd "$RUNNER_TEMP"; mkdir -m700 prompts; touch prompts/root.prompt runner.prompt ~/home.prompt; chown 1001 runner.prompt`
	findPrompts  = `find "$RUNNER_TEMP" -name '*.prompt' | wc -l`
)

// anthropics/claude-code-action#1287
func TestTwelveJobsWithNoWipe(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	for i := range 13 {
		j := runner.StartJob(lab.JobOptions{Repo: fmt.Sprint("acme/app", i%3), Image: r.image, Shell: wrapped, NoWipe: true, Env: endedByFinish})
		if i%4 == 1 { // The control: before the first wrapped step they are there.
			r.prints(unwrapped(j, findPrompts), "3")
		}
		got := j.Run(findPrompts + `; test -s "$0" -a -s "$GITHUB_EVENT_PATH" -a -f "$GITHUB_ENV"; ` + leavePrompts)
		if got.Status != 0 || got.Stdout != "0\n" || strings.Contains(got.Stderr, "earlier job") != (i > 0) {
			t.Errorf("job %d: want no prompt, and word of the sweep; got %v", i, got)
		}
		if i%2 == 1 { // The others are killed.
			r.quiet(finish(j))
		}
		r.check(j.End())
	}
}

// startWithHook starts a job on a runner whose job-started hook writes to the temporary directory.
func startWithHook(r *rig, runner *lab.Runner, name string) *lab.Job {
	lab.WriteFile(r, lab.UID, runner.Home+"/hook.sh", `touch "$RUNNER_TEMP/`+name+`"`, 0o644)
	r.quiet(r.host(lab.UID, runner.Dir, "echo ACTIONS_RUNNER_HOOK_JOB_STARTED="+runner.Home+"/hook.sh >>.env"))
	return runner.StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, NoWipe: true})
}

func TestSweepSparesTheCurrentJob(t *testing.T) {
	r := newRig(t, lab.Busybox)
	for _, mappings := range []bool{true, false} {
		runner := r.runner()
		start := func(hookFile string) *lab.Job {
			j := startWithHook(r, runner, hookFile)
			if !mappings {
				r.check(os.RemoveAll(runner.Work + "/_PipelineMapping"))
			}
			return j
		}
		j := start("hook.prompt")
		r.quiet(j.Run(leavePrompts + "; mkdir reused"))
		r.check(j.End())

		j = start("hook.kept")
		r.quiet(r.host(lab.UID, runner.Home, "mkdir old; touch -d @1000 old/moved.kept old; mv old "+runner.Temp))
		r.quiet(unwrapped(j, `touch ~/home.kept; cd "$RUNNER_TEMP"; touch -d @1000 step.kept reused/inside.kept`))
		r.quiet(action(j, r.entrypointImage(), `touch "$RUNNER_TEMP/action.kept"`))
		got := j.Run(findPrompts + `; find "$RUNNER_TEMP" -name '*.kept' | wc -l`)
		// Without the runner's mapping files, nothing tells its own old files from a hook's.
		want := map[bool]string{true: "0\n6\n", false: "3\n6\n"}[mappings]
		if got.Status != 0 || got.Stdout != want {
			t.Errorf("mappings %t: want %q prompts and files kept, got %v\n%q", mappings, want, got, lab.List(t, runner.Temp))
		}
		r.check(j.End())
	}
}

func TestSweepWithNoMappingsAfterAKilledJob(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner, options := r.runner(), lab.JobOptions{Image: r.image, NoWipe: true}
	j := runner.StartJob(options)
	r.quiet(j.Run(leavePrompts))
	r.check(j.End())
	j = runner.StartJob(options)
	r.check(os.RemoveAll(runner.Work + "/_PipelineMapping"))
	r.says(j.Do(lab.Step{Run: "true", Shell: wrapped}), 0, "that an earlier job left")
	// Nothing tells this one from a file of the current job's hook.
	r.prints(j.Run(`find "$RUNNER_TEMP" -name '*.prompt'`), "/__w/_temp/runner.prompt")
	r.check(j.End())
}

func TestSweepSparesALiveNeighbour(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: r.image})
	r.quiet(j.Do(lab.Step{Run: `touch "$RUNNER_TEMP/a.prompt"`, Shell: "stepshim exec --job a -- sh -e {0}"}))
	r.quiet(r.host(lab.UID, runner.Work, "touch _PipelineMapping/acme/app/PipelineFolder.json")) // The next job starts.
	j.Start(lab.Step{Run: "true", Shell: "stepshim exec --job b -- sh -e {0}"}).Must()
	r.exists(runner.Temp+"/a.prompt", true)
	r.check(j.End())
}
