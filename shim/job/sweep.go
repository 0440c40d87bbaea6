package job

import (
	"cmp"
	"slices"
	"sync"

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
	judge := &judge{Sweep: s, runner: c.Runner, stay: inode.IDsOf(s.Stay)}
	judge.kept = keep.For(path, c.Runner.UID, append(fromDeletion(c.Keep), keep.Whole(s.Skip...)...))
	return remove.Sweep(dir, judge.verdict, &out.Tally)
}

type judge struct {
	Sweep
	runner inode.Owner
	kept   *keep.Set
	stay   map[inode.ID]bool
	// current holds the inode numbers of the runner's directories that the job has changed.
	current sync.Map
	// linked holds the stale files that have several names, since removing one renews the ctime.
	linked sync.Map
}

func (j *judge) verdict(at walk.Location, info *inode.Info) remove.Verdict {
	isRunners := info.Owner.UID == j.runner.UID
	switch {
	case j.kept.Holds(at, info):
		return remove.Keep
	case j.stay[info.ID]:
		return remove.Search
	case j.Before == Start{}:
		return remove.Stale
	case j.isOlder(info) && (!isRunners || !j.mayHaveBeenMovedHere(at)):
		return remove.Stale
	case isRunners && info.IsDir():
		j.current.Store(info.Ino, true)
	}
	return remove.Search
}

func (j *judge) isOlder(info *inode.Info) bool {
	file := [2]uint64{info.Ino, uint64(info.Born)} // An inode's number can be used again.
	if !j.Before.isAfter(info, j.runner) {
		_, wasOlder := j.linked.Load(file)
		return wasOlder
	}
	if info.Links > 1 && !info.IsDir() {
		j.linked.Store(file, true)
	}
	return true
}

// mayHaveBeenMovedHere is needed because moving a directory renews no ctime inside it.
func (j *judge) mayHaveBeenMovedHere(at walk.Location) bool {
	for ino := range at.Ancestors() {
		if _, isCurrent := j.current.Load(ino); isCurrent {
			return true
		}
	}
	return false
}

// Start says from when on a job can have written in the temporary directory. A time
// of zero is unknown, and makes nothing stale.
type Start struct {
	// AsRunner is when the runner began it. The runner's own older entries count too, since
	// one directory of root's can stop its whole wipe before that has reached them.
	AsRunner inode.Time
	// FirstStep, if set, is when its first hook or step began. Until then, an entry that is
	// older than the job can only have been changed by the wipe, or by an earlier job.
	FirstStep inode.Time
	// AsOthers is when its first container began.
	AsOthers inode.Time
}

// isAfter goes by the time of birth, since a dead job's container may have gone on writing.
// For the runner's entries it also goes by the ctime, which a move into place renews.
func (s Start) isAfter(info *inode.Info, runner inode.Owner) bool {
	born := cmp.Or(info.Born, info.Changed)
	if info.Owner.UID == runner.UID {
		return born.SurelyBefore(s.AsRunner) && info.Changed.SurelyBefore(max(s.AsRunner, s.FirstStep))
	}
	return born.SurelyBefore(s.AsOthers)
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
