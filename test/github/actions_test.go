package github_test

import (
	"strings"
	"syscall"
	"testing"

	"stepshim/test/lab"
)

func TestActionKeepsEntrypointAndCommand(t *testing.T) {
	t.Parallel()
	r := installed(t)
	image := r.Engine.Derive(busybox(r), `ENTRYPOINT ["echo", "entry"]`+"\n"+`CMD ["cmd"]`)
	j := r.StartJob(lab.JobOptions{})
	for want, step := range map[string]lab.Step{
		"entry cmd":        {Image: image},
		"entry --flag a b": {Image: image, Args: []string{"--flag", "a b"}},
		"":                 {Image: image, Entrypoint: "echo"},
		"own":              {Image: image, Entrypoint: "echo", Args: []string{"own"}},
		"stepshim":         action(image, "cat /proc/1/comm"),
	} {
		lab.Equal(t, "output", quiet(t, j, step), want)
	}
	exits(t, j.Do(action(image, "exit 9")), 9)
	end(t, j)
}

const outputs = `mkdir -p out/locked "$RUNNER_TEMP/out" ~/dir; touch out/locked/f ~/dir/f; chmod 0 out/locked`

func TestActionOutputsAreTheRunnersBeforeTheNextStep(t *testing.T) {
	t.Parallel()
	const use = `rm -r out "$RUNNER_TEMP/out"`
	r := installed(t)
	j := r.StartJob(lab.JobOptions{})
	quiet(t, j, action(busybox(r), outputs))
	j.Must(use)
	lab.Equal(t, "a later action", quiet(t, j, action(busybox(r), describe)), "0022 /github/home 770 0 dir")
	end(t, j)
	wantClean(t, r)

	control := plain(t)
	j = control.StartJob(lab.JobOptions{})
	quiet(t, j, action(busybox(r), outputs))
	has(t, exits(t, j.Run(use), 1), "Permission denied")
	end(t, j)
}

func TestActionImageWithAUser(t *testing.T) {
	t.Parallel()
	r := installed(t)
	image := r.Engine.Derive(busybox(r), "USER 1234")
	j := r.StartJob(lab.JobOptions{})
	ids := r.Engine.Must("run", "--rm", image, "sh", "-c", "id -u; id -G")
	lab.Equal(t, "the action's IDs", quiet(t, j, action(image, outputs+"; id -u; id -G")), ids)
	lab.Equal(t, "not handed back", strings.Join(lab.NotHandedBack(t, r.Work, lab.UID), "\n"), "")
	lab.Equal(t, "root's action", quiet(t, j, action(busybox(r), "ls ~/dir")), "f")
	end(t, j)
	wantClean(t, r)
}

func TestInterruptedAction(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*lab.Runner, *lab.Proc){
		"cancelled": func(_ *lab.Runner, step *lab.Proc) { step.Cancel() },
		"container killed": func(r *lab.Runner, step *lab.Proc) {
			r.Engine.Must("kill", r.Engine.Must("ps", "--quiet", "--filter", "label="+r.Label))
			step.Wait()
		},
		"client killed": func(r *lab.Runner, step *lab.Proc) {
			id := r.Engine.Must("ps", "--quiet", "--filter", "label="+r.Label)
			step.Signal(syscall.SIGKILL)
			r.Engine.Docker("wait", id) // it may be gone already
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := installed(t)
			j := r.StartJob(lab.JobOptions{})
			step := j.Start(action(busybox(r), outputs+"; echo ready; sleep 1000"))
			step.WaitLine("ready")
			interrupt(r, step)
			lab.Equal(t, "not handed back", strings.Join(lab.NotHandedBack(t, r.Work, lab.UID), "\n"), "")
			lab.Equal(t, "a later action's HOME", quiet(t, j, action(busybox(r), "ls ~/dir")), "f")
			end(t, j)
			wantClean(t, r)
		})
	}
}
