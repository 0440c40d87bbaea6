package github_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stepshim/test/lab"
)

// A site is a runner that has Compose, for jobs whose steps run on the host and call Docker themselves.
type site struct {
	*lab.Runner
	t     *testing.T
	cured bool
	name  string // Of the jobs' container, network and Compose project. Steps have it as $NAME.
	image string // A lab workload. Steps have it as $IMAGE.
}

func newWorkload(t *testing.T, r *lab.Runner) *site {
	r.AddCompose()
	return &site{Runner: r, t: t, name: r.Engine.Name(), image: r.Engine.Workload()}
}

func (s *site) install(flags ...string) *site {
	s.t.Helper()
	ctl(s.t, s.Runner, 0, append([]string{"install", "github", s.Dir}, flags...)...)
	s.cured = true
	return s
}

// besideControl runs test on a site with stepshim, and on one without.
func besideControl(t *testing.T, name string, test func(*testing.T, *site)) {
	t.Run(name+"/stepshim", func(t *testing.T) {
		t.Parallel()
		test(t, newWorkload(t, plain(t)).install())
	})
	t.Run(name+"/control", func(t *testing.T) {
		t.Parallel()
		test(t, newWorkload(t, plain(t)))
	})
}

func (s *site) options() lab.JobOptions {
	return lab.JobOptions{Env: map[string]string{"NAME": s.name, "IMAGE": s.image, "COMPOSE": lab.Tool(s.t, "docker-compose")}}
}

func (s *site) job() *lab.Job { s.t.Helper(); return s.StartJob(s.options()) }

// compose starts a script with a project of one service, which runs command on /data. That is a mount
// of source, if there is one.
func compose(command, source string) string {
	if source != "" {
		source += ":/data"
	}
	return fmt.Sprintf(`cat >compose.yaml <<END
name: $NAME
networks: {default: {name: $NAME}}
services:
  db:
    container_name: $NAME
    image: $IMAGE
    command: %s /data
    volumes: [%s]
END
`, command, source)
}

const (
	dockerRun   = `docker run --rm --name "$NAME" `
	buildAsRoot = dockerRun + `-v "$PWD:/src" "$IMAGE" build /src`
	// cleanCheckout is how actions/checkout begins in a workspace that has been used.
	cleanCheckout = "git init -q; git clean -ffdxq; test $(ls -A) = .git"
)

// wantNextCheckout wants a clean runner and a checkout that passes, or in a control one that fails.
func (s *site) wantNextCheckout() {
	s.t.Helper()
	if s.cured {
		wantClean(s.t, s.Runner)
	}
	j := s.job()
	if result := j.Run(cleanCheckout); s.cured {
		exits(s.t, result, 0)
	} else {
		has(s.t, exits(s.t, result, 1), "Permission denied")
	}
	end(s.t, j)
}

// sudo is a step that runs a script as the host's root, with no container.
func sudo(t *testing.T, j *lab.Job, script string) {
	t.Helper()
	lab.AllowSudo(t)
	j.Must("sudo sh -e <<'END'\n" + script + "\nEND")
}

// actions/checkout#1720, buildkite/agent#356
func TestHostStepsContainersLeaveNothingOfRoots(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"docker run":                  buildAsRoot,
		"docker compose":              compose("build", "./pgdata") + "docker compose up; docker compose down",
		"Docker makes a mount source": dockerRun + `-v "$PWD/dist/linux:/dist" "$IMAGE" true`,
	} {
		besideControl(t, name, func(t *testing.T, s *site) {
			j := s.job()
			quiet(t, j, lab.Step{Run: script})
			end(t, j)
			s.wantNextCheckout()
		})
	}
}

// paradigmxyz/reth#22661
func TestWritersThatNoStepStarted(t *testing.T) {
	t.Parallel()
	besideControl(t, "sudo", func(t *testing.T, s *site) {
		j := s.job()
		sudo(t, j, "mkdir logs; touch logs/file")
		end(t, j)
		s.wantNextCheckout()
	})
	besideControl(t, "service", func(t *testing.T, s *site) {
		image := s.Engine.Derive(s.image, `CMD ["serve", "/data"]`)
		j := s.StartJob(lab.JobOptions{Services: []lab.Service{{Name: "db", Image: image, Options: "-v " + s.Work + "/app/app/db:/data"}}})
		s.Engine.Start("logs", "--follow", j.Services[0]).WaitLine("ready")
		end(t, j)
		s.wantNextCheckout()
	})
}

