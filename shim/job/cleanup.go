package job

import (
	"errors"
	"io/fs"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/handback"
	"stepshim/shim/mechanisms/home"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/remove"
	"stepshim/shim/mechanisms/report"
)

// Cleanup is the work on a job's files. It is plain data, so that a process with
// more rights can be asked to do it. Its paths are opened without following links.
type Cleanup struct {
	Runner inode.Owner
	// Work, if set, is the runner's directory that holds those of PerJob.
	Work   string
	PerJob PerJob
	// Sweep, if set, removes what is stale in the temporary directory.
	Sweep *Sweep
	// Home, if set, goes back to the runner. EmptyHome first deletes what it holds.
	Home      string
	EmptyHome bool
	// HomeBefore, if set, leaves what was made in Home later, and then deletes nothing there.
	HomeBefore inode.Time
	// HostHome, if set, is a directory to empty.
	HostHome string
	Trees    []Handback
	// Keep says what is neither handed back nor deleted. So do the files of Workspaces.
	Keep       []keep.Rule
	Workspaces []string
	// Renamed holds, by their old paths, the trees that have been renamed. What was kept in one stays so.
	Renamed map[string]string
	// LocksAfter, if set, removes the locks of git's that were made from then until LocksBefore.
	LocksAfter, LocksBefore inode.Time
	// ShowsProgress is for an operator who is waiting.
	ShowsProgress bool
	// Unprivileged gives up at the first thing that needs root.
	Unprivileged bool `json:"-"`
}

// Handback is one tree of a [Cleanup].
type Handback struct {
	Path string
	// ID is the one inode at Path that may be a mount point.
	ID inode.ID
	To inode.Owner
	handback.Limits
}

// errNeedsRoot is how a clean-up that is [Cleanup.Unprivileged] gives up.
var errNeedsRoot = errors.New("the clean-up needs root")

var (
	errNotDirectory = &report.Obstacle{
		Cause: "it is not a directory, and a link there could lead anywhere",
		Cure:  "replace it with a directory, or with a bind mount",
	}
	errOlder = &report.Obstacle{
		Cause: "they are root's and older than this job, as after a run that was killed or a chown -R",
		Cure:  "run once with STEPSHIM_OUTPUT set to the mounted directory, or list them in .stepshim-keep",
	}
	errNewMount = &report.Obstacle{
		Cause: "something was mounted there during the job",
		Cure:  "unmount it before the job ends",
	}
)

// Run does the work. What it cannot do to some entries goes into out. It returns
// an error only if it could not begin.
func (c Cleanup) Run(out *Outcome) error {
	if err := c.addListed(out); err != nil {
		return err
	}
	if c.Work != "" {
		work, err := c.lockWork()
		if err != nil {
			return unlessGone(err) // no job has run yet
		}
		defer work.Close()
		if err := c.cleanWork(work, out); err != nil {
			return err
		}
	}
	if err := c.emptyHostHome(out); err != nil {
		return err
	}
	if err := c.handBack(out); err != nil || c.LocksAfter == 0 {
		return err
	}
	c.removeLocks(out)
	return nil
}

// addListed adds to Keep what the projects have listed.
func (c *Cleanup) addListed(out *Outcome) error {
	c.followRenames()
	for _, workspace := range c.Workspaces {
		rules, err := keep.Listed(workspace)
		if c.Unprivileged && errors.Is(err, fs.ErrPermission) {
			return errNeedsRoot
		}
		if len(c.Trees) > 0 {
			out.AddPath("read", workspace+"/"+keep.FileName, err)
		}
		c.Keep = slices.Concat(c.Keep, rules)
	}
	return nil
}

