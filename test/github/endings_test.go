package github_test

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// litter leaves what defeats the runner's wipe, wherever a job writes.
const litter = `for top in "$HOME" "$RUNNER_TEMP" "$GITHUB_WORKSPACE" "$RUNNER_TOOL_CACHE"; do
	mkdir -p "$top/litter/locked" "$top/litter/ro"
	echo secret | tee "$top/litter/locked/file" >"$top/litter/ro/file"
	chmod 0 "$top/litter/locked"; chmod 555 "$top/litter/ro"
done
`

// checkout uses git as actions/checkout does, but leaves trusting the workspace to stepshim.
const checkout = `git init -q -b main .
git config --global user.email ci@example.com; git config --global user.name CI
git commit -q --allow-empty -m first`

// startBusyJob runs a job's steps up to where it ends in one way or another.
func startBusyJob(t *testing.T, r *lab.Runner, prelude string) *lab.Job {
	t.Helper()
	service := lab.Service{Name: "web", Image: r.Engine.Derive(busybox(r), `CMD ["httpd", "-f", "-h", "/etc"]`)}
	j := r.StartJob(lab.JobOptions{Image: r.Engine.Image(lab.Debian), Options: "--memory 200m --memory-swap 200m", Services: []lab.Service{service}})
	quiet(t, j, lab.Step{Run: prelude + checkout + "\n" + litter})
	quiet(t, j, lab.Step{Node: `require("fs").mkdirSync(process.env.RUNNER_TEMP + "/litter-node/dir", {recursive: true, mode: 0o700})`})
	quiet(t, j, action(busybox(r), `mkdir -m700 ~/litter-action litter-action; wget -qO litter-action/page web/group`))
	return j
}

const hang = "echo ready; while :; do : >$RUNNER_TEMP/litter/busy; sleep 0.05; done"

func cancel(t *testing.T, _ *lab.Runner, j *lab.Job) {
	step := j.Start(lab.Step{Run: hang})
	step.WaitLine("ready")
	step.Cancel()
	end(t, j)
}

var endings = map[string]func(*testing.T, *lab.Runner, *lab.Job){
	"success": func(t *testing.T, _ *lab.Runner, j *lab.Job) { end(t, j) },
	"failure": func(t *testing.T, _ *lab.Runner, j *lab.Job) {
		exits(t, j.Run("exit 3"), 3)
		end(t, j)
	},
	"cancel": cancel,
	"out of memory": func(t *testing.T, _ *lab.Runner, j *lab.Job) {
		exits(t, j.Run("exec tail /dev/zero"), 137)
		has(t, j.Run("cd /sys/fs/cgroup; cat memory.events memory/memory.oom_control").Stdout, "oom_kill 1") // cgroup v2 or v1
		end(t, j)
	},
	"dead container": func(t *testing.T, r *lab.Runner, j *lab.Job) {
		r.Engine.Must("kill", j.Container)
		end(t, j)
	},
	"killed worker": func(t *testing.T, r *lab.Runner, j *lab.Job) {
		j.Start(lab.Step{Run: "mkdir -m700 /__w/_actions/litter; " + hang}).WaitLine("ready")
		killWorker(t, r, j)
	},
	"killed worker and watcher": func(t *testing.T, r *lab.Runner, j *lab.Job) {
		j.Start(lab.Step{Run: hang}).WaitLine("ready")
		killService(t, r, j)
	},
}

// nextJobFinds runs a job on the host, where no container's start can cover for the last one's end.
func nextJobFinds(t *testing.T, r *lab.Runner) string {
	t.Helper()
	j := r.StartJob(lab.JobOptions{Repo: "acme/other"})
	found := j.Run(`find "$RUNNER_TEMP" -name 'litter*' -o -name .gitconfig`)
	end(t, j)
	return found.Stdout + found.Stderr
}

func TestNextJobFindsNothing(t *testing.T) {
	t.Parallel()
	for name, ending := range endings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := installed(t)
			j := startBusyJob(t, r, "")
			ending(t, r, j)
			if !strings.HasPrefix(name, "killed") {
				wantClean(t, r)
			}
			lab.Equal(t, "the next job finds", nextJobFinds(t, r), "")
			wantClean(t, r)
			lab.Equal(t, "the workspace's file", read(t, j.Workspace+"/litter/locked/file"), "secret\n")
			lab.Equal(t, "the job container", r.Engine.Must("ps", "--all", "--quiet", "--filter", "id="+j.Container), "")
		})
	}
}

func TestControlLeavesTheRunnerPoisoned(t *testing.T) {
	t.Parallel()
	r := plain(t)
	cancel(t, r, startBusyJob(t, r, "git config --global safe.directory '*'\n"))
	has(t, nextJobFinds(t, r), "litter")
	has(t, strings.Join(dirt(t, r), "\n"), "_github_home/litter", "app/app/litter", "_tool/litter")

	j := r.StartJob(inBusybox(r))
	j.Must("mkdir -m700 /__w/_actions/litter")
	j.KillWorker()
	j, err := r.TryJob(lab.JobOptions{})
	if must(t, j.End()); err == nil {
		t.Error("a job started although root's directory is in _actions")
	}
}

func TestKilledJobIsEndedWithoutHooks(t *testing.T) {
	t.Parallel()
	r := withoutHooks(t)
	j := r.StartJob(inBusybox(r))
	j.Must(litter)
	killService(t, r, j)

	j = r.StartJob(inBusybox(r))
	lab.Equal(t, "the next job finds", j.Must(`find ~ "$RUNNER_TEMP" -name litter`), "")
	end(t, j)
	wantClean(t, r)
}

func TestLateWatcherLeavesTheNextJobAlone(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(inBusybox(r))
	late := stoppedWatcher(t, r)
	j.KillWorker()

	j = r.StartJob(inBusybox(r))
	j.Must(litter)
	before := lab.Snapshot(t, r.Work)
	must(t, unix.PidfdSendSignal(late, unix.SIGCONT, nil, 0))
	awaitExit(t, late)
	unchanged(t, before, r.Work)
	end(t, j)
	wantClean(t, r)
}

func TestCancelStopsTheStep(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		runner    func(*testing.T, ...string) *lab.Runner
		survivors string
	}{"stepshim": {installed, "0"}, "control": {plain, "2"}} {
		t.Run(name, func(t *testing.T) {
			r := c.runner(t)
			j := r.StartJob(inBusybox(r))
			j.Must("sleep 2000 >/dev/null 2>&1 &")
			step := j.Start(lab.Step{Run: "setsid sleep 1000 & echo ready; sleep 1000"})
			step.WaitLine("ready")
			step.Cancel()
			lab.Equal(t, "the step's processes", j.Must("ps | grep -c 'slee[p] 1000' || true"), c.survivors)
			lab.Equal(t, "an earlier step's daemon", j.Must("ps | grep -c 'slee[p] 2000'"), "1")
			end(t, j)
		})
	}
}

// withoutHooks returns a runner that has only the wrapper, as after its .env was rewritten.
func withoutHooks(t *testing.T) *lab.Runner {
	r := installed(t)
	lines := strings.Split(read(t, r.Dir+"/.env"), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "ACTIONS_RUNNER_HOOK_") })
	lab.WriteFile(t, lab.UID, r.Dir+"/.env", strings.Join(lines, "\n")+"\n", 0o644)
	return r
}
