package github_test

import (
	"strings"
	"testing"

	"stepshim/test/lab"
)

// warnings returns the job's annotations, one a line.
func warnings(j *lab.Job) (text string) {
	for _, a := range j.Annotations() {
		text += a.Message + "\n"
	}
	return text
}

func TestBadSettingIsNamedOnceAndTheRunnerCleaned(t *testing.T) {
	t.Parallel()
	bad := map[string]string{"STEPSHIM_UMASK": "abc", "STEPSHIM_UMSK": "077"}
	for where, options := range map[string]lab.JobOptions{"container.env": {ContainerEnv: bad}, "env": {Env: bad}} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			r := installed(t)
			options.Image = busybox(r)
			j := r.StartJob(options)
			lab.Equal(t, "umask", j.Must(litter+"umask"), "0022")
			j.Must("true")
			must(t, j.End())
			wantClean(t, r)
			for name := range bad {
				lab.Equal(t, "annotations that name "+name+" in\n"+warnings(j), strings.Count(warnings(j), name), 1)
			}
			lacks(t, j.Log(), "::warning::", "No such exec")
			ctl(t, r, 0, "doctor", r.Dir) // it is the author's mistake, and no fault of the runner
		})
	}
}

func TestFallbackInCreateReachesAuthorAndOperator(t *testing.T) {
	t.Parallel()
	r := installed(t)
	write(t, r.Dir+"/.stepshim/stepshim", absent)
	j := r.StartJob(inBusybox(r))
	j.Must(litter)
	j.Must("true")
	must(t, j.End())
	lacks(t, j.Log(), "::warning::")
	wantClean(t, r)
	lab.Equal(t, "annotations", strings.Count(warnings(j), "runs without stepshim"), 1)
	has(t, strings.Join(logged(t, r, 1, "--trouble")[0].Trouble, " "), "runs without stepshim")

	said := examine(t, install(t, r))
	lab.Equal(t, "findings", said.Findings, 1)
	lab.Equal(t, "findings about recent jobs", len(said.findings("jobs")), 1)
}

// The runner's rm is followed by no step, so only a hook can still annotate.
func TestTroubleAtTheEndIsAnnotatedByTheCompletedHook(t *testing.T) {
	t.Parallel()
	r := plain(t)
	addHook(t, r, "COMPLETED", "true")
	j := install(t, r).StartJob(inBusybox(r))
	j.Must("mknod device c 1 3")
	must(t, j.End())
	lab.Equal(t, "annotations in\n"+warnings(j), strings.Count(warnings(j), "delete it with rm"), 1)
	lab.Equal(t, "the job", logged(t, r, 1, "--trouble")[0].Summary(), "github, acme/app, build, finished, job")
}

func TestTypoInOptionsGivesDockersErrorOnce(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j, err := r.TryJob(lab.JobOptions{Image: busybox(r), Options: "--memroy 1g"})
	lab.Equal(t, "the job failed", err != nil, true)
	end(t, j)
	lab.Equal(t, "Docker's errors in\n"+j.Log(), strings.Count(j.Log(), "unknown flag: --memroy"), 1)
	lacks(t, j.Log()+warnings(j), "doctor")
	logged(t, r, 0, "--trouble")
}
