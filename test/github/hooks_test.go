package github_test

import (
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// addHook gives the runner a hook of the operator's for event, STARTED or COMPLETED.
func addHook(t *testing.T, r *lab.Runner, event, script string) {
	write(t, r.Home+"/"+event+".sh", script)
	addEnv(t, r, "ACTIONS_RUNNER_HOOK_JOB_"+event+"="+r.Home+"/"+event+".sh")
}

func TestOperatorsHooksAreKept(t *testing.T) {
	t.Parallel()
	r := plain(t)
	addHook(t, r, "STARTED", `echo FROM_HOOK=yes >>"$GITHUB_ENV"`)
	addHook(t, r, "COMPLETED", `rm -r litter; echo cleaned`)
	install(t, install(t, r))
	j := r.StartJob(inBusybox(r))
	lab.Equal(t, "the hook's variable", j.Must(litter+"echo $FROM_HOOK"), "yes")
	end(t, j)
	lab.Equal(t, "runs of the completed hook", strings.Count(j.Log(), "cleaned"), 1)
}

// A started hook may be what keeps unwanted jobs off the runner.
func TestOperatorsHookCanAlwaysRefuseAJob(t *testing.T) {
	t.Parallel()
	r := plain(t)
	addHook(t, r, "STARTED", "echo refused; false; echo went on")
	install(t, r)
	for _, damage := range []string{"nothing", ".stepshim/config.json", ".stepshim/stepshimctl"} {
		write(t, r.Dir+"/"+damage, absent)
		j, err := r.TryJob(lab.JobOptions{})
		if must(t, j.End()); err == nil || !strings.Contains(j.Log(), "refused") {
			t.Errorf("without %s, the hook did not refuse the job:\n%s", damage, j.Log())
		}
		lacks(t, j.Log(), "went on")
	}
}

func TestJobRunsOnAnotherEngineThanWasInstalled(t *testing.T) {
	t.Parallel()
	r := lab.NewRunner(t, lab.NewEngine(t, lab.EngineOptions{}))
	addEnv(t, r, "DOCKER_HOST="+lab.Default(t).Host)
	addEnv(t, install(t, r), "DOCKER_HOST="+r.Engine.Host)
	j := r.StartJob(inBusybox(r))
	lab.Equal(t, "the step", j.Must("echo ran"), "ran")
	must(t, j.End())
	has(t, warnings(j), "stepshim: ")
	has(t, ctl(t, r, 1, "doctor", r.Dir), "DOCKER_HOST in .env has changed")
}

func TestDamagedInstallationWarnsAndTheJobRuns(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string][2]string{
		"no shim": {"stepshim", absent}, "empty shim": {"stepshim", ""}, "no stepshimctl": {"stepshimctl", absent},
		"no config": {"config.json", absent}, "cut config": {"config.json", `{"format": 1, "dock`},
		"no records": {"jobs", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := installed(t)
			write(t, r.Dir+"/.stepshim/"+damage[0], absent)
			write(t, r.Dir+"/.stepshim/"+damage[0], damage[1])
			j := r.StartJob(inBusybox(r))
			lab.Equal(t, "the step", j.Must("echo ran"), "ran")
			must(t, j.End())
			has(t, warnings(j), "stepshim: ")
			lab.Equal(t, "containers left", r.Engine.Must("ps", "--all", "--quiet", "--filter", "label="+r.Label), "")

			lab.Equal(t, "doctor's findings about the install", len(examine(t, r).findings("install")), 1)
			write(t, r.Dir+"/.stepshim/"+damage[0], absent)
			lab.Equal(t, "and after another install", len(examine(t, install(t, r)).findings("install")), 0)
		})
	}
}

func TestUpgradeDuringAJob(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(inBusybox(r))
	j.Must(litter)
	release := lab.Dir(t, 0)
	for name, from := range map[string]string{"/stepshim": lab.Shim(t), "/stepshimctl": lab.Ctl(t)} {
		// Another process writes it: a descriptor of ours could leak into a fork, and give ETXTBSY.
		lab.Start(t, lab.Command(0, "sh", "-c", `cp "$0" "$1" && echo newer >>"$1"`, from, release+name)).Must()
	}
	has(t, exits(t, r.Run(release+"/stepshimctl", "install", "github", r.Dir), 0), "needs no restart")
	for _, name := range []string{"/stepshim", "/stepshimctl"} {
		lab.Equal(t, name+" is the new one", strings.HasSuffix(read(t, r.Dir+"/.stepshim"+name), "newer\n"), true)
	}
	has(t, ctl(t, r, 2, "uninstall", "github", r.Dir), "a job is running")
	lab.Equal(t, "HOME", j.Must("ls ~"), "litter")
	end(t, j)
	wantClean(t, r)
}

// listen starts a stand-in for the runner's listener, which lasts as long as t.
func listen(t *testing.T, r *lab.Runner, env ...string) *lab.Proc {
	path := r.Dir + "/bin/Runner.Listener"
	must(t, os.Link(r.Dir+"/bin/Runner.Worker", path))
	cmd := r.Command(path, "infinity")
	cmd.Env = append(cmd.Env, env...)
	listener := lab.Start(t, cmd)
	listener.WaitLine(lab.Listening)
	return listener
}

func TestHookFromTheServicesEnvironmentIsKept(t *testing.T) {
	t.Parallel()
	r := installed(t)
	write(t, r.Home+"/unit.sh", "echo from the unit")
	listen(t, r, "ACTIONS_RUNNER_HOOK_JOB_STARTED="+r.Home+"/unit.sh")
	j := r.StartJob(lab.JobOptions{})
	end(t, j)
	lab.Equal(t, "runs of the hook", strings.Count(j.Log(), "from the unit"), 1)
}

func TestUninstallKeepsTheHooksThatAListenerStillCalls(t *testing.T) {
	t.Parallel()
	r := installed(t)
	listener := listen(t, r)
	hook := r.Command("bash", "-e", r.Dir+"/.stepshim/job-started.sh")
	has(t, ctl(t, r, 0, "uninstall", "github", r.Dir), "Restart the runner", "again")
	lab.Equal(t, "the hook", lab.Run(t, hook), lab.Result{})
	listener.Cancel()
	has(t, ctl(t, r, 0, "uninstall", "github", r.Dir), "Uninstalled")
	lab.Equal(t, "the hook's file", read(t, r.Dir+"/.stepshim/job-started.sh"), absent)
}
