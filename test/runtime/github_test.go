package runtime

import (
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// litter leaves what the runner's wipe cannot remove, in HOME, the temporary directory and the workspace.
const litter = `for top in "$HOME" "$RUNNER_TEMP" .; do
	mkdir -p "$top/litter/ro"; touch "$top/litter/ro/file"; chmod 555 "$top/litter/ro"; mkdir -pm 0 "$top/litter/shut"
done`

const findLitter = `find "$HOME" "$RUNNER_TEMP" -name litter`

func action(h *host, script string) lab.Step {
	return lab.Step{Image: h.Image(lab.Busybox), Entrypoint: "sh", Args: []string{"-ec", script}}
}

// homeMode is 0770 where an ACL lets the runner in, and 0700 where HOME is the runner's on disk.
func (h *host) homeMode(user string) string {
	if user == "1001:1001" || user == "0" && h.mapped {
		return "700"
	}
	return "770"
}

func TestGitHubJob(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		options := lab.JobOptions{Image: h.Image(lab.Debian)}
		control := lab.NewRunner(t, h.Engine)
		h.install()
		controlJob(t, control, options)

		options.Services = []lab.Service{{Name: "web", Image: h.Derive(h.Image(lab.Busybox), `CMD ["httpd", "-f", "-h", "/etc"]`)}}
		j := h.runner.StartJob(options)
		everyKindOfStep(t, h, j)
		j.Must(litter)
		check(t, j.End())
		lab.WantHandedBack(t, h.runner.Work)
		none(t, "left in _temp", lab.List(t, h.runner.Temp))

		j = h.runner.StartJob(lab.JobOptions{Image: options.Image})
		lab.Equal(t, "the next job finds", j.Must(findLitter+"; rm -r litter; git status --short node"), "")
		check(t, j.End())
	})
}

func controlJob(t *testing.T, r *lab.Runner, options lab.JobOptions) {
	j := r.StartJob(options)
	lab.Equal(t, "control: umask", j.Must("umask"), "0000")
	contains(t, "control: git", j.Run("git init -q; git status").Stderr, "dubious ownership")
	j.Must(litter)
	check(t, j.End())
	notHandedBack(t, "control", j.Workspace)
	contains(t, "control: _temp", strings.Join(lab.List(t, r.Temp), " "), "litter")
}

func everyKindOfStep(t *testing.T, h *host, j *lab.Job) {
	lab.Equal(t, "run step", j.Run(`echo $(umask) $HOME $(stat -c '%a %u' ~); echo run >~/notes`), lab.Result{Stdout: "0022 /github/home " + h.homeMode("0") + " 0\n"})
	node := `const fs = require("fs"); fs.writeFileSync("node", ""); fs.appendFileSync(process.env.HOME + "/notes", "node\n"); console.log(process.umask())`
	lab.Equal(t, "node action", j.Do(lab.Step{Node: node}), lab.Result{Stdout: "18\n"})
	j.Must("git init -q; git add node; git -c user.name=a -c user.email=a@example.com commit -qm first; mkdir -m 555 sealed")

	sealed := entry(t, j.Workspace, "sealed")
	lab.Equal(t, "Docker action", j.Start(action(h, "echo action >>~/notes; touch action; wget -qO- web/group | head -1")).Must(), "root:x:0:")
	lab.Equal(t, "HOME after the action", j.Must("echo $(cat ~/notes) $(stat -c '%a %u' ~ action)"), "run node action "+h.homeMode("0")+" 0 644 0")
	lab.Equal(t, "the job's directory after the action", entry(t, j.Workspace, "sealed"), sealed)
	lab.Equal(t, "root's file is the runner's in mid-job", entry(t, j.Workspace, "node").UID == lab.UID, h.mapped)
	lab.Equal(t, "the service's first process", h.sh(j.Services[0], "cat /proc/1/comm"), "httpd")
}

func TestDeletionRemovesHome(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		for _, user := range []string{"0", "1001:1001", "1234"} {
			j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox), Options: "--user " + user, NoWipe: true})
			lab.Equal(t, "HOME of "+user, j.Must("mkdir ~/.ssh; touch ~/.ssh/key; echo $HOME $(stat -c '%a %u' ~)"), "/github/home "+h.homeMode(user)+" "+strings.TrimSuffix(user, ":1001"))
			check(t, j.End())
			none(t, "left in the HOME of "+user, lab.List(t, h.runner.Temp+"/_github_home"))
			lab.WantHandedBack(t, h.runner.Work)
		}
	})
}

