package github_test

import (
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// serviceUID is a user that is neither root nor the runner, such as a database's.
const serviceUID = 999

// plant makes root's directory dir, with a public and a private file of root's and of the service's.
func plant(t *testing.T, dir string) {
	for name, file := range map[string]struct {
		uid  int
		mode os.FileMode
	}{"root": {0, 0o644}, "root.key": {0, 0o600}, "user": {serviceUID, 0o644}, "user.key": {serviceUID, 0o600}} {
		lab.WriteFile(t, 0, dir+"/"+name, "content", file.mode)
		must(t, os.Chown(dir+"/"+name, file.uid, file.uid))
	}
}

// What foreign lists of a planted directory named data.
const (
	allData     = "data data/root data/root.key data/user data/user.key"
	usersData   = "data/user data/user.key"
	privateData = "data/root.key data/user.key"
)

func sleeper(flags string) string { return "docker run -d" + named + flags + ` "$IMAGE" sleep 1d` }

// deployData runs a job that plants data in the workspace and starts a container with script.
func (s *site) deployData(script string, finish finish) (workspace string) {
	s.t.Helper()
	j := s.job()
	plant(s.t, j.Workspace+"/data")
	j.Must(script)
	finish(s, j, "")
	return j.Workspace
}

const volumeOnADirectory = `cat >compose.yaml <<END
name: $NAME
services:
  db: {container_name: $NAME, image: $IMAGE, network_mode: none, command: sleep 1d, volumes: ["data:/data"]}
volumes:
  data: {driver_opts: {type: none, o: bind, device: $PWD/data}}
END
docker compose up -d`

func TestWhatAMountKeeps(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		finish finish
		kept   string
	}{
		"a monitor's mount of the root":    {sleeper("-v /:/host:ro"), succeeds, ""},
		"a directory above the workspace":  {sleeper(`-v "$RUNNER_WORKSPACE:/host"`), succeeds, ""},
		"read-only":                        {sleeper(`-v "$PWD/data:/data:ro"`), succeeds, privateData},
		"the workspace, after a success":   {sleeper(`-v "$PWD:/src"`), succeeds, allData},
		"the workspace, after a failure":   {sleeper(`-v "$PWD:/src"`), fails, usersData},
		"the workspace, after a cancel":    {sleeper(`-v "$PWD:/src"`), isCancelled, usersData},
		"a directory, after a failure":     {sleeper(`-v "$PWD/data:/data"`), fails, allData},
		"one file":                         {sleeper(`-v "$PWD/data/user:/file"`), succeeds, "data/user"},
		"a volume that a directory backs":  {volumeOnADirectory, succeeds, allData},
		"a directory named through a link": {"ln -s data link; " + sleeper(`-v "$PWD/link:/data"`), succeeds, allData},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorkload(t, plain(t)).install()
			workspace := s.deployData(c.script, c.finish)
			s.wantState(s.name, "running")
			lab.Equal(t, "what is kept", foreign(t, workspace), c.kept)

			story{finish: fails}.run(s)
			lab.Equal(t, "after a job that failed", foreign(t, workspace), c.kept)
		})
	}
}

func TestMountsOfTheRunnersOwnDirectoriesKeepNothing(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install()
	options := s.options()
	options.NoWipe = true
	j, mounts := s.StartJob(options), ""
	for _, dir := range []string{s.Temp, s.Actions, s.Temp + "/_github_home"} {
		j.Must("mkdir -p " + dir)
		plant(t, dir+"/data")
		mounts += " -v " + dir + ":" + dir
	}
	j.Must(sleeper(mounts))
	must(t, j.End())
	lab.Equal(t, "what is kept", foreign(t, s.Work), "")

	j = s.StartJob(options)
	lab.Equal(t, "what the next job finds", j.Must(`find "$RUNNER_TEMP" -name data`), "")
	must(t, j.End())
	s.wantState(s.name, "running")
}

func TestServiceCanStillReadItsReadOnlyMounts(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install()
	j := s.job()
	sudo(t, j, `mkdir dist tls; echo page >dist/index.html; echo key >key; echo cert >tls/cert; chown -R 999 key tls; chmod go= key tls`)
	j.Must(sleeper(`--user 999 -v "$PWD/dist:/dist:ro" -v "$PWD/key:/key:ro" -v "$PWD/tls:/tls:ro"`))
	must(t, j.End())
	lab.Equal(t, "what the service reads", s.Engine.Must("exec", s.name, "cat", "/dist/index.html", "/key", "/tls/cert"), "page\nkey\ncert")
	lab.Equal(t, "what is kept of root's public files", foreign(t, j.Workspace+"/dist"), "")
}

