package contained

import (
	"net"
	"strings"
	"time"

	"stepshim/test/hub"
	"stepshim/test/lab"
)

// A Case is a job that shows the disease without stepshim.
type Case struct {
	Name string
	// FailsItself says that the control's own job fails. Otherwise the next one on its work folder does.
	FailsItself bool
	workflow    func(image string) hub.Workflow
	cancelled   bool
}

// Every job begins as actions/checkout does, and looks for an earlier job's secret.
const checkOut = `rm -rf ./*; test -z "$(ls -A "$RUNNER_TEMP" | grep secret)"`

func steps(more ...hub.Step) []hub.Step { return append([]hub.Step{{Run: checkOut}}, more...) }

// Cases are in the order in which each job checks what the last one left.
var Cases = []Case{
	{Name: "job container", workflow: func(image string) hub.Workflow {
		return hub.Workflow{Container: &hub.Container{Image: image}, Steps: steps(
			hub.Step{Node: "console.log('node runs')"},
			hub.Step{Run: `build .; build /__w/_actions; build "$RUNNER_TEMP/secret"; build ~`})}
	}},
	{Name: "own docker run", workflow: func(string) hub.Workflow {
		return hub.Workflow{Steps: steps(hub.Step{Run: `docker run --rm --network none -v "$PWD:/src" "$IMAGE" build /src`})}
	}},
	{Name: "cancel", cancelled: true, workflow: func(string) hub.Workflow {
		return hub.Workflow{Steps: steps(hub.Step{
			Run: `exec docker run --network host -v "$PWD:/src" "$IMAGE" sh -ec "build /src; sleep 1d | nc $HOLD"`,
		})}
	}},
	{Name: "Docker action", FailsItself: true, workflow: func(image string) hub.Workflow {
		return hub.Workflow{Steps: steps(hub.Step{Image: image, Args: []string{"build", "."}}, hub.Step{Run: "rm -r out"})}
	}},
	{Name: "third user", FailsItself: true, workflow: func(image string) hub.Workflow {
		return hub.Workflow{Container: &hub.Container{Image: image, Options: "--user 1234"}, Steps: steps(
			hub.Step{Run: `echo PASSED=on >>"$GITHUB_ENV"`}, hub.Step{Run: `test "$PASSED" = on; build .`})}
	}},
}

// Run runs the case's job. image is a [lab.Engine.Workload] that the runner's engine has.
func (c Case) Run(t lab.T, r *hub.Runner, image string) hub.Result {
	t.Helper()
	hold, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	lab.Check(t, err)
	defer hold.Close()
	w := c.workflow(image)
	w.Env = map[string]string{"IMAGE": image, "HOLD": strings.Replace(hold.Addr().String(), ":", " ", 1)}
	j := r.Submit(w)
	if c.cancelled {
		lab.Check(t, hold.SetDeadline(time.Now().Add(lab.Patience)))
		held, err := hold.Accept()
		lab.Check(t, err)
		t.Cleanup(func() { held.Close() })
		j.Cancel()
	}
	return j.Wait()
}

// Expect is fatal unless the job has ended as wanted, and stepshim has had no complaint.
func Expect(t lab.T, what string, got hub.Result, want hub.Conclusion) {
	t.Helper()
	if got.Conclusion != want || strings.Contains(got.String(), "]stepshim:") {
		t.Fatalf("%s: want the job %s with no warning, got %v", what, want, got)
	}
}

func (c Case) plan() hub.Conclusion {
	if c.cancelled {
		return hub.Cancelled
	}
	return hub.Succeeded
}

// AllPass runs the cases in a row on a runner that has stepshim.
func AllPass(t lab.T, r *hub.Runner, image string) {
	t.Helper()
	for _, c := range Cases {
		Expect(t, c.Name, c.Run(t, r, image), c.plan())
	}
	Expect(t, "the last checkout", r.Submit(hub.Workflow{Steps: steps()}).Wait(), hub.Succeeded)
}

// ShowsDisease runs the case on a runner without stepshim, where a job must be denied a file.
func (c Case) ShowsDisease(t lab.T, r *hub.Runner, image string) {
	t.Helper()
	got := c.Run(t, r, image)
	if !c.FailsItself {
		Expect(t, c.Name, got, c.plan())
		got = r.Submit(hub.Workflow{Steps: steps()}).Wait()
	}
	if got.Conclusion != hub.Failed || !strings.Contains(got.String(), "denied") {
		t.Fatalf("%s: want the control to be denied a file, got %v", c.Name, got)
	}
}