// game-ci/unity-builder#598. The runner deletes _actions before any hook, so the next job does not
// wait for the clean-up here.
func TestNodeActionsContainerWritesUnderActions(t *testing.T) {
	t.Parallel()
	builder := lab.Step{Node: `for (const dir of [__dirname, process.cwd()])
		require("child_process").execSync('` + dockerRun + `-v ' + dir + ':/src "$IMAGE" build /src')`}
	besideControl(t, "back to back", func(t *testing.T, s *site) {
		options := s.options()
		options.Actions = []lab.Step{builder}
		j := s.StartJob(options)
		quiet(t, j, builder)
		must(t, j.EndWithoutWaiting())

		j, err := s.TryJob(options)
		if s.cured {
			must(t, err)
			j.Must(cleanCheckout)
		} else {
			has(t, fmt.Sprint(err), "_actions", "permission denied")
		}
		end(t, j)
	})
}

func TestToolCacheInTheWorkFolder(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(*site) *lab.Job{
		"job container": func(s *site) *lab.Job {
			j := s.StartJob(lab.JobOptions{Image: s.image})
			j.Must(`build "$RUNNER_TOOL_CACHE"`)
			return j
		},
		"host step": func(s *site) *lab.Job {
			j := s.job()
			j.Must(`cd "$RUNNER_TOOL_CACHE"; ` + buildAsRoot)
			return j
		},
	} {
		besideControl(t, name, func(t *testing.T, s *site) {
			addEnv(t, s.Runner, "RUNNER_TOOL_CACHE="+s.Work+"/toolcache")
			end(t, write(s))
			lab.Equal(t, "the tool is the runner's", lab.Snapshot(t, s.Work)["toolcache/out/file"].UID == lab.UID, s.cured)
		})
	}
}

func TestRunnerAddsAFlagToItsDockerRun(t *testing.T) {
	t.Parallel()
	besideControl(t, "action", func(t *testing.T, s *site) {
		j := s.StartJob(lab.JobOptions{ActionFlags: []string{"--stop-timeout", "5"}})
		j.Start(action(s.image, "build .; build ~")).Must()
		must(t, j.End())
		if s.cured {
			has(t, fmt.Sprint(j.Annotations()), "did not recognise")
		}
		s.wantNextCheckout()
	})
}

func TestJobThatNeedsNoRootStartsNoContainer(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, lab.NewRunner(t, lab.NewEngine(t, lab.EngineOptions{}))).install()
	created := func(work func(*lab.Job)) string {
		now := func() string { return time.Now().Format(time.RFC3339Nano) }
		since, j := now(), s.job()
		work(j)
		end(t, j)
		wantClean(t, s.Runner)
		return s.Engine.Must("events", "--since", since, "--until", now(), "--filter", "type=container", "--filter", "event=create")
	}
	lab.Equal(t, "containers for the runner's own litter", created(func(j *lab.Job) { j.Must(litter + "docker ps") }), "")
	has(t, created(func(j *lab.Job) { sudo(t, j, "mkdir logs; touch logs/file") }), "container create")
}

func TestJobDeletesItsWorkspace(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install()
	j := s.job()
	j.Must(`cd "$RUNNER_TEMP"; ` + buildAsRoot)
	j.Must(`rm -rf "$GITHUB_WORKSPACE"`)
	end(t, j)
	s.wantNextCheckout()
}

func TestOperatorsHooksSeeACleanRunner(t *testing.T) {
	t.Parallel()
	for name, cured := range map[string]bool{"stepshim": true, "control": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorkload(t, plain(t))
			for _, event := range []string{"STARTED", "COMPLETED"} {
				addHook(t, s.Runner, event, `echo "`+event+` finds $(find . ! -uid $UID -prune -print | wc -l)."`)
			}
			want := "finds 1."
			if cured {
				s.install()
				want = "finds 0."
			}
			j := s.job()
			j.Must(buildAsRoot)
			must(t, j.EndWithoutWaiting())
			has(t, j.Log(), "COMPLETED "+want)

			j = s.job()
			j.Must(buildAsRoot)
			j.KillWorker()
			j = s.job()
			has(t, j.Log(), "STARTED "+want)
			must(t, j.End())
		})
	}
}

// The runner splits a hook's path at a space, so the hook is reached through a link in the user's home.
func TestHostJobOnARunnerWhosePathHasASpace(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t, "my runner"))
	links := func() string {
		return exits(t, s.Run("find", s.Home, "-path", "*/.local/state/stepshim/*", "-type", "l"), 0)
	}
	for _, logs := range []string{"control", "cured"} {
		j := s.job()
		sudo(t, j, "mkdir "+logs+"; touch "+logs+"/file")
		end(t, j)
		s.wantNextCheckout()
		s.install()
	}
	has(t, links(), s.Home)
	ctl(t, s.Runner, 0, "uninstall", "github", s.Dir)
	lab.Equal(t, "links after the uninstall", links(), "")
}

