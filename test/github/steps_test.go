package github_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"stepshim/test/lab"
)

const describe = `echo $(umask) $HOME $(stat -c '%a %u' ~) $(ls ~)`

func TestEveryKindOfStepSharesOneHome(t *testing.T) {
	t.Parallel()
	const node = `const fs = require("fs"), home = process.env.HOME, s = fs.statSync(home)
fs.writeFileSync(home + "/node", "")
console.log(process.umask().toString(8), home, (s.mode & 0o777).toString(8), s.uid, ...fs.readdirSync(home))`
	for _, base := range []lab.Base{lab.Debian, lab.Musl} {
		t.Run(string(base), func(t *testing.T) {
			r := installed(t)
			j := r.StartJob(lab.JobOptions{Image: r.Engine.Image(base)})
			lab.Equal(t, "run step", quiet(t, j, lab.Step{Run: "touch ~/run; " + describe}), "0022 /github/home 770 0 run")
			lab.Equal(t, "Docker action", quiet(t, j, action(busybox(r), "touch ~/action; "+describe)), "0022 /github/home 770 0 action run")
			has(t, quiet(t, j, lab.Step{Node: node}), "22 /github/home 770 0 ", "action node run")
			end(t, j)
			wantClean(t, r)
		})
	}
	t.Run("control", func(t *testing.T) {
		r := plain(t)
		j := r.StartJob(inBusybox(r))
		lab.Equal(t, "run step", j.Must(describe), "0000 /github/home 755 1001")
		end(t, j)
	})
}

func TestImageWithNoShell(t *testing.T) {
	t.Parallel()
	r := installed(t)
	image := r.Engine.Derive(r.Engine.Image(lab.Empty), "", lab.File{Path: "/opt/busybox", From: lab.Cached(t, "engine/bin/busybox")})
	j := r.StartJob(lab.JobOptions{Image: image})
	quiet(t, j, lab.Step{Run: "content", Shell: "/opt/busybox cp {0} /github/home/file"})
	quiet(t, j, lab.Step{Run: "content", Shell: "/opt/busybox cp {0} file"})
	has(t, exits(t, j.Run("true"), 127), "sh")
	end(t, j)
	wantClean(t, r)
	lab.Equal(t, "the output", read(t, j.Workspace+"/file"), "content")
}

func TestImageUserIsNotRoot(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(lab.JobOptions{Image: r.Engine.Derive(busybox(r), "USER 1234")})
	got := j.Must("mkdir -p ~/dir/sub out/sub; chmod 0 ~/dir out; id -u; " + describe)
	lab.Equal(t, "the step", got, "1234\n0022 /github/home 770 1234 dir")
	lab.Equal(t, "root's action", quiet(t, j, action(busybox(r), "touch ~/action; "+describe)), "0022 /github/home 770 1234 action dir")
	end(t, j)
	wantClean(t, r)
}

func TestContainerOptions(t *testing.T) {
	t.Parallel()
	r := installed(t)
	for options, home := range map[string]string{"--init --user 1001:1001": "700 1001", "--read-only --entrypoint sh": "770 0"} {
		j := r.StartJob(lab.JobOptions{Image: busybox(r), Options: options})
		has(t, quiet(t, j, lab.Step{Run: "rm -f f; touch f ~/f; " + describe}), "0022 /github/home "+home)
		end(t, j)
		wantClean(t, r)
	}
}

func TestNothingChangesOwnerBetweenSteps(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(inBusybox(r))
	j.Must(`touch ~/f f "$RUNNER_TEMP/f"; chown 77 f`)
	quiet(t, j, action(busybox(r), "touch g"))
	lab.Equal(t, "owners", j.Must(`echo $(stat -c %u ~/f f "$RUNNER_TEMP/f" g)`), "0 77 0 0")
	end(t, j)
	wantClean(t, r)
}

func TestPID1Reaps(t *testing.T) {
	t.Parallel()
	// The daemon outlives its step. The loop ends when it is gone, or is a zombie that PID 1 sleeps on.
	const stop = `pid=$(cat pid); kill $pid
while test -e /proc/$pid; do
	if test "$(cat /proc/1/comm)" = tail && grep -qs zombie /proc/$pid/status; then echo zombie; exit; fi
done; echo reaped`
	for want, r := range map[string]*lab.Runner{"reaped": installed(t), "zombie": plain(t)} {
		j := r.StartJob(inBusybox(r))
		j.Must("sleep 1000 >/dev/null 2>&1 & echo $! >pid")
		lab.Equal(t, "the daemon", j.Must(stop), want)
		end(t, j)
	}
}

