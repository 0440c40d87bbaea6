package doctor

import (
	"cmp"
	"os"
	"strings"

	"stepshim/shim/commands/githubinstall"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

type doctor struct {
	Report
	runner *github.Runner
	// engine has no client if it could not be reached.
	engine engine.Engine
	host   string
	cache  string
	// covered says that the wrapper or the runtime reaches this runner's jobs.
	covered bool
}

// Target returns the engine and the cache that a runner's jobs use.
func Target(r *github.Runner) (host, cache string) {
	config, _ := installation.LayoutOf(r.Dir).Config()
	return cmp.Or(r.Env.Get("DOCKER_HOST"), os.Getenv("DOCKER_HOST"), config.Host), config.Cache
}

// Examine runs every check.
func Examine(r *github.Runner, progress bool) *Report {
	d := &doctor{Report: Report{Runner: r.Dir}, runner: r}
	d.host, d.cache = Target(r)
	if info, ok := d.checkEngine(); ok {
		d.checkMapping(info)
		d.checkRuntime(info)
	}
	d.checkInstall()
	if d.engine.Client != nil {
		d.checkUmask()
		d.checkSharing()
	}
	d.checkRoom()
	d.checkRecentJobs(installation.LayoutOf(r.Dir).JobLog(), r.Dir)
	d.checkCredentials()
	d.checkFiles(progress)
	d.Audit = audit(r, d.engine)
	return &d.Report
}

func (d *doctor) command(verb string) string { return commandOn(verb, d.runner.Dir) }

func commandOn(verb, dir string) string { return "stepshimctl " + verb + " " + report.ShellWord(dir) }

func (d *doctor) checkInstall() {
	config, installed, faults := githubinstall.Check(d.runner)
	install := d.command("install github")
	switch {
	case len(faults) > 0:
		d.add(Check{Topic: "install", Status: Finding, Summary: strings.Join(faults, "; "), Cure: install})
	case installed:
		d.covered = true
		d.add(Check{Topic: "install", Status: OK, Summary: "the docker wrapper is installed"})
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
}
