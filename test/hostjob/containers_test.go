package hostjob_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"stepshim/test/lab"
)

// begin is how a recipe starts a job, and puts the wrapper on its PATH. Steps run in the directory.
const begin = `cd "$DIR"; bin=$("$CTL" job begin --print-path "$DIR"); PATH=$bin:$PATH` + "\n"

// attachTwo leaves clients attached to $NAME, and to $OTHER, which has --rm. It starts them as Jenkins
// starts every step.
const attachTwo = `for flags in "--name $NAME" "--name $OTHER --rm"; do
	{ nohup sh -c "docker run $flags --network none $IMAGE serve /tmp" 2>&1 & } | grep -wm1 ready
done
`

// Each result of a job has its own effect on the containers of attachTwo.
const (
	succeeded = "running, running"
	failed    = "running, stopped"
	cutShort  = "gone, stopped"
)

// withOther gives the user's scripts a second container's name, and returns a function that gives the
// states of both.
func (u *user) withOther() (states func() string) {
	other := u.e.Name()
	u.env = append(u.env, "OTHER="+other)
	// The engine removes a stopped container that has --rm in its own time.
	stopped := strings.NewReplacer("exited", "stopped", "removing", "stopped", lab.Gone, "stopped")
	return func() string { return u.e.State(u.name) + ", " + stopped.Replace(u.e.State(other)) }
}

func TestResultOfBeginAndEndDecidesWhatIsStopped(t *testing.T) {
	const end = ` "$CTL" job end "$DIR"`
	for call, want := range map[string]string{
		end: succeeded,
		`"$CTL" job end --result succeeded "$DIR"`: succeeded,
		`"$CTL" job end --result failed "$DIR"`:    failed,
		`"$CTL" job end --result cancelled "$DIR"`: cutShort,
		`"$CTL" job begin "$DIR";` + end:           cutShort,

		"CI_JOB_STATUS=success" + end:                                     succeeded,
		"CI_JOB_STATUS=failed" + end:                                      failed,
		"CI_JOB_STATUS=canceled" + end:                                    cutShort,
		"BUILDKITE_COMMAND_EXIT_STATUS=0" + end:                           succeeded,
		"BUILDKITE_COMMAND_EXIT_STATUS=3" + end:                           failed,
		"AGENT_JOBSTATUS=SucceededWithIssues" + end:                       succeeded,
		"AGENT_JOBSTATUS=Failed" + end:                                    failed,
		"AGENT_JOBSTATUS=Canceled" + end:                                  cutShort,
		`CI_JOB_STATUS=canceled "$CTL" job end --result succeeded "$DIR"`: succeeded,
	} {
		t.Run(strings.NewReplacer(`"$CTL" `, "", ` "$DIR"`, "").Replace(strings.TrimSpace(call)), func(t *testing.T) {
			u := newUser(t)
			states := u.withOther()
			result := u.exits(u.sh(begin+attachTwo+call), 0)
			lab.Equal(u, "the containers", states(), want)
			if want != cutShort {
				u.has(result.Stderr, u.name)
			}
		})
	}
}

func TestWrapperKnowsItsJobOutsideTheDirectory(t *testing.T) {
	u := newUser(t)
	states := u.withOther()
	u.exits(u.sh(begin+"cd\n"+attachTwo+`"$CTL" job end --result cancelled "$DIR"`), 0)
	lab.Equal(u, "the containers", states(), cutShort)
}

func TestEndRefusesAnUnknownResult(t *testing.T) {
	u := newUser(t)
	u.has(u.exits(u.sh(`"$CTL" job end --result fine "$DIR"`), 2).Stderr, "cancelled")
}

func TestStatusOfRunDecidesWhatIsStopped(t *testing.T) {
	const exitsWell = "trap 'kill $!; exit 0' TERM; sleep 1d & echo waiting; wait"
	for name, c := range map[string]struct{ last, want string }{
		"exit 0":                {"exit 0", succeeded},
		"exit 255":              {"exit 255", failed},
		"the command is killed": {"kill -KILL $$", cutShort},
		"TERM, and then exit 0": {exitsWell, cutShort},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			states := u.withOther()
			job := u.start(attachTwo + c.last)
			if job.Says("waiting") {
				job.Signal(syscall.SIGTERM)
			}
			job.Wait()
			lab.Equal(u, "the containers", states(), c.want)
		})
	}
}

func TestRemoveContainers(t *testing.T) {
	const steps = `docker network create "$NAME" >/dev/null
docker run -d --name "$NAME" --network "$NAME" -v /anonymous -v "$NAME:/named" "$IMAGE" sleep 1d >/dev/null
docker run --name "$OTHER" --network none -v "$DIR:/src" "$IMAGE" build /src
docker inspect --format '{{range .Mounts}}{{if eq .Destination "/anonymous"}}{{.Name}}{{end}}{{end}}' "$NAME"`
	for name, c := range map[string]struct {
		script  string
		removed bool
	}{
		"run":     {`"$CTL" job run --remove-containers "$DIR" -- sh -ec "$STEPS"`, true},
		"begin":   {strings.Replace(begin, "begin", "begin --remove-containers", 1) + `sh -ec "$STEPS"; "$CTL" job end "$DIR"`, true},
		"control": {`"$CTL" job run "$DIR" -- sh -ec "$STEPS"`, false},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			exited := u.e.Name()
			u.env = append(u.env, "OTHER="+exited, "STEPS="+steps)
			anonymous := strings.TrimSpace(u.exits(u.sh(c.script), 0).Stdout)
			for _, thing := range [][2]string{{"container", u.name}, {"container", exited}, {"network", u.name}, {"volume", anonymous}} {
				lab.Equal(u, thing[0]+" "+thing[1]+" is gone", u.e.Docker(thing[0], "inspect", thing[1]).Status != 0, c.removed)
			}
			u.e.Must("volume", "inspect", u.name)
			u.wantHandedBack()
		})
	}
}

func TestDeploymentsDataIsKeptUntilABareEnd(t *testing.T) {
	u := newUser(t)
	u.exits(u.sh(begin+build+"; "+deploy), 0)
	u.awaitServer()
	lab.Check(t, os.Chown(u.dir+"/pgdata/out/file", 999, 999))
	u.has(u.job("end").Stderr, u.name)
	lab.Equal(u, "the container", u.e.State(u.name), "running")
	owners := func() string {
		return strings.Join(strings.Fields(lab.Start(t, lab.Command(0, "stat", "-c", "%u", u.dir+"/out/file", u.dir+"/pgdata", u.dir+"/pgdata/out/file")).Must()), " ")
	}
	lab.Equal(u, "owners while it runs", owners(), "1001 0 999")

	u.exits(u.sh(begin+`docker rm --force "$NAME"; "$CTL" job end --result failed "$DIR"`), 0)
	lab.Equal(u, "after the job that took it down", owners(), "1001 1001 999")
	u.has(u.job("begin").Stderr, u.name)
	u.job("end")
	lab.Equal(u, "after one more job", owners(), "1001 1001 999")
	u.exits(u.sh(`BUILDKITE_PIPELINE_SLUG=app "$CTL" job end "$DIR"`), 0)
	lab.Equal(u, "after a recipe's second end", owners(), "1001 1001 999")
	u.job("end")
	u.wantHandedBack()
}
