package job

import (
	"slices"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
)

// Outcome is what was done for jobs, and what could not be.
type Outcome struct {
	report.Tally
	// Swept holds what earlier jobs had left, Stripped the files that lost a set-ID bit
	// or a capability, and Left the entries of other users that were not for handing back.
	Swept, Stripped, Left report.Sample
	// Unlocked holds the locks of git's that a job had left when it was cut short.
	Unlocked   report.Sample
	HandedBack int64
	// These name containers of the job's.
	Stopped, Removed, LeftRunning []string `json:",omitzero"`
	// Kept and Leftovers are as the last clean-up left them.
	Kept      []Kept     `json:"-"`
	Leftovers []Leftover `json:"-"`
}

// Merge adds other's results to o.
func (o *Outcome) Merge(other *Outcome) {
	o.Problems = append(o.Problems, other.Problems...)
	o.Swept.Merge(other.Swept)
	o.Stripped.Merge(other.Stripped)
	o.Left.Merge(other.Left)
	o.Unlocked.Merge(other.Unlocked)
	o.HandedBack += other.HandedBack
	o.Stopped, o.Removed = append(o.Stopped, other.Stopped...), append(o.Removed, other.Removed...)
	o.LeftRunning = append(o.LeftRunning, other.LeftRunning...)
	if other.Kept != nil {
		o.Kept = other.Kept
	}
	if other.Leftovers != nil {
		o.Leftovers = other.Leftovers
	}
}

var errSeeLog = &report.Obstacle{Cause: "something was left undone", Cure: "ask the runner's operator to look at `stepshimctl log --trouble`"}

// withoutPaths returns what a job may see of work that concerned other repositories' files
// too. Only the failures in its own workspace keep their details.
func (o *Outcome) withoutPaths(action, workspace string) *Outcome {
	shown := &Outcome{Swept: o.Swept, Stopped: o.Stopped, Kept: o.Kept, Leftovers: o.Leftovers}
	isElsewhere := func(path string) bool { return workspace == "" || !inode.Within(path, workspace) }
	for _, problem := range o.Problems {
		if !slices.ContainsFunc(problem.Paths, isElsewhere) {
			shown.Problems = append(shown.Problems, problem)
		}
	}
	if len(shown.Problems) < len(o.Problems) {
		shown.AddPath(action, "", errSeeLog)
	}
	return shown
}

// Tell says what was done, through say, and forgets it. The failures stay for [Outcome.Err].
func (o *Outcome) Tell(say func(format string, args ...any)) {
	if o.Swept.Count > 0 { // their names may be another repository's
		say("removed %s that an earlier job left", report.Count(o.Swept.Count, "entry", "entries"))
	}
	if o.Stripped.Count > 0 {
		say("took set-ID bits or capabilities from %s, so that the runner does not get them", o.Stripped)
	}
	if o.Unlocked.Count > 0 {
		say("removed %s that git had left as locks when its job was cut short", o.Unlocked)
	}
	if o.Left.Count > 0 {
		say("left %s to the other users who own them, since they may be a service's data; `stepshimctl job end` on the job's directory hands them back", o.Left)
	}
	for _, name := range o.Stopped {
		say("stopped the container %s, which a step was attached to when its job failed or was cut short", name)
	}
	for _, name := range o.Removed {
		say("removed the container %s, which the job started", name)
	}
	*o = Outcome{Tally: report.Tally{Problems: o.Problems}, HandedBack: o.HandedBack}
}

// Report is [Outcome.Tell] and [TellKept] for a log, with the failures as a warning.
func (o *Outcome) Report(workspace string, log report.Log) {
	kept, leftovers := o.Kept, o.Leftovers
	o.Tell(log.Printf)
	TellKept(kept, account.Self(), []string{workspace}, log.Printf)
	TellLeftovers(leftovers, log.Printf)
	if err := o.Err(); err != nil {
		log.Warnf("%v", err)
	}
	o.Problems = nil
}
