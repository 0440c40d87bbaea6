package hub_test

import (
	"reflect"
	"testing"

	"stepshim/test/hub"
	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func expect(t *testing.T, got hub.Result, job hub.Conclusion, steps ...hub.StepResult) {
	t.Helper()
	for i := range got.Steps {
		got.Steps[i].Name = ""
	}
	if got.Conclusion != job || !reflect.DeepEqual(got.Steps, steps) {
		t.Errorf("got %v\nwant %v", got, hub.Result{Conclusion: job, Steps: steps})
	}
}

func passed(output string) hub.StepResult {
	return hub.StepResult{Conclusion: hub.Succeeded, Output: output}
}

func TestEachKindOfStepReportsItsStatusAndOutput(t *testing.T) {
	t.Parallel()
	r := hub.NewRunner(t, lab.Default(t))
	image := r.Engine.Image(lab.Busybox)
	got := r.Submit(hub.Workflow{Container: &hub.Container{Image: image, Options: "--user 1234"}, Steps: []hub.Step{
		{Run: `id -u; echo "::warning::$REPO"`, Env: map[string]string{"REPO": "${{ github.repository }}"}},
		{Node: `console.log(process.cwd())`},
		{Image: image, Args: []string{"sh", "-c", "echo \"a  b\"\npwd"}},
		{Run: `echo oops >&2; exit 3`},
		{Run: `true`},
	}}).Wait()
	expect(t, got, hub.Failed, passed("1234\n##[warning]acme/app\n"), passed("/__w/app/app\n"), passed("a  b\n/github/workspace\n"),
		hub.StepResult{Conclusion: hub.Failed, Status: 3, Output: "oops\n"}, hub.StepResult{Conclusion: hub.Skipped})
}

func TestTheRunnerGoesOnAfterACancelAndAfterAKill(t *testing.T) {
	t.Parallel()
	r := hub.NewRunner(t, lab.Default(t))
	held := func(name string) *hub.Job {
		hold := hub.NewHold(t, r.Home+"/"+name)
		j := r.Submit(hub.Workflow{Steps: []hub.Step{{Run: "id -u"}, {Run: "exec cat " + hold.Path}}})
		if !j.Reaches(hold) {
			t.Fatal(j.Wait())
		}
		return j
	}
	j := held("first")
	j.Cancel()
	expect(t, j.Wait(), hub.Cancelled, passed("1001\n"), hub.StepResult{Conclusion: hub.Cancelled, Output: "##[error]The operation was canceled.\n"})
	j = held("second")
	j.KillWorker(1)
	expect(t, j.Wait(), hub.Failed, passed("1001\n"), hub.StepResult{Conclusion: hub.Unfinished})
	expect(t, r.Submit(hub.Workflow{Steps: []hub.Step{{Run: "true"}}}).Wait(), hub.Succeeded, passed(""))
}
