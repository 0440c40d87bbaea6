package github_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// Parts of scripts. Each of the site's containers prints "ready" once it has written its first files.
const (
	named       = ` --network none --name "$NAME" `
	serveSource = named + `-v "$PWD:/src" "$IMAGE" serve /src`
	serveAlone  = named + `"$IMAGE" serve /tmp`
	sudoCompose = `sudo "$COMPOSE" `
	waitForEver = "echo ready; exec sleep 1d"
)

var (
	database = compose("serve", "./pgdata")
	// untilReady follows a call that detaches.
	untilReady = "\n" + inBackground(`docker logs --follow "$NAME"`)
)

// inBackground leaves a client running, once it has printed "ready".
func inBackground(client string) string {
	return "{ nohup " + client + " 2>&1 & } | grep -wm1 ready\n"
}

// A finish runs a job's last step, which prints "ready" and goes on, and then ends the job.
type finish func(s *site, j *lab.Job, last string)

// A job that succeeds or fails has no use for a step that never ends.
func succeeds(s *site, j *lab.Job, _ string) { must(s.t, j.End()) }

func fails(s *site, j *lab.Job, _ string) {
	exits(s.t, j.Run("exit 1"), 1)
	must(s.t, j.End())
}

func startLast(j *lab.Job, last lab.Step) *lab.Proc {
	if last.Run == "" {
		last.Run = waitForEver
	}
	step := j.Start(last)
	step.WaitLine("ready")
	return step
}

func isCancelled(s *site, j *lab.Job, last string) {
	startLast(j, lab.Step{Run: last}).CancelAtOnce()
	must(s.t, j.End())
}

func isCancelledBetweenSteps(s *site, j *lab.Job, _ string) {
	j.CancelBetweenSteps()
	must(s.t, j.End())
}

// The step has continue-on-error, so the runner's result is a success.
func hasAStepTimeOut(s *site, j *lab.Job, last string) {
	startLast(j, lab.Step{Run: last, ContinueOnError: true}).TimeOut()
	must(s.t, j.End())
}

func losesItsWorker(s *site, j *lab.Job, last string) {
	startLast(j, lab.Step{Run: last})
	j.KillWorker()
	s.AwaitCleanUp()
}

// The states that count as stopped for a container that the engine then removes in its own time.
const stoppedOrGone = "exited removing " + lab.Gone

func (s *site) wantState(container, allowed string) {
	s.t.Helper()
	if state := s.Engine.State(container); !slices.Contains(strings.Fields(allowed), state) {
		s.t.Errorf("container %s is %s, want %s", container, state, allowed)
	}
}

func (s *site) lastLogged() lab.LoggedJob {
	s.t.Helper()
	jobs := lab.ReadLog(s.t, s.Run(lab.Ctl(s.t), "log", "--json", s.Dir))
	if len(jobs) == 0 {
		s.t.Fatal("no job has been logged")
	}
	return jobs[len(jobs)-1]
}

// A story is a job that starts the site's container in its first step or in its last.
type story struct {
	first, last string
	finish      finish
	want        string // The states that the container may then have.
}

func (c story) run(s *site) {
	s.t.Helper()
	lab.AllowSudo(s.t)
	j := s.job()
	if c.first != "" {
		j.Must(c.first)
	}
	c.finish(s, j, c.last)
}

// sysown/proxysql#6049
func TestAttachedContainerIsStopped(t *testing.T) {
	t.Parallel()
	const ignoresTERM = named + `-v "$PWD:/src" "$IMAGE" sh -c 'serve /src; true'`
	for name, c := range map[string]story{
		"docker run, cancelled":                {"", "docker run" + serveSource, isCancelled, lab.Gone},
		"docker run, timed out":                {"", "docker run" + serveSource, hasAStepTimeOut, lab.Gone},
		"docker run, worker killed":            {"", "docker run" + serveSource, losesItsWorker, lab.Gone},
		"docker run that ignores TERM":         {"", "docker run" + ignoresTERM, isCancelled, lab.Gone},
		"docker run with no mount":             {"", "docker run --cidfile id" + serveAlone, isCancelled, lab.Gone},
		"docker run &, then a cancel":          {inBackground("docker run" + serveSource), "", isCancelledBetweenSteps, lab.Gone},
		"docker run --rm &, then a failure":    {inBackground("docker run --rm" + serveSource), "", fails, stoppedOrGone},
		"docker start --attach":                {"docker create" + serveSource, `docker start -a "$NAME"`, isCancelled, stoppedOrGone},
		"sudo docker run, worker killed":       {"", "sudo docker run" + serveSource, losesItsWorker, "exited"},
		"compose up, cancelled":                {"", database + "docker compose up", isCancelled, "exited"},
		"compose up with no mount":             {"", compose("serve", "") + "docker-compose up", losesItsWorker, "exited"},
		"sudo docker-compose up":               {"", database + sudoCompose + "up", isCancelled, "exited"},
		"compose run of a command that has -d": {"", database + `docker compose run --rm --name "$NAME" db serve /data -d x=1`, isCancelled, stoppedOrGone},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorkload(t, plain(t)).install()
			c.run(s)
			s.wantState(s.name, c.want)
			job := s.lastLogged()
			has(t, strings.Join(append(job.Stopped, job.Removed...), " "), s.name)
			wantClean(t, s.Runner)
		})
	}
	t.Run("control", func(t *testing.T) {
		t.Parallel()
		s := newWorkload(t, plain(t))
		story{last: "docker run" + serveSource, finish: isCancelled}.run(s)
		s.wantState(s.name, "running")
		s.wantNextCheckout()
	})
}

