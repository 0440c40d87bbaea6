package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"stepshim/shim/commands/doctor"
	"stepshim/shim/commands/files"
	"stepshim/shim/commands/maintenance"
	"stepshim/shim/job"
	"stepshim/shim/mechanisms/bazel"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

func repairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair RUNNER_DIR...",
		Short: "Cure a runner that can no longer clean up",
		Long: `Repair empties _temp, removes damaged Bazel install bases outside the
workspaces, and gives the rest of the runner's trees back to the runner.
It never deletes workspace content. It refuses while a job is running, and
waits for a clean-up that is under way.

Without root it works through a container, made from an empty local image.`,
		Example: `  stepshimctl repair --dry-run ~/actions-runner
  stepshimctl repair ~/actions-runner`,
	}
	return changes(takesRunners(cmd), eachArgument, ofRunner(func(cmd *cobra.Command, r *github.Runner, editor *files.Editor) ([]string, error) {
		return nil, repair(cmd, r, editor)
	}))
}

func repair(cmd *cobra.Command, r *github.Runner, editor *files.Editor) error {
	host, cache := doctor.Target(r)
	store, _ := installation.OpenJobs(r, host) // it need not be installed
	defer store.Close()
	if err := checkIdle(r, store); err != nil {
		return err
	}
	if editor.DryRun {
		return planRepair(cmd, r, store, editor)
	}
	store.Finisher = job.ByOperator
	config, _ := installation.LayoutOf(r.Dir).Config() // it need not be installed
	installation.Inherit(r, store, config)
	if err := store.EndDue(); err != nil {
		return err
	}
	store.Outcome.Problems = nil // What stays is met again.
	removed, err := maintenance.Repair(r, store, host, cache)
	if err != nil {
		return err
	}
	did := store.Outcome
	editor.Changed = did.Swept.Count+len(removed) > 0 || did.HandedBack > 0
	_, workspaces := github.AllJobs(r.Work, r.Tools(), r.Owner)
	blocked := len(did.Leftovers) > 0 || slices.ContainsFunc(did.Kept, func(k job.Kept) bool { return k.Blocking(r.Owner, workspaces) != nil })
	if editor.Changed || blocked || len(did.Problems) > 0 {
		sayRepaired(cmd, r, did, removed)
	} else {
		say(cmd, "Nothing to repair in %s.", r.Work)
	}
	if err := sayProblems(cmd, &did.Tally); err != nil || !blocked {
		return err
	}
	return errFindings
}

// checkIdle refuses while a job is running, or a container of one that stepshim has no record of.
func checkIdle(r *github.Runner, store *job.Store) error {
	// The watcher of a job that has just ended may not have noticed that yet.
	if err := r.CheckIdle(); err != nil && (!r.IsIdle() || !store.IsCleaningUp()) {
		return err
	}
	all, _ := store.Engine().List(r.Work) // the repair reports a broken engine
	for _, c := range all {
		hasHome := slices.Contains(c.Mounts, job.Mount{Source: github.HomeIn(r.Work)})
		if c.Running && hasHome && cmp.Or(store.WithContainer(c.ID), store.WithContainer(c.Name)) == nil {
			return fmt.Errorf("a job is running in a container that writes to %s; if its runner has gone, run: docker rm --force %.12s", r.Work, c.ID)
		}
	}
	return nil
}

func planRepair(cmd *cobra.Command, r *github.Runner, store *job.Store, editor *files.Editor) error {
	kept, _ := store.Survey(github.AllJobs(r.Work, r.Tools(), r.Owner))
	kept = slices.DeleteFunc(kept, func(k job.Kept) bool { return k.Why == job.ForDeployment })
	host, cache := doctor.Target(r)
	request := maintenance.RequestFor(r, cache)
	request.Progress = true
	found, err := maintenance.Scan(request, host, kept)
	if err != nil {
		return err
	}
	editor.Changed = len(found.Installs)+found.Leftovers.Count+len(found.Foreign)+len(found.Locked) > 0
	if found.Leftovers.Count > 0 {
		say(cmd, "would remove %s", found.Leftovers)
	}
	for _, install := range found.Installs {
		if !install.InWorkspace {
			say(cmd, "would remove the damaged Bazel install base %q (%s)", install.Path, install.Damage)
		}
	}
	for _, samples := range []map[string]*report.Sample{found.Foreign, found.Locked} {
		for _, area := range slices.Sorted(maps.Keys(samples)) {
			if area != r.Temp() || found.Leftovers.Count == 0 {
				say(cmd, "would hand back %s", samples[area])
			}
		}
	}
	return sayProblems(cmd, &found.Tally)
}

func sayRepaired(cmd *cobra.Command, r *github.Runner, did *job.Outcome, removed []maintenance.Install) {
	if did.Swept.Count > 0 { // unlike a job, the operator may see their names
		say(cmd, "removed %s that an earlier job left", did.Swept)
	}
	did.Swept, did.Left = report.Sample{}, report.Sample{}
	tell := func(format string, args ...any) { say(cmd, format, args...) }
	kept, leftovers := did.Kept, did.Leftovers
	did.Tell(tell)
	job.TellKept(kept, r.Owner, []string{""}, tell)
	job.TellLeftovers(leftovers, tell)
	for _, install := range removed {
		say(cmd, bazel.RepairedMessage, install.Path, install.Damage)
	}
	say(cmd, "handed back %s in %s", report.Count(int(did.HandedBack), "entry", "entries"), r.Work)
}
