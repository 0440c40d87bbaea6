package github_test

import (
	"fmt"
	"testing"

	"stepshim/test/lab"
)

const (
	leavePrompt = `mkdir -p "$RUNNER_TEMP/prompts"; echo review >"$RUNNER_TEMP/prompts/prompt.txt"`
	readPrompt  = `cat "$RUNNER_TEMP/prompts/prompt.txt" 2>/dev/null || true`
)

// sightings counts the jobs that see a prompt, of those that follow the one that left it.
func sightings(t *testing.T, r *lab.Runner, firstImage string, jobs int) (seen int) {
	j := r.StartJob(lab.JobOptions{Image: firstImage, NoWipe: true})
	j.Must(leavePrompt)
	end(t, j)
	for i := range jobs {
		j := r.StartJob(lab.JobOptions{Repo: fmt.Sprint("acme/app", i%3), Image: busybox(r), NoWipe: true})
		if j.Must(readPrompt) != "" {
			seen++
		}
		end(t, j)
	}
	return seen
}

func TestNoLaterJobSeesAPrompt(t *testing.T) {
	t.Parallel()
	image := lab.Default(t).Image(lab.Busybox)
	lab.Equal(t, "jobs that see root's prompt", sightings(t, installed(t), image, 12), 0)
	lab.Equal(t, "jobs that see the runner's prompt", sightings(t, installed(t), "", 1), 0)
	lab.Equal(t, "with no hooks", sightings(t, withoutHooks(t), image, 1), 0)
	lab.Equal(t, "in the control", sightings(t, plain(t), image, 2), 2)
}

func TestSweepKeepsTheCurrentJobsFiles(t *testing.T) {
	t.Parallel()
	r := plain(t)
	addHook(t, r, "STARTED", `echo hook >"$RUNNER_TEMP/hook"; touch -d 2001-01-01 "$RUNNER_TEMP/hook"; echo A=variable >>"$GITHUB_ENV"`)
	j := r.StartJob(lab.JobOptions{Image: busybox(r), NoWipe: true})
	j.Must(leavePrompt + `; chmod 700 "$RUNNER_TEMP/prompts"`)
	end(t, j)

	j = install(t, r).StartJob(lab.JobOptions{Image: busybox(r), NoWipe: true})
	has(t, j.Log(), "that an earlier job left")
	j.Must(`echo step >"$RUNNER_TEMP/step"; test -s "$GITHUB_EVENT_PATH"`)
	quiet(t, j, action(busybox(r), `echo action >"$RUNNER_TEMP/action"`))
	lab.Equal(t, "the job sees", j.Must(`cd "$RUNNER_TEMP"; echo $A $(cat hook step action); `+readPrompt), "variable hook step action")
	end(t, j)
}
