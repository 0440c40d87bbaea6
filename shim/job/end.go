package job

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"stepshim/shim/account"
	"stepshim/shim/container"
	"stepshim/shim/handback"
	"stepshim/shim/home"
	"stepshim/shim/inode"
	"stepshim/shim/jobdir"
	"stepshim/shim/process"
	"stepshim/shim/remove"
	"stepshim/shim/report"
	"stepshim/shim/settings"
)

// finish ends a job that ran in steps.
func (j *job) finish() int {
	// The host ends its own job, after steps that may still be to come.
	if _, err := inode.StatPath(settings.MountedShim); err == nil && j.Job == "" {
		return 0
	}
	dirs := jobdir.Find(j.spec(), j.env.Get(jobdir.Variable))
	if j.Job != "" && len(dirs) == 0 {
		j.log.Printf("no job %q has run a step here", j.Job)
		return 0
	}
	var tests []func(process.Process) bool
	for _, dir := range dirs {
		tests = append(tests, dir.Includes())
	}
	j.stop(process.Family(func(p process.Process) bool {
		return p.PID != 1 && slices.ContainsFunc(tests, func(includes func(process.Process) bool) bool { return includes(p) })
	}))
	for _, dir := range dirs {
		j.recallTrees(dir)
	}
	j.EndedBy = settings.ByNobody
	j.handBack()
	for _, dir := range dirs {
		if !dir.Trusted() {
			j.removeMemory(dir.State, &dir.Owner)
		}
		dir.Remove(&j.tally)
	}
	return j.report(0)
}

// The kinds of a recorded tree.
const (
	kindDetected = "detected"
	kindGuessed  = "guessed"
	kindNamed    = "named"
)

// shareTrees tells later steps of this step's trees and excludes. The owner
// that was read first stands, since a step may have changed it.
func (j *job) shareTrees() {
	for _, t := range j.trees {
		kind := kindDetected
		if t.named {
			kind = kindNamed
		} else if t.BornAfter != 0 {
			kind = kindGuessed
		}
		ino := strconv.FormatUint(t.Ino, 10)
		if !slices.ContainsFunc(j.dir.State.All(keyTree, 4), func(l []string) bool { return l[0] == t.Path && l[1] == ino && l[3] == kind }) {
			_ = j.dir.State.Add(keyTree, t.Path, ino, t.To.String(), kind) // finish detects most of them again
		}
	}
	for _, path := range append(slices.Clone(j.Excludes), j.Cache) {
		if path != "" && !j.dir.State.Has(keyExclude, path) {
			_ = j.dir.State.Add(keyExclude, path)
		}
	}
}

// recallTrees adds the trees and excludes that the job's steps recorded.
func (j *job) recallTrees(dir *jobdir.Dir) {
	j.start = min(j.start, cmp.Or(dir.Start, j.start))
	if !dir.Trusted() {
		return
	}
	dir.Reload()
	for _, line := range dir.State.All(keyExclude, 1) {
		j.Excludes = append(j.Excludes, line[0])
	}
	for _, line := range dir.State.All(keyTree, 4) {
		j.recallTree(line[0], line[1], line[2], line[3])
	}
}

func (j *job) recallTree(path, ino, owner, kind string) {
	to, err := account.ParseOwner(owner)
	if err != nil {
		return
	}
	i := slices.IndexFunc(j.trees, func(t tree) bool { return t.Path == path && t.named == (kind == kindNamed) })
	if i >= 0 {
		if j.Owner == nil {
			j.trees[i].To = to
		}
		return
	}
	dir, err := inode.OpenPath(path)
	if err != nil {
		return // the job has deleted it
	}
	if strconv.FormatUint(dir.Ino, 10) != ino { // or swapped it for a link
		dir.Close()
		return
	}
	t := tree{handback.Tree{Dir: dir, To: to}, kind == kindNamed}
	if kind == kindGuessed {
		t.BornAfter = j.start
	}
	j.trees = append(j.trees, t)
}

