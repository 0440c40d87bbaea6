package job_test

import (
	"testing"

	"stepshim/test/lab"
)

// beforeItsContainer has script run in the temporary directory, as root, after the runner has begun
// its next job and before that has a container. It stands for whatever is still at work then.
func beforeItsContainer(r *rig, runner *lab.Runner, script string) *lab.Job {
	r.quiet(r.host(0, runner.Home, "mkfifo -m666 reached go"))
	lab.WriteFile(r, lab.UID, runner.Home+"/bin/docker", `#!/bin/sh
		if [ "$1" = create ]; then echo >~/reached; read _ <~/go; fi
		PATH=${PATH#*:} exec docker "$@"`, 0o755)
	r.quiet(r.host(lab.UID, runner.Dir, `sed -i "s,^,`+runner.Home+`/bin:," .path`))
	// The clock by which a container's start is known ticks every 10 ms. Creating one takes longer.
	late := lab.Start(r, lab.Command(0, "sh", "-ec", `read _ <"$0/reached"; trap 'echo >"$0/go"' EXIT; cd "$1"; `+script, runner.Home, runner.Temp))
	j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, NoWipe: true})
	late.Must()
	return j
}

func TestSweepTakesWhatADeadJobChangedLate(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: r.image, NoWipe: true})
	r.quiet(j.Run(leavePrompts))
	r.check(j.End())
	j = beforeItsContainer(r, runner, "touch prompts/late.prompt late.prompt") // A container is still writing.
	r.e.Must("exec", j.Container, "stepshim", "exec", "--", "true")            // before any step, as the PID 1 of images/base is
	if got := j.Run(findPrompts); got.Stdout != "0\n" {
		t.Errorf("want no prompt, got %v\n%q", got, lab.List(t, runner.Temp))
	}
	r.check(j.End())
}

func TestSweepSparesAHookThatEmptiedTemp(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	lab.WriteFile(r, lab.UID, runner.Home+"/hook.sh", `cd "$RUNNER_TEMP"; rm -r ./*; mkdir hook; touch hook/its.prompt`, 0o644)
	r.quiet(r.host(lab.UID, runner.Dir, "echo ACTIONS_RUNNER_HOOK_JOB_STARTED="+runner.Home+"/hook.sh >>.env"))
	j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: wrapped})
	r.prints(j.Run(findPrompts), "1")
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