func (c Cleanup) handBack(out *Outcome) error {
	var failures report.Tally
	trees := c.openTrees(&failures)
	if dir, _, err := inode.PinPath(c.Home); err == nil {
		trees = append(trees, c.releaseHome(dir, &failures)...)
	}
	options := handback.Options{Keep: c.Keep, StopAtFailure: c.Unprivileged}
	if c.ShowsProgress {
		options.Progress = new(atomic.Int64)
		defer report.ShowProgress(c.Work, options.Progress, report.Log{}.Printf)()
	}
	result := handback.Run(trees, options, &failures)
	for _, tree := range trees {
		tree.Close()
	}
	if result.Older.Count > 0 {
		failures.Problems = append(failures.Problems, report.Problem{Action: "hand back", Cause: errOlder.Cause, Cure: errOlder.Cure, Sample: result.Older})
	}
	out.Merge(&Outcome{Tally: report.Tally{Problems: failures.Problems}, HandedBack: result.Changed, Stripped: result.Stripped, Left: result.Left})
	if c.Unprivileged && failures.Err() != nil {
		return errNeedsRoot
	}
	return nil
}

// releaseHome gives HOME back to the runner, and returns it as a tree to hand back.
func (c Cleanup) releaseHome(dir inode.Dir, out *report.Tally) []handback.Tree {
	isLater := func(info *inode.Info) bool { return info.Born > c.HomeBefore && info.Born <= inode.PreciseNow() }
	if isNextJobs := c.HomeBefore != 0 && handback.Finds(c.Home, nil, isLater); c.EmptyHome && !isNextJobs {
		remove.Contents(dir, out)
	}
	if container.CheckOwnerIn(dir.File, c.Runner) != nil {
		dir.Close()
		return nil
	}
	if self := account.Self().UID; self == 0 || self == dir.Owner.UID {
		out.AddPath("hand back", dir.Path, home.Claim(&dir, c.Runner, c.Runner))
	}
	return []handback.Tree{{Dir: dir, To: c.Runner, Limits: handback.Limits{BornBefore: c.HomeBefore}}}
}

// openTrees leaves out those that are kept whole, and those that the walk of another reaches.
func (c Cleanup) openTrees(out *report.Tally) (trees []handback.Tree) {
	for _, t := range c.Trees {
		if slices.ContainsFunc(c.Keep, func(rule keep.Rule) bool { return rule.IsWhole() && inode.Within(t.Path, rule.Path) }) {
			continue
		}
		dir, err := t.open()
		if err != nil {
			out.AddPath("hand back", t.Path, unlessGone(err))
			continue
		}
		reached := slices.ContainsFunc(trees, func(outer handback.Tree) bool {
			return outer.Covers(dir) && outer.To == t.To && outer.Include(t.Limits)
		})
		if reached {
			dir.Close()
		} else {
			trees = append(trees, handback.Tree{Dir: dir, To: t.To, Limits: t.Limits})
		}
	}
	return trees
}

func (t Handback) open() (inode.Dir, error) {
	dir, isMountPoint, err := inode.PinPath(t.Path)
	if errors.Is(err, unix.ENOTDIR) {
		return dir, errNotDirectory
	} else if err != nil {
		return dir, err
	}
	if unfit := container.CheckOwnerIn(dir.File, t.To); unfit != nil {
		err = &report.Obstacle{Cause: unfit.Error(), Cure: "create the directory as the runner before the job, or give --owner"}
	} else if isMountPoint && dir.ID != t.ID {
		err = errNewMount
	}
	if err != nil {
		dir.Close()
	}
	return dir, err
}

// Roots returns the directories that the clean-up needs, for a caller that has it
// done in a container. They will be mount points there, so it notes their inodes.
func (c *Cleanup) Roots() (paths []string) {
	if c.Work != "" {
		paths = append(paths, c.Work)
	}
	for i, t := range c.Trees {
		if slices.ContainsFunc(paths, func(root string) bool { return inode.Within(t.Path, root) }) {
			continue
		}
		if dir, err := t.open(); err == nil {
			c.Trees[i].ID, paths = dir.ID, append(paths, t.Path)
			dir.Close()
		}
	}
	if dir, _, err := inode.PinPath(c.HostHome); err == nil {
		if dir.Close(); !slices.Contains(paths, c.HostHome) { // it may be a tree too
			paths = append(paths, c.HostHome)
		}
	}
	return paths
}
