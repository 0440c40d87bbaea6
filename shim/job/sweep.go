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
	// ForeignBefore, if set, takes only the entries that are older, and not the runner's.
	ForeignBefore inode.Time
	// Stay lists entries that are not stale themselves, and Skip directories in which nothing is.
	Stay, Skip []string
}

// staleBeforeStart has the two rules for what earlier jobs left. It returns nil if neither applies.
func staleBeforeStart(facts Facts) *Sweep {
	switch {
	case facts.PerJob.Temp == "":
	case facts.Hooked: // All but the runner's own files go.
		return &Sweep{Stay: slices.Concat(facts.PerJob.RunnersOwn, facts.Current)}
	case facts.OnlyRunnerBefore != 0: // A container may have these directories mounted by now.
		return &Sweep{ForeignBefore: facts.OnlyRunnerBefore, Stay: append([]string{facts.PerJob.Home}, facts.PerJob.RunnersOwn...)}
	}
	return nil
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
		case stay[info.ID], s.ForeignBefore != 0 && !s.isOldAndForeign(info, c.Runner):
			return remove.Search
		}
		return remove.Stale
	}, &out.Tally)
}

// isOldAndForeign goes by the time of birth where there is one, since a dead job's
// container may have gone on writing, and removing a name renews a file's ctime.
func (s Sweep) isOldAndForeign(info *inode.Info, runner inode.Owner) bool {
	return info.Owner.UID != runner.UID && cmp.Or(info.Born, info.Changed).SurelyBefore(s.ForeignBefore)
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