// handBack gives the runner the trees that nothing will hand back later.
func (j *job) handBack() {
	if len(j.Command) > 0 && j.cache != nil {
		j.repairBazel() // notes the size of a new install base
	}
	if j.Mode == settings.Begin {
		return
	}
	if j.dir != nil && !j.nested {
		j.recallTrees(j.dir)
	}
	excluded := j.excluded()
	trees := append(j.dueTrees(), j.releaseHome(excluded)...)
	result := handback.Run(trees, handback.Options{Exclude: excluded, Stopped: j.alone}, &j.tally)
	if result.Disarmed.Count > 0 {
		j.log.Printf(handback.DisarmedMessage, result.Disarmed)
	}
	if j.layout.Work != nil && len(trees) > 0 && !j.nested && j.layout.Work.JobStart() == 0 {
		_ = j.layout.Work.Stamp(j.stampID()) // without it, the next sweep removes less
	}
}

const cureNoOwner = "create the directory as the runner before the job, or give --owner"

func (j *job) dueTrees() (due []handback.Tree) {
	for _, t := range j.trees {
		later := j.EndedBy == settings.ByHost && !t.named || j.EndedBy == settings.ByFinish && !j.nested && (!j.endsJob() || !t.named)
		if later || slices.ContainsFunc(j.Excludes, func(path string) bool { return inode.Within(t.Path, path) }) {
			continue
		}
		if err := container.CheckOwner(t.To); err != nil {
			if !errors.Is(err, container.ErrHostRoot) || j.EndedBy != settings.ByHost { // root may be the runner, mapped
				j.tally.AddPath("hand back", t.Path, &report.Obstacle{Cause: err.Error(), Cure: cureNoOwner})
			}
			continue
		}
		if t.BornAfter != 0 {
			t.BornAfter = j.start
		}
		due = append(due, t.Tree)
	}
	return due
}

// excluded returns the inodes to leave alone. They are looked up only now,
// since the job may have made them.
func (j *job) excluded() map[inode.ID]bool {
	paths := append(slices.Clone(j.Excludes), j.Cache)
	if place := j.spec().Place; place != "" {
		paths = append(paths, jobdir.BaseIn(place))
	}
	ids := inode.IDsOf(paths)
	if j.layout.Home != nil && j.Home == "" {
		ids[j.layout.Home.ID] = true
	}
	return ids
}

// releaseHome deals with the HOME that the runner mounted, and returns what of
// it must be handed back. At the job's end it is emptied. A Docker action cannot
// tell whether later ones need it, so it leaves it to the runner's wipe.
func (j *job) releaseHome(excluded map[inode.ID]bool) []handback.Tree {
	dir, l := j.layout.Home, &j.layout
	ending := j.Mode == settings.Finish || j.endsJob() && !j.isAction() && !j.nested && j.EndedBy != settings.ByHost
	if !j.visiting && (!ending || !j.usesRunnersHome()) || dir.Refresh() != nil {
		return nil
	}
	rest := handback.Tree{Dir: *dir, To: l.Runner}
	if j.visiting || l.Work == nil { // with no work directory, the mount may be the user's own
		rest.ChangedAfter = j.start
	} else if listable, err := dir.Open("."); err == nil {
		remove.Contents(listable, &j.tally)
		listable.Close()
	}
	if l.RunnerErr != nil || account.Self().UID != 0 {
		return nil
	}
	j.tally.AddPath("hand back", dir.Path, home.Claim(dir, l.Runner, nil))
	delete(excluded, dir.ID)
	return []handback.Tree{rest}
}

// remove deletes the job's directory, if the job is over.
func (j *job) remove() {
	switch {
	case j.dir == nil || !j.spec().Whole:
	case j.layout.RestartID != "" && j.Job == "" && !j.nested:
		j.removeMemory(j.dir.State, nil)
		j.tally.AddPath("keep", j.dir.Path, j.dir.Pause())
	default:
		j.dir.Remove(&j.tally)
	}
}