func TestMountedDirectoriesAreNotDeleted(t *testing.T) {
	t.Parallel()
	s := withFreshHome(t)
	options := s.options()
	options.NoWipe = true
	const list = `echo $(cd; find . -type f | sort) $(cd "$RUNNER_TEMP"; find . -name '*.conf')`
	inJob := func(script string) string {
		j := s.StartJob(options)
		output := j.Must(script)
		must(t, j.End())
		return output
	}
	inJob(`cd "$RUNNER_TEMP"; mkdir -p site ~/conf ~/app/data; touch site/a.conf b.conf ~/conf/rc ~/app/data/rows ~/app/token ~/token
` + sleeper(`-v ~/conf:/conf:ro -v ~/app/data:/data -v "$PWD/site:/site:ro"`))
	lab.Equal(t, "while the container runs", inJob(list), "./app/data/rows ./conf/rc ./site/a.conf")
	s.Engine.Must("rm", "--force", s.name)
	lab.Equal(t, "once it has gone", inJob(list), "")
}

func TestCheckoutsPassAfterAJobFailedBeforeComposeDown(t *testing.T) {
	t.Parallel()
	project := compose(`sh -c 'build /data; echo ready; exec sleep 1d'`, ".")
	besideControl(t, "root writes in the workspace", func(t *testing.T, s *site) {
		story{first: project + "docker compose up -d" + untilReady, finish: fails}.run(s)
		checkOut := func(when string) {
			j := s.job()
			lab.Equal(t, "the checkout passes "+when, j.Run(cleanCheckout).Status == 0, s.cured)
			must(t, j.End())
		}
		checkOut("while it runs")
		s.Engine.Must("exec", s.name, "build", "/data")
		checkOut("after it has written again")
		s.Engine.Must("exec", s.name, "build", "/data")
		s.Engine.Must("kill", s.name)
		checkOut("after it has been stopped")
	})
}

func TestThirdUserCanWriteBesideAFailedJobsContainer(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install()
	workspace := s.deployData(sleeper(`-v "$PWD:/data"`), fails)
	j := s.StartJob(lab.JobOptions{Image: s.Engine.Image(lab.Busybox), Options: "--user 1234"})
	j.Must("mkdir out")
	must(t, j.End())
	lab.Equal(t, "the owner afterwards", ownersIn(t, workspace, "out"), "1001")
}

// wantKept runs a job, and wants it and doctor to name the container whose data is in the way.
func (s *site) wantKept(when, workspace, kept string) {
	s.t.Helper()
	j := s.job()
	has(s.t, j.Log(), s.name)
	fails(s, j, "")
	lab.Equal(s.t, "what is kept "+when, foreign(s.t, workspace), kept)
	has(s.t, ctl(s.t, s.Runner, 1, "doctor", s.Dir), s.name)
}

func TestDeploymentsDataOutlastsIt(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install()
	workspace := s.deployData(sleeper(`-v "$PWD/data:/data"`), succeeds)
	s.wantKept("while it runs", workspace, allData)

	s.Engine.Must("kill", s.name)
	s.wantKept("while it is stopped", workspace, allData)
	lab.Equal(t, "what the log calls running", strings.Join(s.lastLogged().LeftRunning, " "), "")
	s.Run(lab.Ctl(t), "repair", s.Dir)
	lab.Equal(t, "after a repair while it is stopped", foreign(t, workspace), allData)

	story{first: `docker rm "$NAME"`, finish: fails}.run(s)
	lab.Equal(t, "after the job that took it down", foreign(t, workspace), usersData)
	s.wantKept("after it has gone", workspace, usersData)

	ctl(t, s.Runner, 0, "repair", s.Dir)
	wantClean(t, s.Runner)
	ctl(t, s.Runner, 0, "doctor", s.Dir)
	j := s.job()
	lacks(t, j.Log(), s.name)
	j.Must(cleanCheckout)
	end(t, j)
}

func TestDataOfAFailedJobsContainerGoesBackWithIt(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install()
	workspace := s.deployData(sleeper(`-v "$PWD/data:/data"`), fails)
	story{finish: succeeds}.run(s)
	lab.Equal(t, "what is kept while it runs", foreign(t, workspace), allData)
	s.Engine.Must("rm", "--force", s.name)
	s.inJob(cleanCheckout)
}

func TestDoctorAcceptsADeploymentsDataThatTheUserAskedToKeep(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install()
	workspace := s.deployData("echo data >.stepshim-keep; "+sleeper(`-v "$PWD/data:/data"`), succeeds)
	ctl(t, s.Runner, 0, "doctor", s.Dir)
	s.Engine.Must("rm", "--force", s.name)
	story{finish: succeeds}.run(s)
	lab.Equal(t, "what is kept", foreign(t, workspace), allData)
}
