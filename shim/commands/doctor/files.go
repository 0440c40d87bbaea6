package doctor

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"stepshim/shim/commands/maintenance"
	"stepshim/shim/job"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/report"
)

// A subject is where jobs work.
type subject struct {
	store      *job.Store
	facts      job.Facts
	workspaces []string
	request    maintenance.Request
	// repair is the command that hands its files back.
	repair string
	// isBusy says that a job is running there, or being cleaned up.
	isBusy bool
}

// A survey is what jobs have left in a subject, by the same rules as a job's End.
type survey struct {
	subject
	kept      []job.Kept
	leftovers []job.Leftover
	found     *maintenance.Findings
	err       error
}

func (d *doctor) lookAt(where subject) survey {
	defer where.store.Close()
	s := survey{subject: where}
	s.kept, s.leftovers = s.store.Survey(s.facts, s.workspaces)
	s.request.Progress = d.Progress
	s.found, s.err = maintenance.Scan(s.request, d.host, s.kept)
	return s
}

func (d *doctor) checkFiles(s survey) {
	result := s.found
	if err := s.err; err != nil {
		d.add(Check{Topic: "files", Status: Finding, Summary: err.Error(), Cure: "run doctor as the runner's user, or as root"})
		return
	}
	d.sizes = result.Sizes
	for i, k := range s.kept {
		d.addKept(k, result.Kept[i])
	}
	for _, l := range s.leftovers {
		if l.Topic() != "mounts" {
			d.add(Check{Topic: l.Topic(), Status: Finding, Summary: l.String(), Cure: l.Cure()})
		}
	}
	obstacles := s.obstacles(d.short)
	for _, c := range obstacles {
		if c.Status = Finding; s.isBusy {
			c.Status, c.Cure = Note, "a job is running or being cleaned up, and these may be its own; run doctor again when it has ended"
		}
		d.add(c)
	}
	if len(obstacles) == 0 && len(result.Kept) == 0 {
		d.add(Check{Topic: "files", Status: OK, Summary: "the runner can delete everything in " + d.short(s.facts.Base)})
	}
	if result.Open.Count > 0 {
		d.addSample(result.Open, Check{
			Topic: "files", Status: Note, Summary: "any user can write " + report.Count(result.Open.Count, "directory", "directories") + ", as after a clone under umask 0000; some tools refuse that",
			Cure: "run `chmod -R go-w " + report.ShellWord(result.Open.Paths[0]) + "`, and set the umask of whatever clones",
		})
	}
	d.addInstalls(result.Installs, s.repair)
}

// obstacles returns what can keep the runner from deleting or checking out. A running job may have such things.
func (s survey) obstacles(short func(string) string) (checks []Check) {
	found := s.found
	add := func(topic string, sample report.Sample, summary, cure string) {
		checks = append(checks, Check{Topic: topic, Summary: summary, Count: sample.Count, Paths: sample.Paths, Cure: cure})
	}
	addAreas := func(samples map[string]*report.Sample, format string) {
		for _, area := range slices.Sorted(maps.Keys(samples)) {
			add("files", *samples[area], fmt.Sprintf(format, short(area), entries(*samples[area])), s.repair)
		}
	}
	for _, l := range s.leftovers {
		if l.Topic() == "mounts" {
			add(l.Topic(), report.Sample{}, l.String(), l.Cure())
		}
	}
	addAreas(found.Foreign, "%s has %s of another user's, which the runner may be unable to delete")
	addAreas(found.Locked, "%s has %s that the runner owns but cannot empty (no u+rwx)")
	if left := found.Leftovers; left.Count > 0 && !s.isBusy {
		add("files", left, "the last job left "+entries(left)+" in "+short(s.facts.PerJob.Temp), s.repair)
	}
	if fixed := found.Immutable; fixed.Count > 0 {
		add("files", fixed, "chattr protects "+entries(fixed)+" from deletion", "run `sudo chattr -R -ia "+report.ShellWord(fixed.Paths[0])+"`")
	}
	for _, lock := range found.GitLocks.Paths {
		add("git", report.Sample{}, "git will refuse to work beside the lock "+short(lock), "if no git is running there, run `rm -f "+report.ShellWord(lock)+"`")
	}
	for _, problem := range found.Problems {
		cure := s.repair
		if filepath.Base(problem.Paths[0]) == keep.FileName {
			cure = problem.Cure
		}
		add("files", problem.Sample, "could not read "+entries(problem.Sample)+": "+problem.Cause, cure)
	}
	return checks
}

// addKept names a container that jobs have left. blocking holds the entries that it keeps in
// a workspace, and that are not the runner's.
func (d *doctor) addKept(k job.Kept, blocking *report.Sample) {
	switch {
	case k.Why == job.OnRequest:
	case blocking != nil:
		summary := fmt.Sprintf("%s, and keeps %s that a checkout cannot clean", k, entries(*blocking))
		d.addSample(*blocking, Check{Topic: "containers", Status: Finding, Summary: summary, Cure: k.Cure()})
	case k.Running && k.CreatorFailed && !k.Deployment:
		d.add(Check{Topic: "containers", Status: Finding, Summary: k.String() + ", with its name and ports, after its job did not succeed", Cure: k.Cure()})
	case k.Running || len(k.Rules) > 0:
		d.add(Check{Topic: "containers", Status: Note, Summary: k.String(), Count: len(k.PathsIn("")), Paths: k.PathsIn(""), Cure: k.Cure()})
	}
}

func entries(s report.Sample) string { return report.Count(s.Count, "entry", "entries") }

func (d *doctor) addSample(s report.Sample, c Check) {
	c.Count, c.Paths = s.Count, s.Paths
	d.add(c)
}

func (d *doctor) addInstalls(installs []maintenance.Install, repair string) {
	for _, install := range installs {
		cure := repair
		if install.InWorkspace {
			cure = "delete that directory, and Bazel extracts it again; repair deletes nothing in a workspace"
		}
		d.add(Check{Topic: "bazel", Status: Finding, Summary: "damaged install base: " + install.Damage, Count: 1, Paths: []string{install.Path}, Cure: cure})
	}
	if len(installs) == 0 {
		d.add(Check{Topic: "bazel", Status: OK, Summary: "no damaged install base"})
	}
}