func TestExcludeInContainerEnv(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(lab.JobOptions{Image: busybox(r), ContainerEnv: map[string]string{"STEPSHIM_EXCLUDE": "/__w/_tool/big:rootfs"}})
	j.Must("mkdir /__w/_tool/big /__w/_tool/small rootfs out")
	end(t, j)
	left := dirt(t, r)
	lab.Equal(t, "entries left as root's", len(left), 2)
	has(t, strings.Join(left, "\n"), "_tool/big", "app/app/rootfs")
}

func TestOtherCallsPassThrough(t *testing.T) {
	t.Parallel()
	r := installed(t)
	image := r.Engine.Derive(busybox(r), `CMD ["sleep", "1000"]`)
	j := r.StartJob(lab.JobOptions{Services: []lab.Service{{Name: "db", Image: image}}})
	lab.Equal(t, "the service", r.Engine.Must("inspect", "--format", "{{.Path}} {{len .Mounts}}", j.Services[0]), "sleep 0")
	lab.Equal(t, "the workflow's own calls", j.Must(`id=$(docker run -d -v "$RUNNER_TEMP/_github_home:/github/home" `+image+`)
docker exec -i --workdir / $id sh -c 'echo $(umask) $(cat /proc/1/comm)'; docker rm --force $id >/dev/null`), "0000 sleep")
	for _, args := range [][]string{
		{"version", "--format", "'{{.Server.APIVersion}}'"}, {"inspect", "--format", "{{.Config.Env}}", j.Services[0]},
		{"port", j.Services[0]}, {"rm", "--no-such-flag"}, {"inspect", "no-such-container"},
	} {
		lab.Equal(t, strings.Join(args, " "), r.Run("docker", args...), r.Engine.Docker(args...))
	}
	must(t, j.End())
}

func TestParsedOutputIsUnchanged(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(inBusybox(r))
	lab.Equal(t, "the ID that create prints", j.Container, r.Engine.Must("ps", "--quiet", "--no-trunc", "--filter", "label="+r.Label))
	probe := []string{"exec", j.Container, "sh", "-c", "cat /etc/*release | grep ^ID"}
	lab.Equal(t, "the probe for Alpine", r.Run("docker", probe...), r.Engine.Docker(probe...))
	lab.Equal(t, "a step", j.Run("echo out; echo err >&2; exit 7"), lab.Result{Stdout: "out\n", Stderr: "err\n", Status: 7})
	end(t, j)
	lacks(t, j.Log(), "stepshim: ")
}

func TestTwoRunnersOnOneHost(t *testing.T) {
	t.Parallel()
	a, b := installed(t), installed(t)
	jobA, jobB := a.StartJob(inBusybox(a)), b.StartJob(inBusybox(b))
	jobA.Must(litter)
	jobB.Must("test ! -e ~/litter\n" + litter)
	before := lab.Snapshot(t, b.Dir)
	killWorker(t, a, jobA)
	end(t, a.StartJob(lab.JobOptions{}))
	wantClean(t, a)
	unchanged(t, before, b.Dir)
	lab.Equal(t, "the other's HOME", jobB.Must("cat ~/litter/locked/file"), "secret")
	end(t, jobB)
	wantClean(t, b)
}

func TestUsernsRemap(t *testing.T) {
	t.Parallel()
	e := lab.NewEngine(t, lab.EngineOptions{UsernsRemap: true})
	for _, wrapped := range []bool{true, false} {
		r := lab.NewRunner(t, e)
		if wrapped {
			install(t, r)
		}
		j := r.StartJob(inBusybox(r))
		// A remapped root is a stranger to the runner's directories, so operators open them.
		for _, dir := range []string{j.Workspace, r.Temp, r.Tool, r.Temp + "/_github_home"} {
			must(t, os.Chmod(dir, 0o777))
		}
		quiet(t, j, lab.Step{Run: litter})
		end(t, j)
		lab.Equal(t, "clean", !slices.ContainsFunc(dirt(t, r), func(s string) bool { return strings.Contains(s, "litter") }), wrapped)
		if wrapped {
			has(t, ctl(t, r, 0, "doctor", r.Dir), "userns-remap")
		}
	}
}
