package job

import (
	"cmp"
	"slices"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/remove"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/walk"
)

// Sweep says which entries of the temporary directory are stale. The zero value takes all.
type Sweep struct {
	// Before, if set, takes only older entries.
	Before Start
	// Stay lists entries that are not stale themselves, and Skip directories in which nothing is.
	Stay, Skip []string
}

// staleBeforeStart has the two rules for what earlier jobs left. It returns nil if neither applies.
func staleBeforeStart(facts Facts) *Sweep {
	switch {
	case facts.PerJob.Temp == "":
	case facts.Hooked: // All but the runner's own files go.
		return &Sweep{Stay: slices.Concat(facts.PerJob.RunnersOwn, facts.Current)}
	case facts.Start != Start{}: // What is older than the job goes.
		return facts.PerJob.sweepBefore(facts.Start)
	}
	return nil
}

// sweepBefore leaves the directories that a container may have mounted by now.
func (p PerJob) sweepBefore(start Start) *Sweep {
	return &Sweep{Before: start, Stay: append([]string{p.Home}, p.RunnersOwn...)}
}

// sweep removes the stale entries of the directory at path, whoever owns them.
func (c Cleanup) sweep(path string, s Sweep, out *Outcome) report.Sample {
	dir, _, err := inode.PinPath(path)
	if err != nil {
		return report.Sample{} // the hand-back says what is wrong with it
	}
	defer dir.Close()
	kept, stay := keep.For(path, c.Runner.UID, append(fromDeletion(c.Keep), keep.Whole(s.Skip...)...)), inode.IDsOf(s.Stay)
	return remove.Sweep(dir, func(at walk.Location, info *inode.Info) remove.Verdict {
		switch {
		case kept.Holds(at, info):
			return remove.Keep
		case stay[info.ID], s.Before != Start{} && !s.Before.isAfter(info, c.Runner):
			return remove.Search
		}
		return remove.Stale
	}, &out.Tally)
}

// Start says from when on a job can have written in the temporary directory. A time
// of zero is unknown, and makes nothing stale.
type Start struct {
	// AsRunner is when the runner began it. The runner's own older entries count too, since
	// one directory of root's can stop its whole wipe before that has reached them.
	AsRunner inode.Time
	// AsOthers is when its first container began.
	AsOthers inode.Time
}

// isAfter goes by the ctime of the runner's entries, which a move into place renews. For
// others' it goes by the time of birth, since a dead job's container may have gone on writing.
func (s Start) isAfter(info *inode.Info, runner inode.Owner) bool {
	if info.Owner.UID == runner.UID {
		return info.Changed.SurelyBefore(s.AsRunner)
	}
	return cmp.Or(info.Born, info.Changed).SurelyBefore(s.AsOthers)
}

// fromDeletion returns the rules as they hold for a deletion: a container that only reads
// its mount needs all of it.
func fromDeletion(rules []keep.Rule) []keep.Rule {
	rules = slices.Clone(rules)
	for i := range rules {
		rules[i].OnlyPrivate = false
	}
	return rules
}
