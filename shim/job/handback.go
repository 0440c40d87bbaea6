package job

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/handback"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/report"
)

// A keeper carries out clean-ups, except for what containers keep.
type keeper interface {
	clean(Cleanup) error
	// save stores what is kept, where no clean-up follows.
	save() error
	// hasWriters reports whether a container can go on writing where nothing is kept for it.
	hasWriters() bool
}

// findKept is as [Job.askEngine], where there is an engine.
func (j *Job) findKept(ending bool) (keeper, error) {
	if j.store.keeper == nil {
		return noEngine{j.store}, nil
	}
	return j.store.keeper(j, ending)
}

// noEngine is the keeper inside a container.
type noEngine struct{ *Store }

func (noEngine) save() error      { return nil }
func (noEngine) hasWriters() bool { return false }

func (j *Job) excludes() []keep.Rule { return keep.Whole(slices.Collect(maps.Keys(j.r.Excludes))...) }

// newCleanup returns a clean-up that does nothing yet.
func (j *Job) newCleanup() Cleanup {
	c := Cleanup{Runner: j.r.Runner, PerJob: j.r.PerJob, Keep: append(j.excludes(), keep.Whole(j.store.Path)...)}
	if j.r.PerJob.Temp != "" {
		c.Work = j.r.Base
	}
	if j.r.Workspace != "" {
		c.Workspaces = []string{j.r.Workspace}
	}
	return c
}

// finalCleanup is the work on files at the End of a whole job.
func (j *Job) finalCleanup() Cleanup {
	c := j.newCleanup()
	c.Trees = j.treesToHandBack(func(Tree) bool { return true })
	c.Home, c.EmptyHome, c.HostHome = j.r.Home, true, j.r.HostHome
	c.LocksAfter, c.LocksBefore = j.locksAfter(), j.r.Over
	j.addRenamed(&c)
	if j.r.Life == WhileContainersRun { // The engine waits only so long for this End.
		c.HomeBefore = j.r.Stopped
	}
	switch {
	case j.r.PerJob.Temp == "", j.r.Leader.Runs(), j.r.Namespace != "": // Steps or hooks may follow, and so does the runner's wipe.
	case j.r.Hooked: // The next job writes nowhere else until its hook has waited for this End.
		c.Sweep = &Sweep{Skip: j.r.PerJob.RunnersOwn}
	default: // The next job may have begun, and would take for its own what is handed back now.
		next := j.latestStart()
		next.AsOthers = cmp.Or(j.r.Stopped, j.r.Began)
		next.AsRunner = max(next.AsRunner, min(next.FirstStep, next.AsOthers)) // A mapped root writes as the runner.
		c.Sweep = j.r.PerJob.sweepBefore(next)
		c.Sweep.Skip = j.r.PerJob.RunnersOwn
	}
	return c
}

// handBackInMidJob is for a step that nothing will follow up. HOME stays the step's.
func (j *Job) handBackInMidJob(wanted func(Tree) bool) error {
	c := j.newCleanup()
	c.Trees, c.Keep = j.treesToHandBack(wanted), append(c.Keep, keep.Whole(j.r.Home)...)
	return j.handBack(c)
}

// handBackNamed hands back the trees of which no outer job knows.
func (j *Job) handBackNamed() error {
	return j.handBackInMidJob(func(tree Tree) bool { return tree.Origin == Named })
}

// handBackAfterAction hands back what has changed since a Docker action began, for the
// steps on the host that follow it. HOME goes to the runner whole, for a later action.
func (j *Job) handBackAfterAction(began inode.Time) error {
	c := j.newCleanup()
	c.Trees, c.Home = j.treesToHandBack(func(Tree) bool { return true }), j.r.Home
	for i, t := range c.Trees {
		if j.r.Trees[t.Path].Origin == Defined {
			c.Trees[i].ChangedAfter = began
		}
	}
	return j.handBack(c)
}

func (j *Job) handBack(c Cleanup) error {
	if len(c.Trees) == 0 && c.Home == "" {
		return nil
	}
	kept, err := j.findKept(false)
	if err != nil {
		return err
	}
	return kept.clean(c)
}

func (j *Job) treesToHandBack(wanted func(Tree) bool) (trees []Handback) {
	for _, path := range slices.Sorted(maps.Keys(j.r.Trees)) {
		tree := j.r.Trees[path]
		// If nobody saw the job stop, nothing tells its files from later ones.
		if isUnbounded := tree.Origin == Guessed && j.r.Stopped == 0; wanted(tree) && !isUnbounded {
			trees = append(trees, j.handbackOf(path, tree, cmp.Or(j.r.Stopped, inode.PreciseNow())))
		}
	}
	return trees
}

// handbackOf is the table for what goes back from each kind of tree.
func (j *Job) handbackOf(path string, tree Tree, stopped inode.Time) Handback {
	h := Handback{Path: path, ID: tree.ID, To: tree.To, Limits: handback.Limits{AnyAge: tree.AnyAge}}
	since := cmp.Or(tree.Since, j.r.start())
	switch tree.Origin {
	case Project:
		h.From, h.NamesOtherUsers = []uint32{0}, true
	case Guessed:
		h.BornAfter, h.BornBefore, h.From, h.NamesOlder = since, stopped, tree.From, tree.NamesOlder
		h.TopOfAnyAge = tree.WasRight
		if h.From == nil {
			h.From = append([]uint32{0, j.r.User}, tree.AnyAge...)
		}
	case Defined, Named:
	}
	if j.r.Life == WhileContainersRun { // Nothing makes the next job's steps on the host wait.
		h.BornBefore = stopped
	}
	h.DropsThatACL = j.r.HostStepsFollow || j.r.has(Action)
	if tree.Mapped || j.mayHaveBeenMapped() {
		h.StripAfter = since
	}
	return h
}

// mayHaveBeenMapped reports whether root's files may look like the runner's own.
// The docker wrapper cannot tell whether the runtime has mapped a container.
func (j *Job) mayHaveBeenMapped() bool {
	for _, member := range j.r.Containers {
		if member.Mapped || j.r.Life == WhileLeaderRuns {
			return true
		}
	}
	return false
}

// treeHolding returns the innermost of the job's trees that holds path.
func (j *Job) treeHolding(path string) (top string, found bool) {
	for tree := range j.r.Trees {
		if inode.Within(path, tree) && len(tree) > len(top) {
			top = tree
		}
	}
	return top, top != ""
}

// clean does what it can with this process's rights, and has the engine do the rest.
func (s *Store) clean(c Cleanup) error {
	own := new(Outcome)
	c.Unprivileged = s.engine != nil && account.Self().UID != 0
	err := c.Run(own)
	if !errors.Is(err, errNeedsRoot) {
		s.Outcome.Merge(own)
		return err
	}
	own.Problems, own.Left = nil, report.Sample{}
	s.Outcome.Merge(own)
	return s.engine.CleanAsRoot(c, s.Outcome)
}
