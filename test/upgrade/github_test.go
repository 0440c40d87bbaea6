package upgrade_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// A site is a runner on which a released version has run `install github`.
type site struct {
	*lab.Runner
	t         *testing.T
	from      release
	env, path string // .env and .path before that.
}

var hookEvents = []string{"STARTED", "COMPLETED"}

// installRelease has a .env with CRLF and no final newline. An operator's hook says that it ran.
func installRelease(t *testing.T, from release, operatorsHooks bool, flags ...string) site {
	t.Helper()
	r := lab.NewRunner(t, lab.Default(t))
	env := strings.Fields(read(t, r.Dir+"/.env"))
	if operatorsHooks {
		for _, event := range hookEvents {
			lab.WriteFile(t, lab.UID, r.Home+"/"+event+".sh", "echo the operator saw "+event, 0o644)
			env = append(env, "ACTIONS_RUNNER_HOOK_JOB_"+event+"="+r.Home+"/"+event+".sh")
		}
	}
	s := site{r, t, from, strings.Join(env, "\r\n"), read(t, r.Dir+"/.path")}
	s.writeEnv(s.env)
	s.ctl(from.ctl(t), "install", flags...)
	return s
}

func (s site) writeEnv(text string) { lab.WriteFile(s.t, lab.UID, s.Dir+"/.env", text, 0o644) }

func (s site) ctl(program, verb string, flags ...string) {
	s.t.Helper()
	lab.Start(s.t, s.Command(program, append([]string{verb, "github", s.Dir}, flags...)...)).Must()
}

func (s site) upgrade() {
	s.t.Helper()
	s.ctl(lab.Ctl(s.t), "install")
	wantCurrent(s.t, s.Dir+"/.stepshim/stepshimctl", lab.Ctl(s.t))
	wantCurrent(s.t, s.Dir+"/.stepshim/stepshim", lab.Shim(s.t))
}

// uninstall must leave the runner as it was before the released version came.
func (s site) uninstall() {
	s.t.Helper()
	s.ctl(lab.Ctl(s.t), "uninstall")
	lab.Equal(s.t, ".env", read(s.t, s.Dir+"/.env"), s.env)
	lab.Equal(s.t, ".path", read(s.t, s.Dir+"/.path"), s.path)
	wantGone(s.t, s.Dir+"/.stepshim")
}

// end ends a job, about which stepshim must have had no complaint.
func (s site) end(j *lab.Job) {
	s.t.Helper()
	must(s.t, j.End())
	s.awaitWatchers()
	if strings.Contains(j.Log(), "::warning::") || strings.Contains(j.Log(), "Cure: ") { // in a create or rm, it is plain text
		s.t.Errorf("the job has a warning:\n%s", j.Log())
	}
}

func (s site) wantOperatorsHooks(j *lab.Job) {
	s.t.Helper()
	for _, event := range hookEvents {
		lab.Equal(s.t, "runs of the operator's hook for "+event, strings.Count(j.Log(), "the operator saw "+event), 1)
	}
}

// watchers returns a pidfd of each of the runner's watchers, also those whose program has been replaced.
func (s site) watchers() (pidfds []int) {
	procs, _ := filepath.Glob("/proc/[0-9]*")
	for _, proc := range procs {
		exe, _ := os.Readlink(proc + "/exe")
		line, _ := os.ReadFile(proc + "/cmdline")
		if !strings.HasPrefix(exe, s.Dir+"/.stepshim/") || !strings.Contains(string(line), "\x00watch\x00") {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(proc))
		if pidfd, err := unix.PidfdOpen(pid, 0); err == nil { // It may just have exited.
			s.t.Cleanup(func() { unix.Close(pidfd) })
			pidfds = append(pidfds, pidfd)
		}
	}
	return pidfds
}

func (s site) awaitWatchers() {
	s.t.Helper()
	for pidfds := s.watchers(); len(pidfds) > 0; pidfds = s.watchers() {
		s.awaitExit(pidfds[0])
	}
}

func (s site) awaitExit(pidfd int) {
	s.t.Helper()
	n, err := 0, error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(lab.Patience.Milliseconds()))
	}
	if n != 1 {
		s.t.Fatalf("the watcher did not exit: %v", err)
	}
}

func TestWrapperKeepsItsCacheAndTheOperatorsHooks(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, from release) {
		cache := lab.Dir(t, lab.UID)
		s := installRelease(t, from, true, "--cache", cache)
		j := s.StartJob(containerJob(s.Runner))
		object := fillCache(j)
		s.end(j)

		s.upgrade()
		listsCache(t, s.Runner, cache)
		j = s.StartJob(containerJob(s.Runner))
		findsCache(t, j, object)
		lab.Equal(t, "umask", j.Must(litter+"umask"), "0022")
		s.end(j)
		s.wantOperatorsHooks(j)
		wantEnded(t, s.Runner)
		listsCache(t, s.Runner, cache)
		s.uninstall()
	})
}

func TestWrapperIsUninstalledWithNoUpgrade(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, from release) {
		s := installRelease(t, from, true, "--cache", lab.Dir(t, lab.UID))
		j := s.StartJob(containerJob(s.Runner))
		fillCache(j)
		s.end(j)
		s.uninstall()
	})
}

// listen starts a listener, and returns the variables that name its hooks.
func (s site) listen() (hooks []string) {
	must(s.t, os.Link(s.Dir+"/bin/Runner.Worker", s.Dir+"/bin/Runner.Listener"))
	listener := lab.Start(s.t, s.Command(s.Dir+"/bin/Runner.Listener", "infinity"))
	listener.WaitLine(lab.Listening)
	for _, variable := range listener.Cmd.Env {
		if strings.HasPrefix(variable, "ACTIONS_RUNNER_HOOK_") {
			hooks = append(hooks, variable)
		}
	}
	return hooks
}

