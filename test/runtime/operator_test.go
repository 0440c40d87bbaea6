package runtime

import (
	"os/exec"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestOffSwitchAndLog(t *testing.T) {
	t.Parallel()
	h := newHost(t, false)
	for _, c := range []struct{ value, want string }{{"0", "0022 stepshim"}, {"1", "0000 tail"}} {
		j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox), ContainerEnv: map[string]string{"STEPSHIM_DISABLE": c.value}, NoWipe: true})
		j.Must(litter)
		lab.Equal(t, "with STEPSHIM_DISABLE="+c.value, j.Must("echo $(umask) $(cat /proc/1/comm)"), c.want)
		check(t, j.End())
		jobHasEnded(t, h.runner)
	}
	for i, job := range lab.LoggedJobs(t, lab.Run(t, exec.Command(lab.Ctl(t), "log", "--json", h.RuntimeDir())), 2) {
		lab.Equal(t, "the job", job.Summary(), "runtime, acme/app, build, containers stopped, job")
		lab.Equal(t, "it is logged as disabled", job.Disabled, i == 1)
		lab.Equal(t, "it counts what was handed back", job.HandedBack > 0, true)
	}
}

func TestDoctorSeesTheRuntimesTrouble(t *testing.T) {
	t.Parallel()
	h := newHost(t, false)
	doctor := func(script string) string {
		succeeds(t, h.run(h.tree("a"), script, asJob))
		return lab.Run(t, exec.Command(lab.Ctl(t), "doctor", h.runner.Dir)).Stdout
	}
	lab.Equal(t, "control: it speaks of trouble", strings.Contains(doctor("touch file"), "had trouble"), false)
	contains(t, "doctor", doctor("mknod null c 1 3"), "log --trouble "+h.RuntimeDir())
}

func TestCacheBoundsItself(t *testing.T) {
	t.Parallel()
	h, cache := newPlainHost(t, false), lab.Dir(t, 0)
	fill := func(scope string) string {
		succeeds(t, h.run(h.tree(scope), "mkdir -p ~/.cache/go-build; head -c 700000 /dev/urandom >~/.cache/go-build/object", asJob, "--env=STEPSHIM_CACHE_SCOPE="+scope))
		lab.AwaitMentions(t, "stepshim-prune")
		return strings.Join(lab.List(t, cache), " ")
	}
	h.InstallRuntime(h.runner.Work, "--cache", cache)
	contains(t, "the cache", fill("older"), "older")
	h.InstallRuntime(h.runner.Work, "--cache-size", "1MB")
	kept := fill("newer")
	contains(t, "the cache", kept, "newer")
	lab.Equal(t, "the older entry is kept", strings.Contains(kept, "older"), false)
}

func TestSecondInstallSaysWhatItChanged(t *testing.T) {
	s := newDaemonJSON(t, "{}")
	contains(t, "the first install", succeeds(t, s.install("--json", "--cache", s.top+"/cache")), `"changed": true`)
	contains(t, "the second", succeeds(t, s.install("--json")), `"changed": false`)
	said := succeeds(t, lab.Run(t, s.command("install", "--work-dir", lab.Dir(t, lab.UID), "--cache-size", "1GB")))
	contains(t, "a new work directory", said, s.work+" is no longer a work directory")
	contains(t, "a new size", said, "Changed cache_size")
	contains(t, "uninstall", succeeds(t, s.uninstall()), "The cache in "+s.top+"/cache stays")
}