func TestAnyOtherContainerIsLeftRunningAndNamed(t *testing.T) {
	t.Parallel()
	const task = `echo "  task: {image: $IMAGE, profiles: [task], depends_on: [db]}" >>compose.yaml
docker compose run --rm task sh -c 'exit 255' || test $? = 255
`
	exitsTheFirstTime := compose(`sh -c 'test -e /data/out && exec serve /data; build /data'`, "./pgdata")
	for name, c := range map[string]story{
		"docker run -d --rm, then a cancel":         {first: "docker run -d --rm" + serveSource + untilReady, finish: isCancelled},
		"docker run -d, worker killed":              {first: "docker run -d" + serveAlone, finish: losesItsWorker},
		"docker run --rm &, then a success":         {first: inBackground("docker run --rm" + serveSource), finish: succeeds},
		"docker run &, then a failure":              {first: inBackground("docker run" + serveSource), finish: fails},
		"sudo docker run --rm &, then a failure":    {first: inBackground("sudo docker run --rm" + serveSource), finish: fails},
		"nohup compose up &, then a failure":        {first: database + inBackground("docker compose up"), finish: fails},
		"compose up -d after a task that exits 255": {first: database + task + "docker compose up -d", finish: succeeds},
		"compose up -d after an attached up":        {first: exitsTheFirstTime + "docker compose up; docker compose up -d", finish: isCancelled},
		"compose up -d beside a cancelled run":      {first: database + sudoCompose + "up -d", last: "docker compose run --rm db serve /tmp", finish: isCancelled},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorkload(t, plain(t)).install()
			c.run(s)
			s.wantState(s.name, "running")
			lab.Equal(t, "what the log says was left running", strings.Join(s.lastLogged().LeftRunning, " "), s.name)
		})
	}
}

func TestExitedContainerKeepsNothingAndGoesOnlyAfterACancel(t *testing.T) {
	t.Parallel()
	const build = "docker run" + named + `-v "$PWD:/src" "$IMAGE" sh -c 'build /src; chown 999 /src/out/file'`
	for name, c := range map[string]story{
		"success": {build, "", succeeds, "exited"},
		"failure": {build, "", fails, "exited"},
		"cancel":  {build, "", isCancelled, lab.Gone},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorkload(t, plain(t)).install()
			c.run(s)
			s.wantState(s.name, c.want)
			wantClean(t, s.Runner)
		})
	}
}

func TestNextJobStopsWhatAKilledServiceWasAttachedTo(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install()
	j := s.job()
	startLast(j, lab.Step{Run: "docker run" + serveSource})
	killService(t, s.Runner, j)
	s.wantState(s.name, "running")

	j = s.job()
	s.wantState(s.name, lab.Gone)
	j.Must(cleanCheckout)
	end(t, j)
}

func TestRunnersOwnContainersAreRemoved(t *testing.T) {
	t.Parallel()
	besideControl(t, "worker killed", func(t *testing.T, s *site) {
		service := lab.Service{Name: "db", Image: s.Engine.Derive(s.image, `CMD ["serve", "/data"]`)}
		j := s.StartJob(lab.JobOptions{Image: s.image, Services: []lab.Service{service}})
		j.Start(action(s.image, "serve .")).WaitLine("ready")
		j.KillWorker()
		s.AwaitCleanUp()
		left := strings.Fields(s.Engine.Must("ps", "--all", "--quiet", "--filter", "label="+s.Label))
		lab.Equal(t, "containers left", len(left), map[bool]int{true: 0, false: 3}[s.cured])
	})
}

