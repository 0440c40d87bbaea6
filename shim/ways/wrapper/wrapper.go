// Package wrapper is the docker that a GitHub runner finds first on its PATH,
// with the job hooks and the watcher that go with it.
//
// It changes four of the runner's calls: the create of a job container, the
// exec of a step, the run of a Docker action and the final rm. Everything else
// goes to package client. It writes only to standard error. If it cannot do its
// part it warns, and makes the call as it was given.
//
// It runs with a step's environment, so it takes its settings only from the
// installation that it lies in.
package wrapper

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/git"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/client"
	"stepshim/shim/ways/installation"
)

type wrapper struct {
	layout installation.Layout
	config installation.Config
	real   client.Client
	log    report.Log
	// outsideStep says that the runner does not read this call's output as a step's.
	outsideStep bool
}

// load finds the installation that this program is part of.
func load() (*wrapper, error) {
	self, err := os.Executable()
	w := &wrapper{layout: installation.Layout(filepath.Dir(self))}
	if w.log.Annotate = w.annotate; err == nil {
		w.config, err = w.layout.Config()
	}
	if w.real = (client.Client{Path: w.config.Docker}); unix.Access(w.real.Path, unix.X_OK) != nil {
		w.real = client.Find(os.Getenv("PATH"))
	}
	return w, err
}

// IsInstalled reports whether this program is the copy in a runner's directory.
func IsInstalled() bool {
	self, _ := os.Executable() // then it is taken for none
	return filepath.Base(filepath.Dir(self)) == installation.DirName
}

// Client stands in for docker, and returns its exit status.
func Client(args []string) int {
	w, broken := load()
	if w.hasFreshHome() && github.CalledByWorker() {
		w.useRealHome()
	}
	if step, ok := github.ParseExec(args); ok {
		return w.exec(w.withoutHostPath(step))
	}
	w.outsideStep = len(args) > 0 && args[0] != "run"
	if id, ok := github.ParseRemove(args); ok && broken == nil {
		if s, j := w.jobOf(id); j != nil {
			return s.remove(j, id, args)
		}
	}
	status, err := w.launch(args, broken)
	if err == nil {
		return status
	}
	return w.withoutShim(args, err)
}

// withoutShim makes a call as it was given, and says why.
func (w *wrapper) withoutShim(args []string, why error) int {
	switch {
	case errors.Is(why, errOtherRunner):
	case errors.Is(why, errDisabled):
		w.noteDisabled()
	case errors.Is(why, errUnknownRun):
		w.log.Warnf("%v, so this action runs without the shim, and its files are handed back only when the job ends. Cure: upgrade stepshim.", why)
	default:
		w.warnOfFallback(why)
	}
	if _, isJobContainer := github.ParseCreate(args); isJobContainer && !errors.Is(why, errOtherRunner) {
		args = withTrust(args)
	}
	return w.stepsCall(args)
}

// withTrust makes git in a job container that has no shim trust the repositories that
// earlier hand-backs have made the runner's. The workflow's own value comes later, and wins.
func withTrust(create []string) []string {
	call, _ := github.ParseCreate(create)
	return slices.Insert(slices.Clone(create), len(call.Head), "-e", git.TrustSetting)
}

func (w *wrapper) warnOfFallback(why error) {
	w.log.Warnf("this container runs without stepshim: %v. Cure: run `stepshimctl doctor` on the runner.", why)
}

func (w *wrapper) noteDisabled() {
	if j := w.currentJob(); j != nil {
		_ = j.Add(job.Facts{Disabled: true}) // it is only for the log
	}
}

// env returns this process's variables, with the operator's defaults behind them.
func (w *wrapper) env() process.Env { return append(os.Environ(), w.config.Defaults()...) }

// currentJob returns the job that the runner is running, or nil.
func (w *wrapper) currentJob() *job.Job {
	s, err := w.open()
	if err != nil {
		return nil
	}
	return s.store.Find(func(j *job.Job) bool { return j.State() == job.Open })
}

// launch starts a job container or a Docker action with the shim in it.
func (w *wrapper) launch(args []string, broken error) (int, error) {
	start := (*launch).create
	call, ok := github.ParseCreate(args)
	if !ok {
		start = (*launch).run
		call, ok = github.ParseRun(args)
	}
	if !ok && github.IsRunnersLaunch(args) && args[0] == "run" {
		return 0, errUnknownRun
	}
	if !ok || call.Mounts().Work() == "" {
		return 0, errOtherRunner
	}
	if args[0] == "run" && settings.IsDisabled(w.env()) {
		return 0, errDisabled
	}
	if broken != nil {
		return 0, broken
	}
	l, err := w.prepare(call)
	if err != nil {
		return 0, err
	}
	return start(l)
}

// jobOf returns the job that has the container, or nil.
func (w *wrapper) jobOf(container string) (*site, *job.Job) {
	s, err := w.open()
	if err != nil {
		return nil, nil
	}
	return s, s.store.WithContainer(container)
}

// remove passes the runner's rm of a job container on. No step follows it.
func (s *site) remove(j *job.Job, id string, args []string) int {
	status := s.real.Call(args, os.Stdin, os.Stdout)
	if status == 0 {
		j.NoteDeleted(id)
	}
	if ourHookFollows := installation.IsOwnPath(os.Getenv(github.CompletedHook)); !ourHookFollows {
		s.afterLastStep(j)
	}
	return status
}

// stepsCall makes a call that gets no shim.
func (w *wrapper) stepsCall(args []string) int {
	return w.real.ForStep(args, github.IsRunnersLaunch(args), func() *job.Job {
		j := w.currentJob()
		if j != nil {
			var facts job.Facts
			facts.Exclude(settings.Excludes(w.env(), os.Getenv(github.WorkspaceVariable), nil)...)
			_ = j.Add(facts) // the disk may be full, and the call must still be made
		}
		return j
	})
}

// exec runs a step through the shim.
func (w *wrapper) exec(step github.Exec) int {
	_, j := w.jobOf(step.Container())
	if j != nil {
		showEarlierWarnings(j)
	} else if current := w.currentJob(); current != nil { // its container runs without the shim
		showEarlierWarnings(current)
	}
	disabled := settings.IsDisabled(os.Environ())
	if disabled {
		w.noteDisabled()
	}
	if j != nil && disabled {
		// The first step prepares the job, and git must trust what earlier jobs have handed back.
		w.real.Call(append([]string{"exec", step.Container()}, shimCall(settings.Begin)...), os.Stdin, os.Stderr)
	}
	if j == nil || disabled {
		return w.real.Become(slices.Concat(step.Head, step.Command))
	}
	shim := shimCall(settings.Exec)
	if !j.Facts().Containers[step.Container()].HasLifeline {
		return w.real.Become(slices.Concat(step.Head, shim, []string{"--"}, step.Command))
	}
	return w.callWithLifeline(slices.Concat(step.Head, shim, []string{lifelineFlag, "--"}, step.Command))
}

// shimCall is the start of a command that runs the shim in a job container.
func shimCall(mode settings.Mode) []string {
	return []string{settings.MountedShim, string(mode), "--ended-by", string(settings.ByHost)}
}