// The listener reads .env only when it starts, and an upgrade needs no restart.
func TestListenerStillCallsTheReleasedHooks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		from           release
		operatorsHooks bool
		hooks          int
	}{
		"3040a54 with the operator's": {first, true, 2}, "3040a54 alone": {first, false, 2},
		"f0ee86d with the operator's": {second, true, 2}, "f0ee86d alone": {second, false, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := installRelease(t, c.from, c.operatorsHooks)
			hooks := s.listen()
			lab.Equal(t, "the listener's hooks", len(hooks), c.hooks)
			s.upgrade()

			upgraded := read(t, s.Dir+"/.env")
			for _, options := range []lab.JobOptions{containerJob(s.Runner), {NoWipe: true}} {
				// The lab reads .env at each job's start, and there the last line wins.
				s.writeEnv(upgraded + "\n" + strings.Join(hooks, "\n") + "\n")
				j := s.StartJob(options)
				s.writeEnv(upgraded)
				lab.Equal(t, "what the job finds", j.Must(`find "$RUNNER_TEMP" -name litter`), "")
				if options.Image != "" {
					j.Must(litter)
				}
				s.end(j)
				wantEnded(t, s.Runner)
				for _, hook := range hooks {
					_, path, _ := strings.Cut(hook, "=")
					lab.Equal(t, "calls of "+path, strings.Count(j.Log(), "-e "+path), 1)
				}
				if c.operatorsHooks {
					s.wantOperatorsHooks(j)
				}
			}
		})
	}
}

// wantCleanStart runs a host job, which has no cause of its own to touch the last job's container. Where
// the last job's record can be read, it is of another repository, so the same goes for the workspace.
func (s site) wantCleanStart() {
	s.t.Helper()
	j := s.StartJob(lab.JobOptions{Repo: map[release]string{first: "acme/app", second: "acme/other"}[s.from], NoWipe: true})
	lab.Equal(s.t, "the next job finds", j.Run(`find "$RUNNER_TEMP" -name litter`), lab.Result{})
	wantEnded(s.t, s.Runner)
	lab.Equal(s.t, "containers left", s.Engine.Must("ps", "--all", "--quiet", "--filter", "label="+s.Label), "")
	s.end(j)
}

func TestWrapperIsUpgradedDuringAJob(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, from release) {
		s := installRelease(t, from, false)
		j := s.StartJob(containerJob(s.Runner))
		carriesOn(t, s.Runner, j, s.upgrade)
		must(t, j.End())
		s.wantCleanStart()
		s.uninstall()
	})
}

// The runner deletes _actions before any hook, so the released version's watcher has to see to that.
func TestWorkerIsKilledAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	s := installRelease(t, second, false)
	j := s.StartJob(containerJob(s.Runner))
	j.Must(litter + "mkdir -m700 /__w/_actions/litter")
	s.upgrade()
	watchers := s.watchers() // It starts the new program in its own place, and /proc hides it meanwhile.
	j.KillWorker()
	s.awaitExit(watchers[0])
	s.wantCleanStart()
}

func TestUpgradeKeepsWhatTheRunningJobExcluded(t *testing.T) {
	t.Parallel()
	s := installRelease(t, second, false)
	options := containerJob(s.Runner)
	options.ContainerEnv = map[string]string{"STEPSHIM_EXCLUDE": "big"}
	j := s.StartJob(options)
	j.Must("mkdir big; touch big/file")
	carriesOn(t, s.Runner, j, s.upgrade)
	s.end(j)
	j = s.StartJob(lab.JobOptions{Repo: "acme/other", NoWipe: true})
	wantEnded(t, s.Runner, "app/app/big", "app/app/big/file")
	s.end(j)
}

func TestUninstallWaitsForTheReleasedVersionsJob(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, from release) {
		s := installRelease(t, from, false)
		j := s.StartJob(containerJob(s.Runner))
		carriesOn(t, s.Runner, j, func() {
			lab.Equal(t, "the uninstall's status", s.Run(lab.Ctl(t), "uninstall", "github", s.Dir).Status, 2)
		})
		s.end(j)
		s.uninstall()
		wantEnded(t, s.Runner)
	})
}

func TestJobKilledBeforeTheUpgradeIsCleanedByTheNext(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, from release) {
		s := installRelease(t, from, false)
		dead := s.StartJob(containerJob(s.Runner))
		dead.Must(litter)
		for _, pidfd := range s.watchers() {
			must(t, unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0))
		}
		s.awaitWatchers()
		dead.KillWorker()
		s.awaitWatchers()
		lab.Equal(t, "control: the workspace is left with root's files", len(lab.NotHandedBack(t, dead.Workspace, lab.UID)) > 0, true)
		if s.upgrade(); from == first {
			s.wantNamedUntilTheRunnerRemovesIt(dead.Container)
		}
		s.wantCleanStart()
	})
}

// wantNamedUntilTheRunnerRemovesIt is for a job container that no record knows of. It counts as any other
// container, and goes when the next job with a container starts.
func (s site) wantNamedUntilTheRunnerRemovesIt(container string) {
	s.t.Helper()
	name := strings.TrimPrefix(s.Engine.Must("inspect", "--format", "{{.Name}}", container), "/")
	j := s.StartJob(containerJob(s.Runner))
	if !strings.Contains(j.Log(), name) {
		s.t.Errorf("want %s in:\n%s", name, j.Log())
	}
	must(s.t, j.End())
}
