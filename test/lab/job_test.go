package lab

import (
	"strings"
	"testing"
)

func TestJobWithoutStepshimPoisonsTheRunner(t *testing.T) {
	e := Default(t)
	r := NewRunner(t, e)
	options := JobOptions{Image: e.Image(Busybox)}
	j := r.StartJob(options)
	j.Must("cd; mkdir -p base/ro; touch base/top base/ro/inner; chmod 555 base/ro")
	check(t, j.End())

	j = r.StartJob(options)
	if got := j.Must("cd; find . -type f"); got != "./base/ro/inner" {
		t.Errorf("the second job finds %q, want half of the first one's tree", got)
	}
	j.Must("mkdir -m700 /__w/_actions/locked")
	check(t, j.End())

	j, err := r.TryJob(options)
	if check(t, j.End()); err == nil {
		t.Error("a job started although _actions cannot be deleted")
	}
}

func TestEveryKindOfStep(t *testing.T) {
	e := Default(t)
	service := Service{Name: "web", Image: e.Derive(e.Image(Busybox), `CMD ["httpd", "-f", "-h", "/etc"]`)}
	for name, image := range map[string]string{"host": "", "busybox": e.Image(Busybox), "debian": e.Image(Debian)} {
		t.Run(name, func(t *testing.T) {
			r := NewRunner(t, e, "my runner")
			j := r.StartJob(JobOptions{Image: image, Options: `-e "A=b c"`, Services: []Service{service}})
			j.Must(`echo X=y >>"$GITHUB_ENV"; echo /added >>"$GITHUB_PATH"; test -s "$GITHUB_EVENT_PATH"`)
			expect(t, "run", j.Start(Step{Run: "echo $X $PATH", Shell: "env sh {0}"}).Must(), "y /added:")
			expect(t, "node", j.Start(Step{Node: "console.log(process.env.X, process.cwd())"}).Must(), "y /")
			action := Step{Image: e.Image(Busybox), Entrypoint: "sh", Args: []string{"-ec",
				"test -S /var/run/docker.sock; echo $HOME $GITHUB_WORKSPACE $(wget -qO- web/group)"}}
			expect(t, "action", j.Start(action).Must(), "/github/home /github/workspace root:")
			step := j.Start(Step{Run: "echo ready; exec sleep 1d"})
			step.WaitLine("ready")
			step.Cancel()
			check(t, j.End())
			if left := List(t, r.Temp); len(left) > 0 {
				t.Errorf("_temp still has %q", left)
			}
		})
	}
}

func TestHooksWrapperAndKilledWorker(t *testing.T) {
	e := Default(t)
	r := NewRunner(t, e)
	WriteFile(t, UID, r.Home+"/docker", "#!/bin/sh\necho wrapped $1 >&2\nPATH=${PATH#*:} exec docker \"$@\"\n", 0o755)
	WriteFile(t, UID, r.Home+"/hook.sh", "echo hook as $(id -u)", 0o644)
	WriteFile(t, UID, r.Dir+"/.path", r.Home+":"+systemPath()+"\n", 0o644)
	WriteFile(t, UID, r.Dir+"/.env", startedHook+"="+r.Home+"/hook.sh\r\n"+completedHook+"="+r.Home+"/hook.sh", 0o644)
	dead := r.StartJob(JobOptions{Image: e.Image(Busybox)})
	dead.KillWorker()
	e.Must("exec", dead.Container, "true")

	j := r.StartJob(JobOptions{Image: e.Image(Busybox)})
	expect(t, "log", j.Log(), "rm --force "+dead.Container)
	expect(t, "step", j.Run("true").Stderr, "wrapped exec")
	check(t, j.End())
	if n := strings.Count(j.Log(), "hook as 1001"); n != 2 {
		t.Errorf("the hook ran %d times, want 2:\n%s", n, j.Log())
	}
}
