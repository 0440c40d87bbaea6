package github_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// apart runs stepshimctl as in a container, where dir is another directory than the engine has at that path.
func apart(t *testing.T, r *lab.Runner, dir string, args ...string) lab.Result {
	const script = `mount --bind "$1" "$0"; shift; exec setpriv --reuid 1001 --regid 1001 --clear-groups "$@"`
	return lab.Run(t, withEngine(r, 0, "unshare", append([]string{"--mount", "sh", "-ec", script, dir, lab.Dir(t, lab.UID), lab.Ctl(t)}, args...)...))
}

func TestInstallFailsWhereTheEngineHasAnotherWorkFolder(t *testing.T) {
	t.Parallel()
	r, cache := plain(t), lab.Dir(t, lab.UID)
	lab.WriteFile(t, 0, r.Temp+"/of-the-engines-side", "", 0o600)
	before := lab.Snapshot(t, r.Dir)
	has(t, exits(t, apart(t, r, r.Work, "install", "github", r.Dir), 2), "does not see "+r.Work, "-v "+r.Work+":"+r.Work)
	has(t, exits(t, apart(t, r, cache, "install", "github", "--cache", cache+"/missing", r.Dir), 2), "does not see "+cache+"/missing")
	has(t, exits(t, apart(t, r, r.Work, "doctor", r.Dir), 1), "does not see "+r.Work)
	unchanged(t, before, r.Dir)
}

func TestInstallNeedsNoRunningEngine(t *testing.T) {
	t.Parallel()
	r := plain(t)
	addEnv(t, r, "DOCKER_HOST=unix://"+r.Home+"/none.sock")
	has(t, ctl(t, r, 0, "install", "github", r.Dir), "The engine was not tried")
}

func TestAThirdUserOnAVolumeOfRoots(t *testing.T) {
	t.Parallel()
	r := plain(t)
	must(t, errors.Join(os.Chown(r.Work, 0, 0), os.Chmod(r.Work, 0o777)))
	const script = `echo A=b >>"$GITHUB_ENV"; touch file`
	options := lab.JobOptions{Image: busybox(r), Options: "--user 1234"}
	j := r.StartJob(options)
	has(t, exits(t, j.Run(script), 1), "Permission denied")
	end(t, j)

	j = install(t, r).StartJob(options)
	quiet(t, j, lab.Step{Run: script})
	end(t, j)
	lab.Equal(t, "what is not the runner's", strings.Join(dirt(t, r), " "), ". (owner 0, mode 0777)")
}

func TestTheNextRunnerOnAWorkFolderFinishesTheCleanUp(t *testing.T) {
	t.Parallel()
	work := lab.Dir(t, lab.UID)
	first, next, name := install(t, onWorkFolder(t, work)), onWorkFolder(t, work), lab.Default(t).Name()
	j := first.StartJob(lab.JobOptions{Image: first.Engine.Workload()})
	j.Must("build .; build /__w/_actions")
	j.Start(lab.Step{Host: true, Run: `docker run --network none --name ` + name + ` -v "$PWD:/src" ` + first.Engine.Workload() + ` serve /src`}).WaitLine("ready")
	killService(t, first, j)

	control, err := next.TryJob(lab.JobOptions{})
	has(t, fmt.Sprint(err), "_actions")
	must(t, control.End())

	install(t, next)
	lab.Equal(t, "the containers", next.Engine.State(j.Container)+" "+next.Engine.State(name), "gone gone")
	lab.Equal(t, "the log", logged(t, next, 1)[0].Summary(), "github, acme/app, build, killed, operator")
	hostJob(t, next, "rm -r out")
	wantClean(t, next)
}

func TestChangedCopiesLeadNowhereOutsideTheWorkFolder(t *testing.T) {
	t.Parallel()
	r, outside := onWorkFolder(t, lab.Dir(t, lab.UID)), lab.Dir(t, 0)
	bystander := r.Engine.Container("--network", "none", busybox(r), "sleep", "1d")
	lab.WriteFile(t, 0, outside+"/file", "", 0o600)
	lab.WriteFile(t, 0, r.Work+"/app/app/out/file", "", 0o600)
	must(t, os.Symlink(outside, r.Work+"/app/app/link"))
	fill := strings.NewReplacer("OUT", outside, "WORK", r.Work, "BYSTANDER", bystander).Replace
	write(t, r.Work+"/.stepshim-jobs/other.job", fill(`{"Began": 1, "Base": "OUT", "Workspace": "WORK/app/app", "Home": "OUT", "HostHome": "OUT", `+
		`"PerJob": {"Temp": "OUT"}, "Trees": {"OUT": {"Origin": "named", "To": {"UID": 1001}}}, "Containers": {"BYSTANDER": {"Role": "job"}}}`))
	write(t, r.Work+"/.stepshim-jobs/other.kept.json", fill(`[{"Why": "deployment"}, {"Why": "container", "Container": "gone", `+
		`"Owed": [{"Path": "OUT"}, {"Path": "WORK/app/../../..OUT"}, {"Path": "WORK/app/app/link"}]}]`))
	before := lab.Snapshot(t, outside)

	install(t, r)
	unchanged(t, before, outside)
	lab.Equal(t, "the bystander", r.Engine.State(bystander), "running")
	wantClean(t, r)
}

func TestRepairWaitsForTheCleanUpOfAJobThatHasJustEnded(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(lab.JobOptions{})
	lab.Generate(t, j.Workspace+"/out", lab.TreeOptions{Shape: lab.NodeModules, Entries: 2000, RootShare: 1})
	must(t, j.EndWithoutWaiting())
	exits(t, r.Run("sh", "-ec", `"$0" repair . && rm -rf _work/*`, lab.Ctl(t)), 0)
	r.AwaitCleanUp()
}

func TestUnderARunnerThatIsRootOnlyAFailedActionGetsAWarning(t *testing.T) {
	t.Parallel()
	e := lab.Default(t)
	run := func(script string) string {
		return e.Docker("run", "--rm", "--network=none", "-e", "HOME=/github/home", "-v", lab.Dir(t, 0)+":/github/workspace", "-w", "/github/workspace",
			e.WithShim(e.Image(lab.Busybox)), "stepshim", "--ended-by", "host-later", "--image-user", "1234:", "--", "sh", "-c", script).Stderr
	}
	lacks(t, run("ls"), "stepshim")
	has(t, run("touch file"), "cannot write /github/workspace")
}

func TestTheNextRunnerKnowsWhichNamesAreTaken(t *testing.T) {
	t.Parallel()
	work, name := lab.Dir(t, lab.UID), "test_"+lab.Default(t).Name()
	first := install(t, onWorkFolder(t, work))
	t.Cleanup(func() { first.Engine.Docker("rm", name) })
	j := first.StartJob(lab.JobOptions{})
	exits(t, j.Run("docker run --network none --name "+name+" "+busybox(first)+" false"), 1)
	end(t, j)

	next := install(t, onWorkFolder(t, work))
	has(t, ctl(t, next, 1, "doctor", next.Dir), "docker rm "+name)
}
