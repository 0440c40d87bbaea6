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
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

// checkFiles looks for what the runner cannot delete, by the same rules as a job's End.
func (d *doctor) checkFiles(progress bool) {
	r := d.runner
	store, _ := installation.OpenJobs(r, d.host)
	defer store.Close()
	kept, _ := store.Survey(github.AllJobs(r.Work, r.Tools(), r.Owner)) // the engine has its own check
	result, err := maintenance.Scan(r, d.host, d.cache, kept, progress)
	if err != nil {
		d.add(Check{Topic: "files", Status: Finding, Summary: err.Error(), Cure: "run doctor as the runner's user, or as root"})
		return
	}
	for i, k := range kept {
		d.addKept(k, result.Kept[i])
	}
	status, repair := Finding, d.command("repair")
	if r.CheckIdle() != nil || store.IsCleaningUp() {
		status, repair = Note, "a job is running or being cleaned up, and these may be its own; run doctor again when it has ended"
	}
	before := len(d.Checks)
	d.addAreas(result.Foreign, status, "%s has %s of another user's, which can block the wipe or a checkout", repair)
	d.addAreas(result.Locked, status, "%s has %s that the runner owns but cannot empty (no u+rwx)", repair)
	if left := result.Leftovers; left.Count > 0 && status == Finding {
		d.addSample(left, Check{Topic: "files", Status: status, Summary: "the last wipe left " + entries(left) + " in " + d.short(r.Temp()), Cure: repair})
	}
	for _, problem := range result.Problems {
		check := Check{Topic: "files", Status: status, Summary: "could not read " + entries(problem.Sample) + ": " + problem.Cause, Cure: repair}
		if filepath.Base(problem.Paths[0]) == keep.FileName {
			check.Cure = problem.Cure
		}
		d.addSample(problem.Sample, check)
	}
	if len(d.Checks) == before && len(result.Kept) == 0 {
		d.add(Check{Topic: "files", Status: OK, Summary: "the runner can delete everything in " + d.short(r.Work)})
	}
	d.addInstalls(result.Installs)
}

// addKept names a container that jobs have left. blocking holds the entries that it keeps in
// a workspace, and that are not the runner's.
func (d *doctor) addKept(k job.Kept, blocking *report.Sample) {
	switch {
	case k.Why == job.OnRequest:
	case blocking != nil:
		summary := fmt.Sprintf("%s, and keeps %s that a checkout cannot clean", k, entries(*blocking))
		d.addSample(*blocking, Check{Topic: "containers", Status: Finding, Summary: summary, Cure: k.Cure()})
	case k.Running || len(k.Rules) > 0:
		d.add(Check{Topic: "containers", Status: Note, Summary: k.String(), Count: len(k.PathsIn("")), Paths: k.PathsIn(""), Cure: k.Cure()})
	}
}

func entries(s report.Sample) string { return report.Count(s.Count, "entry", "entries") }

func (d *doctor) addAreas(samples map[string]*report.Sample, status Status, format, cure string) {
	for _, area := range slices.Sorted(maps.Keys(samples)) {
		summary := fmt.Sprintf(format, d.short(area), entries(*samples[area]))
		d.addSample(*samples[area], Check{Topic: "files", Status: status, Summary: summary, Cure: cure})
	}
}

func (d *doctor) addSample(s report.Sample, c Check) {
	c.Count, c.Paths = s.Count, s.Paths
	d.add(c)
}

func (d *doctor) addInstalls(installs []maintenance.Install) {
	for _, install := range installs {
		cure := d.command("repair")
		if install.InWorkspace {
			cure = "delete that directory, and Bazel extracts it again; repair deletes nothing in a workspace"
		}
		d.add(Check{Topic: "bazel", Status: Finding, Summary: "damaged install base: " + install.Damage, Count: 1, Paths: []string{install.Path}, Cure: cure})
	}
	if len(installs) == 0 {
		d.add(Check{Topic: "bazel", Status: OK, Summary: "no damaged install base"})
	}
}
