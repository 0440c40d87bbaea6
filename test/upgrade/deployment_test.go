package upgrade_test

import (
	"testing"

	"stepshim/test/lab"
)

// A deployment is a container of UID 999 that has its data in the directory pgdata.
type deployment struct {
	*lab.Engine
	t    *testing.T
	name string
}

const itsData = "pgdata pgdata/table"

func newDeployment(t *testing.T, e *lab.Engine) deployment { return deployment{e, t, e.Name()} }

// up is a script that starts it in the working directory.
func (d deployment) up() string {
	mount, image := ` --network none -v "$PWD/pgdata:/data" `, d.Image(lab.Busybox)
	return "docker run --rm" + mount + image + " sh -ec 'touch /data/table; chown -R 999 /data'\n" +
		"docker run --detach --user 999 --name " + d.name + mount + image + " sleep 1d\n"
}

// wantWorking starts it if it is stopped, and has it write.
func (d deployment) wantWorking(dir string) {
	d.t.Helper()
	lab.Equal(d.t, "what is kept", foreign(d.t, dir), itsData)
	d.Must("start", d.name)
	d.Must("exec", d.name, "sh", "-c", "echo row >>/data/table")
}

// hostJob runs a job of one step, and returns its workspace.
func (s site) hostJob(script string) string {
	s.t.Helper()
	j := s.StartJob(lab.JobOptions{})
	j.Must(script)
	must(s.t, j.End())
	s.awaitWatchers()
	return j.Workspace
}

func TestRunningDeploymentOutlastsUpgradeAndUninstall(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, from release) {
		s := installRelease(t, from, false)
		d := newDeployment(t, s.Engine)
		workspace := s.hostJob(d.up())
		d.wantWorking(workspace)

		s.upgrade()
		s.hostJob("true")
		lab.Equal(t, "the container", d.State(d.name), "running")
		d.wantWorking(workspace)
		s.uninstall()
		lab.Equal(t, "the container after the uninstall", d.State(d.name), "running")
		d.wantWorking(workspace)
	})
}

func TestDeploymentOutlastsAnUpgradeDuringItsJob(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, from release) {
		s := installRelease(t, from, false)
		d := newDeployment(t, s.Engine)
		j := s.StartJob(lab.JobOptions{})
		j.Must(d.up())
		s.upgrade()
		must(t, j.End())
		s.hostJob("true")
		lab.Equal(t, "the container", d.State(d.name), "running")
		d.wantWorking(j.Workspace)
	})
}

// Only the released version's record tells this container from one that exited during its job.
func TestStoppedDeploymentStaysKept(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(site){
		"upgrade":   func(s site) { s.upgrade(); s.hostJob("true"); s.hostJob("true") },
		"uninstall": site.uninstall,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := installRelease(t, second, false)
			d := newDeployment(t, s.Engine)
			workspace := s.hostJob(d.up())
			d.Must("kill", d.name)
			change(s)
			d.wantWorking(workspace)
		})
	}
}

// A laptop is a user of `stepshimctl job`, which the first release did not have.
type laptop struct {
	*lab.Runner // Only its user, home and PATH are used.
	t           *testing.T
	dir         string
}

func newLaptop(t *testing.T) laptop {
	return laptop{lab.NewRunner(t, lab.Default(t)), t, lab.Dir(t, lab.UID)}
}

// sh runs a script in the directory, where $OLD and $NEW are the two versions of stepshimctl.
func (l laptop) sh(script string) {
	l.t.Helper()
	cmd := l.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = l.dir, append(cmd.Env, "OLD="+second.ctl(l.t), "NEW="+lab.Ctl(l.t))
	lab.Start(l.t, cmd).Must()
}

const beginOld = `bin=$("$OLD" job begin --print-path .); PATH=$bin:$PATH` + "\n"

func TestStoppedDeploymentOfAHostJobStaysKept(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	d := newDeployment(t, l.Engine)
	l.sh(beginOld + d.up() + `"$OLD" job end .`)
	d.Must("kill", d.name)
	l.sh(`"$NEW" job begin .; "$NEW" job end .; "$NEW" job begin .; "$NEW" job end .`)
	d.wantWorking(l.dir)
}

func TestHostJobIsEndedByTheNewVersion(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	d := newDeployment(t, l.Engine)
	l.sh(beginOld + d.up() + `docker run --rm --network none -v "$PWD:/src" ` + d.Image(lab.Busybox) + ` mkdir /src/out; "$NEW" job end .`)
	lab.Equal(t, "the container", d.State(d.name), "running")
	d.wantWorking(l.dir)
}