func TestActionsOfAJobWithNoContainer(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		j := h.runner.StartJob(lab.JobOptions{})
		j.Start(action(h, "echo kept >~/note; "+litter)).Must()
		j.Must("rm -r litter")
		lab.Equal(t, "the second action finds", j.Start(action(h, "cat ~/note")).Must(), "kept")
		check(t, j.End())
		none(t, "left in _temp", lab.List(t, h.runner.Temp))
	})
}

func TestEngineIsKilled(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		options := lab.JobOptions{Image: h.Image(lab.Busybox)}
		j := h.runner.StartJob(options)
		j.Must(litter)
		j.KillWorker()
		h.Restart()
		var foreign int
		for _, e := range lab.Snapshot(t, h.runner.Work) {
			if e.UID != lab.UID || e.GID != lab.UID {
				foreign++
			}
		}
		lab.Equal(t, "all is the runner's, with no clean-up", foreign == 0, h.mapped)

		j = h.runner.StartJob(options)
		lab.Equal(t, "the next job finds", j.Must(findLitter), "")
		check(t, j.End())
		lab.WantHandedBack(t, h.runner.Work)
		none(t, "left in _temp", lab.List(t, h.runner.Temp))
	})
}

func TestWorkerIsKilled(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		options := lab.JobOptions{Image: h.Image(lab.Busybox)}
		j := h.runner.StartJob(options)
		j.Must(litter)
		j.KillWorker()

		j = h.runner.StartJob(options)
		lab.Equal(t, "the next job finds", j.Must(findLitter+`; test -s "$GITHUB_EVENT_PATH"`), "")
		lab.WantHandedBack(t, j.Workspace)
		check(t, j.End())
	})
}

func TestLeftoversFromBeforeTheInstall(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		options := lab.JobOptions{Image: h.Image(lab.Busybox)}
		j := h.runner.StartJob(options)
		j.Must(litter + "; umask 077; echo old >private; mkdir $RUNNER_TOOL_CACHE/go")
		check(t, j.End())
		notHandedBack(t, "control", j.Workspace)

		h.install()
		j = h.runner.StartJob(options)
		lab.Equal(t, "the job finds", j.Must(findLitter+"; rm -r litter; touch $RUNNER_TOOL_CACHE/go/new; echo new >>private; cat private"), "old\nnew")
		lab.Equal(t, "it is mapped", entry(t, h.runner.Tool, "go/new").UID == lab.UID, h.mapped)
		check(t, j.End())
		lab.WantHandedBack(t, h.runner.Work)
	})
}

func TestJobCannotChangeWhoTheRunnerIs(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox)})
		j.Must("chown 1234:1234 /__w")
		j.Start(action(h, "touch made")).Must()
		check(t, j.End())
		lab.WantHandedBack(t, h.runner.Work)
	})
}

func TestBesideTheDockerWrapper(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		succeeds(t, h.runner.Run(lab.Ctl(t), "install", "github", h.runner.Dir))
		const countShims = "ps -o args | grep -o '[/].stepshim/stepshim' | wc -l"
		j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox)})
		lab.Equal(t, "shims in the job: PID 1 and this step's", j.Run(countShims), lab.Result{Stdout: "2\n"})
		lab.Equal(t, "shims in an action", j.Start(action(h, countShims)).Must(), "1")
		j.Must(litter + "; touch armed; chmod 4755 armed")
		lab.Equal(t, "it is mapped", entry(t, j.Workspace, "armed").UID == lab.UID, h.mapped)
		check(t, j.End())
		lab.WantHandedBack(t, h.runner.Work)
		lab.Equal(t, "mode of the setuid file", entry(t, j.Workspace, "armed").Mode&0o7777, 0o755)
		contains(t, "the wrapper's report", read(t, h.runner.Dir+"/.stepshim/log"), "set-ID")
		lab.Equal(t, "the runtime reports it too", strings.Contains(h.runtimeLog(), "set-ID"), false)

		j = h.runner.StartJob(lab.JobOptions{})
		lab.Equal(t, "an action's standard error", strings.Contains(j.Do(action(h, litter)).Stderr, "stepshim"), false)
		check(t, os.Remove(j.Workspace+"/armed"))
		j.Must("rm -r litter")
		check(t, j.End())
		none(t, "left in _temp", lab.List(t, h.runner.Temp))
	})
}

func TestDoctorTellsWhetherMappingIsInEffect(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		doctor := func() string { return h.runner.Run(lab.Ctl(t), "doctor", h.runner.Dir).Stdout }
		lab.Equal(t, "control: doctor speaks of it", strings.Contains(doctor(), "ID mapping"), false)
		h.install()
		contains(t, "doctor", doctor(), map[bool]string{true: "ID mapping is in effect", false: "ID mapping is not in effect"}[h.mapped])
	})
}
