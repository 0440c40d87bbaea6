package doctor

import (
	"cmp"
	"os"
	"strings"

	"stepshim/shim/commands/githubinstall"
	"stepshim/shim/commands/maintenance"
	"stepshim/shim/job"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
	"stepshim/shim/version"
	"stepshim/shim/ways/hostjob"
	"stepshim/shim/ways/installation"
)

type doctor struct {
	Report
	Options
	// runner is nil for a directory of `stepshimctl job`.
	runner *github.Runner
	// engine has no client if it could not be reached.
	engine engine.Engine
	host   string
	cache  string
	// covered says that the wrapper or the runtime reaches this runner's jobs.
	covered bool
	// engineDisk is as a container sees it, and sizes has those of the trees.
	engineDisk disk
	sizes      map[string]int64
}

// Options adjust an examination.
type Options struct {
	Progress bool
	// MinFree is the room below which a disk is a finding. Usage shows what uses the space even above that.
	MinFree Room
	Usage   bool
}

// Target returns the engine and the cache that a runner's jobs use.
func Target(r *github.Runner) (host, cache string) {
	config, _ := installation.LayoutOf(r.Dir).Config()
	return cmp.Or(r.Env.Get("DOCKER_HOST"), os.Getenv("DOCKER_HOST"), config.Host), config.Cache
}

// Examine runs every check on a GitHub runner.
func Examine(r *github.Runner, opts Options) *Report {
	d := &doctor{Report: Report{Runner: r.Dir}, Options: opts, runner: r}
	d.host, d.cache = Target(r)
	if info, ok := d.checkEngine(); ok {
		d.checkMapping(info)
		d.checkRuntime(info)
	}
	layout := installation.LayoutOf(r.Dir)
	config, _ := layout.Config()
	shim := layout
	if !d.checkInstall() {
		shim = ""
	}
	checkTrial := d.startTrial(shim, installation.SharedMounts(r, config)...)
	files := d.lookAt(d.subject())
	if checkTrial() {
		d.checkUmask()
	}
	d.checkRecentJobs(layout.JobLog(), r.Dir)
	d.checkCredentials()
	d.checkFiles(files)
	d.checkRoom(r.Dir, r.Work)
	d.Audit = audit(r, d.engine)
	return &d.Report
}

// ExamineJobs runs the checks that apply to a directory of `stepshimctl job`.
func ExamineJobs(u hostjob.Used, opts Options) *Report {
	dir := u.Facts.Base
	d := &doctor{Report: Report{Runner: dir, Version: version.String()}, Options: opts, host: u.Host}
	d.checkEngine()
	checkTrial := d.startTrial("", engine.Bind(dir, true))
	request := maintenance.Request{Runner: u.Facts.Runner, Work: dir, IsJobsDirectory: true}
	if job.IsOpenIn(dir) {
		d.add(Check{Topic: "jobs", Status: Note, Summary: "a job is open here", Cure: "if it is over, run `" + commandOn("job end", dir) + "`"})
	}
	files := d.lookAt(subject{u.Store, u.Facts, []string{dir}, request, commandOn("job end", dir), job.IsOpenIn(dir)})
	checkTrial()
	d.checkFiles(files)
	d.checkRoom(dir)
	return &d.Report
}

func (d *doctor) command(verb string) string { return commandOn(verb, d.runner.Dir) }

func commandOn(verb, dir string) string { return "stepshimctl " + verb + " " + report.ShellWord(dir) }

func (d *doctor) checkInstall() (isSound bool) {
	config, installed, faults := githubinstall.Check(d.runner)
	install := d.command("install github")
	switch {
	case len(faults) > 0:
		d.add(Check{Topic: "install", Status: Finding, Summary: strings.Join(faults, "; "), Cure: install})
	case installed:
		d.covered = d.covered || !d.hasContainerHooks()
		d.checkVersion()
		d.checkSettings()
		if settings.IsDisabled(config.Defaults()) {
			d.add(Check{Topic: "install", Status: Finding, Summary: "it is switched off for all jobs' containers", Cure: d.command("install github --env STEPSHIM_DISABLE=")})
		}
		if githubinstall.AwaitsRestart(d.runner) {
			d.add(Check{Topic: "install", Status: Finding, Summary: "the runner has not been restarted since the install, so that is not in effect", Cure: "restart the runner"})
		}
	case d.covered:
		d.add(Check{
			Topic: "install", Status: Note, Cure: install,
			Summary: "the runtime alone cannot clean up after a killed worker or a stopped runner; that takes the job hooks",
		})
	default:
		d.add(Check{
			Topic: "install", Status: Finding, Cure: install,
			Summary: "not installed, so nothing cleans up after a job; an image's ENTRYPOINT does not, since the runner replaces it",
		})
	}
	return installed && len(faults) == 0
}

func (d *doctor) subject() subject {
	r := d.runner
	store, _ := installation.OpenJobs(r, d.host) // It need not be installed.
	facts, workspaces := github.AllJobs(r.Work, r.Tools(), r.Owner)
	isBusy := r.CheckIdle() != nil || store.IsCleaningUp()
	return subject{store, facts, workspaces, maintenance.RequestFor(r, d.cache), d.command("repair"), isBusy}
}
