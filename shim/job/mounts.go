package job

import (
	"slices"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
)

// ruleFor is the table for what a container's mount keeps of the job's trees.
// creatorFailed says that the job that created the container did not succeed.
func (f Facts) ruleFor(m Mount, workspaces []string, creatorFailed bool) (rule keep.Rule, keeps bool) {
	isAboveWorkspace := slices.ContainsFunc(workspaces, func(workspace string) bool {
		return m.Source != workspace && inode.Within(workspace, m.Source)
	})
	rule = keep.Rule{Path: m.Source}
	switch {
	case isAboveWorkspace, f.isMadeAnew(m.Source):
		return rule, false
	case m.ReadOnly:
		rule.OnlyPrivate = true
	case slices.Contains(workspaces, m.Source) && creatorFailed:
		rule.OnlyOtherUsers = true
	}
	return rule, true
}

// isMadeAnew reports whether the runner makes the directory at path anew for each job,
// so that no container can keep it.
func (f Facts) isMadeAnew(path string) bool {
	inHome := f.PerJob.Home != "" && inode.Within(path, f.PerJob.Home)
	return inHome || path == f.PerJob.Temp || path == f.PerJob.Actions || slices.Contains(f.PerJob.RunnersOwn, path)
}

// Reaches reports whether a mount of source has a part in a tree of the job. One of the
// whole base, or of anything wider, does not count: it is that of a monitor, or of a
// runner that is itself in a container, and would stop every clean-up.
func (f Facts) Reaches(source string) bool {
	isInsideBase := f.Base != "" && source != f.Base && inode.Within(source, f.Base)
	for tree := range f.Trees {
		if inode.Within(source, tree) || isInsideBase && inode.Within(tree, source) {
			return true
		}
	}
	return false
}