func TestCancelSparesWhatIsNotTheJobs(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install("--remove-containers")
	operators, byHand := newWorkload(t, plain(t)), s.Engine.Name()
	// The operator's project lies in a directory above the workspace, where Compose also looks for one.
	operators.byHand(s.Dir, compose("serve", "")+"docker compose up -d").Must()

	j := s.job()
	step := startLast(j, lab.Step{Run: database + "docker compose up"})
	operators.byHand(s.Dir, "docker compose stop; exec docker compose up").WaitLine("ready")
	s.Engine.Start("run", "--name", byHand, "--network", "none", s.image, "serve", "/tmp").WaitLine("ready")
	step.CancelAtOnce()
	must(t, j.End())
	s.wantState(s.name, lab.Gone)
	s.wantState(operators.name, "running")
	s.wantState(byHand, "running")
}

// byHand starts a script in dir as the site's user, outside any job.
func (s *site) byHand(dir, script string) *lab.Proc {
	cmd := s.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "NAME="+s.name, "IMAGE="+s.image)
	return lab.Start(s.t, cmd)
}

func TestOlderContainerThatACancelledStepAttachedToIsOnlyStopped(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install()
	story{first: "docker create" + serveSource, finish: succeeds}.run(s)
	story{last: `docker start -a "$NAME"`, finish: isCancelled}.run(s.install("--remove-containers"))
	s.wantState(s.name, "exited")
}

func TestResultIsReadFromAllOfTheWorkersLog(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		beforeItIsFull func(*lab.Job)
		state, ending  string
	}{
		"success": {func(*lab.Job) {}, "running", "succeeded"},
		"timeout": {func(j *lab.Job) { startLast(j, lab.Step{}).TimeOut() }, lab.Gone, "failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorkload(t, plain(t)).install()
			j := s.job()
			j.Must(inBackground("docker run" + serveAlone))
			c.beforeItIsFull(j)
			j.FillLog()
			j.Must("true")
			must(t, j.End())
			s.wantState(s.name, c.state)
			lab.Equal(t, "the ending", s.lastLogged().Ending, c.ending)
		})
	}
}

func TestResultThatCannotBeLearntCountsAsSuccess(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t))
	must(t, os.Mkdir(s.Dir+"/_diag", 0o755)) // It is root's, so the worker has no log.
	story{first: inBackground("docker run --rm" + serveAlone), finish: fails}.run(s.install())
	s.wantState(s.name, "running")
}

// With a completed hook, the job ends before the runner has logged its result.
func TestCompletedHookKnowsTheResultAndNamesWhatItLeaves(t *testing.T) {
	t.Parallel()
	attached := inBackground("docker run --rm" + serveSource)
	for name, c := range map[string]story{
		"success": {attached, "", succeeds, "running"},
		"failure": {attached, "", fails, stoppedOrGone},
		"cancel":  {inBackground("docker run" + serveSource), "", isCancelledBetweenSteps, lab.Gone},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorkload(t, plain(t))
			addHook(t, s.Runner, "COMPLETED", `echo "the hook finds $(docker ps -q -f name=`+s.name+` | wc -l)."`)
			j := s.install().job()
			j.Must(c.first)
			c.finish(s, j, "")
			if s.wantState(s.name, c.want); c.want == "running" {
				has(t, j.Log(), s.name, "the hook finds 1.")
			} else {
				has(t, j.Log(), "the hook finds 0.")
			}
		})
	}
}

func TestRemoveContainersTakesOnlyWhatTheJobCreated(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install("--remove-containers")
	neighbour := newWorkload(t, plain(t)).install()
	write(t, s.Work+"/app/app/README", "") // Or Docker would make the workspace, as root.
	older := s.Engine.Container("--network", "none", "-v", s.Work+"/app/app/older:/data", s.image, "serve", "/data")
	j, theirs := s.job(), neighbour.job()
	detached, exited := s.Engine.Name(), s.Engine.Name()
	j.Must(`docker run -d --name ` + detached + ` -v /anonymous -v "$NAME:/named" "$IMAGE" serve /tmp; docker run --name ` + exited + ` "$IMAGE" true`)
	anonymous := s.Engine.Must("inspect", "--format", `{{range .Mounts}}{{if eq .Destination "/anonymous"}}{{.Name}}{{end}}{{end}}`, detached)
	theirs.Must(database + "docker compose up -d")
	j.Must(database + "docker compose up -d" + untilReady)
	must(t, j.End())

	for name, want := range map[string]string{s.name: lab.Gone, detached: lab.Gone, exited: lab.Gone, older: "running", neighbour.name: "running"} {
		s.wantState(name, want)
	}
	networks, volumes := s.Engine.Must("network", "ls"), s.Engine.Must("volume", "ls")
	lacks(t, networks, s.name)
	has(t, networks, neighbour.name)
	lacks(t, volumes, anonymous)
	has(t, volumes, s.name)
	lab.Equal(t, "what is root's in the removed container's data", foreign(t, j.Workspace+"/pgdata"), "")
	must(t, theirs.End())
}

