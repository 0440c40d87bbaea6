package runtime

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"stepshim/test/lab"
)

// A way is a runner whose jobs get stepshim by one of the ways in. The tests in this file hold the
// docker wrapper and the image's own shim to the same outcome as the runtime.
type way struct {
	*lab.Runner
	t     *testing.T
	image string
	shell string // It is set where the workflow must call the shim itself.
}

func byRuntime(t *testing.T) way {
	h := newHost(t, false)
	return way{h.runner, t, h.Image(lab.Busybox), ""}
}

func byWrapper(t *testing.T) way {
	r := lab.NewRunner(t, lab.Default(t))
	succeeds(t, r.Run(lab.Ctl(t), "install", "github", r.Dir))
	return way{r, t, r.Engine.Image(lab.Busybox), ""}
}

func byImage(t *testing.T) way {
	e := lab.Default(t)
	return way{lab.NewRunner(t, e), t, withEntrypoint(e), "stepshim exec -- sh -e {0}"}
}

func withEntrypoint(e *lab.Engine) string {
	return e.Derive(e.WithShim(e.Image(lab.Busybox)), `ENTRYPOINT ["stepshim", "--"]`)
}

type ways map[string]func(*testing.T) way

var (
	hostWays = ways{"runtime": byRuntime, "wrapper": byWrapper}
	allWays  = ways{"runtime": byRuntime, "wrapper": byWrapper, "image": byImage}
)

func (all ways) each(t *testing.T, test func(*testing.T, way)) {
	t.Parallel()
	for name, prepare := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, prepare(t))
		})
	}
}

// start starts a container job with no wipe, which could cover for stepshim.
func (w way) start() *lab.Job {
	w.t.Helper()
	return w.StartJob(lab.JobOptions{Image: w.image, Shell: w.shell, NoWipe: true})
}

// end ends a job from start, which must leave no HOME and nothing of root's.
func (w way) end(j *lab.Job) {
	w.t.Helper()
	if w.shell != "" {
		j.Start(lab.Step{Run: "stepshim finish", Shell: "sh"}).Must()
	}
	check(w.t, j.End())
	jobHasEnded(w.t, w.Runner)
}

func jobHasEnded(t *testing.T, r *lab.Runner) {
	t.Helper()
	var inHome []string
	for _, path := range lab.List(t, r.Temp) {
		if strings.HasPrefix(path, "_github_home/") {
			inHome = append(inHome, path)
		}
	}
	none(t, "left in HOME", inHome)
	lab.WantHandedBack(t, r.Work)
}

func TestStepsAfterOneThatExportedItsEnvironment(t *testing.T) {
	allWays.each(t, func(t *testing.T, w way) {
		j := w.start()
		j.Must(`touch ~/token; CARRIED=yes env >>"$GITHUB_ENV"`)
		lab.Equal(t, "a later step", j.Must("echo $CARRIED $(umask) $(ls ~); "+litter), "yes 0022 token")
		if w.shell != "" { // Nothing is sure to end this job, so each step hands back.
			lab.WantHandedBack(t, j.Workspace)
			strict := j.Do(lab.Step{Run: "mknod device c 1 3", Env: map[string]string{"STEPSHIM_STRICT": "true"}})
			lab.Equal(t, "status of a strict step that leaves a device", strict.Status, 125)
			j.Must("rm device")
		}
		w.end(j)
	})
}

func TestContainerWithTheJobsVolumesLeavesItsHome(t *testing.T) {
	allWays.each(t, func(t *testing.T, w way) {
		j := w.start()
		const describe = `cd; stat -c '%n %u %a' . .ssh .ssh/key; cat .ssh/key "$RUNNER_TEMP/note"`
		before := j.Must(`mkdir -m700 ~/.ssh; echo key >~/.ssh/key; echo note >"$RUNNER_TEMP/note"; ` + describe)
		images := []string{w.Engine.Image(lab.Busybox), withEntrypoint(w.Engine)}
		for _, image := range images {
			for _, home := range []string{"/root", "/github/home"} {
				seen := w.Engine.Must("run", "--rm", "--network=none", "--volumes-from", j.Container, "-e", "HOME="+home, image, "cat", "/github/home/.ssh/key")
				lab.Equal(t, "the other container reads", seen, "key")
				lab.Equal(t, "the job's files after it", j.Must(describe), before)
			}
		}
		w.end(j)
	})
}

