package wrapper

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/git"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

// Hook is the runner's job-started or job-completed hook. It begins or ends the
// job, and then becomes the operator's own hook. Only that one can fail the job.
func Hook(event string) error {
	w, err := load()
	_, noWrapper := os.Stat(w.layout.Bin())
	uninstalled := errors.Is(err, fs.ErrNotExist) && noWrapper != nil // and the runner not yet restarted
	if err == nil {
		err = w.onEvent(event)
	}
	if err != nil && !uninstalled {
		w.log.Warnf("%v", err)
	}
	// The operator's hook may be what keeps a job off this machine, so it needs nothing but .env.
	r := &github.Runner{Dir: w.layout.RunnerDir()}
	if r.Env, err = github.ReadEnvFile(r.Path(".env")); err != nil {
		return err
	}
	w.useRealHome()
	return becomeHook(r, installation.OperatorHook(r, installation.HookVariables[event]))
}

func (w *wrapper) onEvent(event string) error {
	s, err := w.open()
	if err != nil {
		return err
	}
	facts := s.facts(os.Getenv(github.WorkspaceVariable), cmp.Or(os.Getenv(github.ToolsVariable), s.runner.Tools()))
	facts.Exclude(settings.Excludes(s.env(), os.Getenv(github.WorkspaceVariable), nil)...)
	switch installation.HookVariables[event] {
	case github.StartedHook:
		err = s.begin(facts)
	case github.CompletedHook:
		var j *job.Job
		if j, err = s.step(facts); err == nil {
			showEarlierWarnings(j)
			s.saveHostCaches(s.log)
			s.afterLastStep(j)
		}
	default: // an install or uninstall, which finishes what is due
		s.store.Finisher = job.ByOperator
		s.inherit()
		err = s.store.EndDue()
		s.store.Outcome.Report("", w.log)
	}
	return err
}

func (s *site) begin(facts job.Facts) error {
	s.inherit()
	s.saveHostCaches(s.log) // the last job's, before its HOME is emptied
	facts.Hooked, facts.Current = true, s.runner.CurrentFiles(os.Environ())
	if s.hasFreshHome() {
		s.remakeHome()
		facts.HostHome = s.layout.Home()
		if container.CheckOwner(facts.Runner) == nil {
			facts.AddTree(facts.HostHome, job.Tree{Origin: job.Defined, To: facts.Runner})
		}
	}
	_, err := s.step(facts)
	if s.hasFreshHome() {
		err = errors.Join(err, s.furnishHome())
	}
	return errors.Join(err, s.prepareSteps(), s.layout.RememberWork(s.runner.Work))
}

// prepareSteps sets the environment of the job's steps. Container hooks start containers
// without the wrapper, which then can neither take the host's PATH out nor put the shim in.
func (s *site) prepareSteps() error {
	if os.Getenv(github.ContainerHooks) != "" {
		return github.SetVariable(git.TrustSetting)
	}
	return s.restorePath()
}

// operatorsHookFollows reports whether anything runs after the job's last step
// that must find the runner clean.
func (s *site) operatorsHookFollows() bool {
	inEffect := os.Getenv(github.CompletedHook)
	return inEffect != "" && !installation.IsOwnPath(inEffect) || installation.OperatorHook(s.runner, github.CompletedHook) != ""
}

// becomeHook runs the operator's hook as the runner would have.
func becomeHook(r *github.Runner, hook string) error {
	if hook == "" {
		return nil
	}
	args, err := r.HookCommand(hook)
	if err != nil {
		return err
	}
	path, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return syscall.Exec(path, args, os.Environ())
}