func TestExcludeInAHostStepThatCallsDocker(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t)).install()
	options := s.options()
	options.Env["STEPSHIM_EXCLUDE"] = "rootfs:cache"
	j := s.StartJob(options)
	j.Must(`mkdir sub; cd sub; ` + dockerRun + `-v "$GITHUB_WORKSPACE:/src" -w /src "$IMAGE" mkdir -p rootfs/etc cache out`)
	end(t, j)
	lab.Equal(t, "left as root's", foreign(t, j.Workspace), "cache rootfs rootfs/etc")
}

func TestKeepFile(t *testing.T) {
	t.Parallel()
	const makeAll = "mkdir -p rootfs/etc deep/cache deep/other '#note' out"
	for name, inContainer := range map[string]bool{"sudo": false, "job container": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := installed(t)
			write(t, r.Work+"/app/app/.stepshim-keep", "# What the build needs as root's.\n#note\nrootfs\n\ndeep/cache/\nabsent\n")
			j := r.StartJob(map[bool]lab.JobOptions{true: inBusybox(r)}[inContainer])
			if inContainer {
				j.Must(makeAll)
			} else {
				sudo(t, j, makeAll)
			}
			must(t, j.End())
			const kept = "deep/cache rootfs rootfs/etc"
			lab.Equal(t, "left as root's", foreign(t, j.Workspace), kept)

			must(t, r.StartJob(lab.JobOptions{}).End())
			ctl(t, r, 0, "doctor", r.Dir)
			ctl(t, r, 0, "repair", r.Dir)
			lab.Equal(t, "after another job and a repair", foreign(t, j.Workspace), kept)

			j = r.StartJob(lab.JobOptions{})
			j.Must("rm .stepshim-keep")
			must(t, j.End())
			wantClean(t, r)
		})
	}
}

func TestFirstJobCleansUpWhenNothingProvesThatTheLastDid(t *testing.T) {
	t.Parallel()
	for name, past := range map[string]func(*site){
		"a job before the install": func(s *site) { s.inJob(buildAsRoot) },
		"a job while it was uninstalled": func(s *site) {
			s.install().inJob("true")
			ctl(s.t, s.Runner, 0, "uninstall", "github", s.Dir)
			s.inJob(buildAsRoot)
		},
		"a killed job whose record is lost": func(s *site) {
			j := s.install().job()
			j.Must(buildAsRoot)
			killService(s.t, s.Runner, j)
			write(s.t, s.Dir+"/.stepshim", absent)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorkload(t, plain(t))
			past(s)
			lab.Equal(t, "control: what is root's", foreign(t, s.Work), "app/app/out app/app/out/file")
			j := s.install().job()
			j.Must(cleanCheckout)
			end(t, j)
		})
	}
}

// foreign lists the paths below top that have not been handed back.
func foreign(t *testing.T, top string) string {
	var paths []string
	for _, entry := range lab.NotHandedBack(t, top, lab.UID) {
		paths = append(paths, strings.Fields(entry)[0])
	}
	return strings.Join(paths, " ")
}

func TestHooksCureWhatTheRuntimeAloneCannot(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, lab.NewRunner(t, lab.NewEngine(t, lab.EngineOptions{})))
	s.Engine.InstallRuntime(s.Work)
	killedJob := func() *lab.Job {
		j := s.StartJob(lab.JobOptions{Image: s.image})
		j.Start(lab.Step{Run: "serve ."}).WaitLine("ready")
		j.KillWorker()
		s.AwaitCleanUp()
		return j
	}
	j := killedJob()
	lab.Equal(t, "control: the job container", s.Engine.State(j.Container), "running")
	s.wantNextCheckout()
	has(t, ctl(t, s.Runner, 1, "doctor", s.Dir), "install github")

	s.install()
	lab.Equal(t, "the job container", s.Engine.State(killedJob().Container), lab.Gone)
	s.wantNextCheckout()
}

func TestEphemeralRunner(t *testing.T) {
	t.Parallel()
	s := newWorkload(t, plain(t))
	s.MakeEphemeral()
	build := func() {
		j := s.job()
		j.Must(buildAsRoot)
		end(t, j)
	}
	build()
	s.wantNextCheckout()
	has(t, ctl(t, s.Runner, 1, "doctor", s.Dir), "_work/app/app/out")
	ctl(t, s.Runner, 0, "repair", s.Dir)
	wantClean(t, s.Runner)

	s.install()
	build()
	s.wantNextCheckout()

	// The next registration has another label, so the runner itself would never remove this container.
	j := s.StartJob(lab.JobOptions{Image: s.image})
	j.Must("build .; build ~")
	killWorker(t, s.Runner, j)
	lab.Equal(t, "a killed job's container", s.Engine.State(j.Container), lab.Gone)
	s.wantNextCheckout()

	has(t, ctl(t, s.Runner, 0, "doctor", s.Dir), "No findings")
	ctl(t, s.Runner, 0, "uninstall", "github", s.Dir)
	lacks(t, read(t, s.Dir+"/.env")+read(t, s.Dir+"/.path"), "/.stepshim/")
}
