package github_test

import (
	"testing"

	"stepshim/test/lab"
)

var switchedOff = map[string]string{"STEPSHIM_DISABLE": "1"}

// Without stepshim, this engine gives an exec the umask 0000.
const umaskAndFirstProcess = "echo $(umask) $(cat /proc/1/comm)"

func TestDisabledJobIsLeftAloneAndTheRunnerCleaned(t *testing.T) {
	t.Parallel()
	for where, c := range map[string]struct {
		options lab.JobOptions
		want    string
	}{
		"container.env": {lab.JobOptions{ContainerEnv: switchedOff}, "0000 tail"},
		"env":           {lab.JobOptions{Env: switchedOff}, "0000 stepshim"}, // the runner tells only the steps
	} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			r := installed(t)
			c.options.Image = busybox(r)
			j := r.StartJob(c.options)
			lab.Equal(t, "the step", quiet(t, j, lab.Step{Run: litter + umaskAndFirstProcess}), c.want)
			end(t, j)
			wantClean(t, r)

			j = r.StartJob(inBusybox(r))
			lab.Equal(t, "the next job's step", j.Must(umaskAndFirstProcess), "0022 stepshim")
			end(t, j)
			jobs := logged(t, r, 2)
			lab.Equal(t, "logged as disabled", [2]bool{jobs[0].Disabled, jobs[1].Disabled}, [2]bool{true, false})
			logged(t, r, 0, "--trouble")
		})
	}
}

func TestDisabledActionIsLeftAloneAndTheRunnerCleaned(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(lab.JobOptions{})
	step := action(busybox(r), "cat /proc/1/comm; "+litter)
	lab.Equal(t, "control", quiet(t, j, step), "stepshim")
	j.Must("rm -r litter")
	step.Env = switchedOff
	lab.Equal(t, "its first process", quiet(t, j, step), "sh")
	end(t, j)
	wantClean(t, r)
	has(t, ctl(t, r, 0, "log", r.Dir), "STEPSHIM_DISABLE")
}

func TestJobCanOverruleTheOperatorsOffSwitch(t *testing.T) {
	t.Parallel()
	r := plain(t)
	ctl(t, r, 0, "install", "github", "--env", "STEPSHIM_DISABLE=1", r.Dir)
	for want, env := range map[string]map[string]string{"0000 tail": nil, "0022 stepshim": {"STEPSHIM_DISABLE": "0"}} {
		j := r.StartJob(lab.JobOptions{Image: busybox(r), ContainerEnv: env})
		lab.Equal(t, "the step", j.Must(umaskAndFirstProcess), want)
		end(t, j)
	}
}