// onSmallDisk puts the runner's .stepshim on a disk of its own, and returns its path.
func onSmallDisk(t *testing.T, r *lab.Runner) string {
	dir := r.Dir + "/.stepshim"
	must(t, os.Mkdir(dir, 0o700))
	must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=32m,uid=1001,gid=1001,mode=700"))
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func TestStepCanFreeAFullDiskWithAContainer(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t))
	disk := onSmallDisk(t, s.Runner)
	j := s.install().job()
	has(t, j.Run("cat /dev/zero >"+disk+"/big").Stderr, "No space left")
	j.Must(dockerRun + "-v " + disk + `:/disk "$IMAGE" rm -rf /disk/big`)
	lab.Equal(t, "the file that filled it", read(t, disk+"/big") == absent, true)
	must(t, j.End())
}

// actions/runner#926
func TestRemoveContainersFreesThePort(t *testing.T) {
	t.Parallel()
	e := lab.NewEngine(t, lab.EngineOptions{})
	s := newWorkload(t, lab.NewRunner(t, e))
	const listen = `docker network create "$NAME"; docker run -d --name "$NAME" --network "$NAME" -p 127.0.0.1:8926:80 -v "$PWD:/src" "$IMAGE" serve /src`
	twice := func() (second lab.Result) {
		for range 2 {
			s.name = e.Name()
			j := s.job()
			second = j.Run(listen)
			must(t, j.End())
		}
		return second
	}
	has(t, twice().Stderr, "port is already allocated")
	e.Must(append([]string{"rm", "--force"}, strings.Fields(e.Must("ps", "--all", "--quiet"))...)...)

	s.install("--remove-containers")
	exits(t, twice(), 0)
	lab.Equal(t, "containers", e.Must("ps", "--all", "--quiet"), "")
	lacks(t, e.Must("network", "ls"), s.name)
	s.wantNextCheckout()
}

func TestAStepsDockerRunBehavesAsWithoutStepshim(t *testing.T) {
	t.Parallel()
	besideControl(t, "streams, status and cidfile", func(t *testing.T, s *site) {
		j := s.job()
		const run = `docker run --network none --name "$NAME" `
		for _, flags := range []string{"-i", "-i --cidfile id", "--cidfile=id2 -i"} {
			result := j.Run(`docker rm -f "$NAME" &>/dev/null || true; echo in | ` + run + flags + ` "$IMAGE" sh -c 'cat; echo err >&2; exit 7'`)
			lab.Equal(t, flags, result, lab.Result{Stdout: "in\n", Stderr: "err\n", Status: 7})
		}
		lab.Equal(t, "the first cidfile's length", len(read(t, j.Workspace+"/id")), 64)
		lab.Equal(t, "the second cidfile", read(t, j.Workspace+"/id2"), s.Engine.Must("inspect", "--format", "{{.Id}}", s.name))
		lab.Equal(t, "the command's own flags", j.Must(`docker run --rm "$IMAGE" echo -d --cidfile x`), "-d --cidfile x")
		has(t, exits(t, j.Run(`docker run --rm "$IMAGE" nosuch`), 127), "nosuch")
		end(t, j)
	})
}

func TestMountOfTheDockerClientIsTheRealOne(t *testing.T) {
	t.Parallel()
	const script = `client=$(command -v docker)
for mount in "-v $client:/client:ro" "--mount=type=bind,src=$client,dst=/client"; do
	docker run --rm --network none $mount "$IMAGE" md5sum /client
done`
	var sums []string
	for _, s := range []*site{newWorkload(t, plain(t)), newWorkload(t, plain(t)).install()} {
		j := s.job()
		sums = append(sums, j.Must(script))
		must(t, j.End())
	}
	lab.Equal(t, "the client in the container", sums[1], sums[0])
}