// Background steps run side by side.
func TestTwoActionsOfDifferentUsersAtOnce(t *testing.T) {
	allWays.each(t, func(t *testing.T, w way) {
		images := map[string]string{"root": w.image, "runner": w.Engine.Derive(w.image, fmt.Sprint("USER ", lab.UID))}
		for i, order := range []struct{ starts, ends [2]string }{
			{[2]string{"root", "runner"}, [2]string{"root", "runner"}},
			{[2]string{"runner", "root"}, [2]string{"runner", "root"}},
			{[2]string{"runner", "root"}, [2]string{"root", "runner"}},
		} {
			j := w.StartJob(lab.JobOptions{Repo: fmt.Sprint("acme/app", i)})
			actions, gates := map[string]*lab.Proc{}, map[string]func(){}
			const script = `mkdir -m700 ~/$0; echo before >~/$0/note; echo ready; read -r _ <$0; echo after >>~/$0/note; mv ~/$0/note ~/$0.note; cat ~/$0.note`
			for _, user := range order.starts {
				gates[user] = lab.Gate(t, j.Workspace+"/"+user)
				actions[user] = j.Start(lab.Step{Image: images[user], Args: []string{"sh", "-ec", script, user}})
				actions[user].WaitLine("ready")
			}
			for _, user := range order.ends {
				gates[user]()
				if got := actions[user].Wait(); got.Status != 0 || got.Stdout != "ready\nbefore\nafter\n" {
					t.Errorf("%+v: the action of %s: %v", order, user, got)
				}
			}
			check(t, j.End())
			jobHasEnded(t, w.Runner)
		}
	})
}

func TestLeftoversFromBeforeTheClockWasSetBack(t *testing.T) {
	allWays.each(t, func(t *testing.T, w way) {
		for _, dir := range []string{w.Temp, w.Temp + "/_github_home", w.Work + "/app/app"} {
			lab.WriteFile(t, lab.UID, dir+"/own.old", "", 0o644)
			lab.WriteFile(t, 0, dir+"/dir.old/file.old", "", 0o444)
		}
		lab.MoveToDisk(t, w.Work, lab.DiskTimes{Ahead: time.Hour})
		j := w.start()
		if found := j.Must(`find "$RUNNER_TEMP" -name '*.old'`); strings.HasSuffix(t.Name(), "/wrapper") { // Only its hook needs no clock.
			lab.Equal(t, "the job finds", found, "")
		}
		w.end(j)
		lab.Equal(t, "the workspace", strings.Join(lab.List(t, j.Workspace), " "), "dir.old dir.old/file.old own.old")
	})
}

func TestJobEndsBesideAMountThatNeverAnswers(t *testing.T) {
	hostWays.each(t, func(t *testing.T, w way) {
		j := w.start()
		j.Must(litter)
		// Less than the 30 seconds after which Docker stops waiting for a runtime.
		const limit = 25 * time.Second
		giveUp := time.AfterFunc(limit, lab.StallMount(t, j.Workspace+"/remote"))
		w.end(j)
		if !giveUp.Stop() {
			t.Errorf("the job ended only when the mount was cut off, after %v", limit)
		}
	})
}

// The runner's wipe fails on the prompt in silence: https://github.com/anthropics/claude-code-action/issues/1287.
func TestNextJobSeesNoPromptWhereTheWipeRuns(t *testing.T) {
	const leave = `cd "$RUNNER_TEMP"; umask 022; mkdir open; mkdir -m 700 shut; touch open/a.prompt shut/b.prompt c.prompt ~/d.prompt`
	allWays.each(t, func(t *testing.T, w way) {
		for ending, end := range map[string]func(*lab.Job){
			"it ended":              func(j *lab.Job) { check(t, j.End()) },
			"Ctrl-C":                (*lab.Job).Interrupt,
			"its worker was killed": (*lab.Job).KillWorker,
		} {
			for _, shell := range slices.Compact([]string{w.shell, ""}) { // An action's steps pass by the workflow's shell.
				j := w.StartJob(lab.JobOptions{Image: w.image, Shell: w.shell})
				j.Must("true")
				j.Start(lab.Step{Run: leave, Shell: cmp.Or(shell, "sh")}).Must()
				end(j)
				j = w.StartJob(lab.JobOptions{Repo: "acme/other", Image: w.image, Shell: w.shell})
				lab.Equal(t, fmt.Sprintf("found after %s, with the shell %q", ending, shell), j.Must(`find "$RUNNER_TEMP" -name '*.prompt'`), "")
				check(t, j.End())
			}
		}
	})
}

// One directory that the runner cannot list ends its wipe, so that files of its own can stay too.
func TestNextJobSeesNoPromptThatWasHandedBack(t *testing.T) {
	allWays.each(t, func(t *testing.T, w way) {
		options := lab.JobOptions{Image: w.image, Shell: w.shell}
		j := w.StartJob(options)
		j.Must(`mkdir -m 700 ~/.ssh; cd "$RUNNER_TEMP"; mkdir 0-early z-late; touch 0-early/a.prompt z-late/b.prompt`)
		check(t, j.End())
		j = w.StartJob(options)
		lab.Equal(t, "the next job finds", j.Must(`find "$RUNNER_TEMP" -name '*.prompt'`), "")
		check(t, j.End())
	})
}
