package job

import (
	"errors"
	"slices"
)

// Survey returns what is kept in the directories of facts, and changes nothing. If the
// engine fails, that is what was kept when it last answered.
func (s *Store) Survey(facts Facts, workspaces []string) ([]Kept, error) {
	kept := s.Unrecorded(facts).loadKept()
	kept.workspaces = workspaces
	err := kept.refresh()
	return kept.entries, err
}

// KeptPaths returns the paths that a hand-back in mid-job must leave, in whole or in part.
func (j *Job) KeptPaths() (paths []string) {
	kept := j.loadKept()
	_ = kept.refresh() // the calls around this one report a broken engine
	for _, rule := range append(kept.rules(), j.excludes()...) {
		paths = append(paths, rule.Path)
	}
	return paths
}

// Repair does what the End of a job in each of the workspaces would, while no job is open
// there. It also empties the temporary directory, and hands back the data of deployments
// that have gone. Where no engine is running, it goes by what was kept before.
func (s *Store) Repair(facts Facts, workspaces []string, showProgress bool) error {
	j := s.Unrecorded(facts)
	kept := j.loadKept()
	kept.workspaces = workspaces
	if err := kept.refresh(); err != nil && !errors.Is(err, ErrNoEngine) {
		return err
	}
	kept.entries = slices.DeleteFunc(kept.entries, func(entry Kept) bool { return entry.Why == ForDeployment })
	c := j.newCleanup()
	c.Trees, c.Workspaces, c.ShowsProgress = j.treesToHandBack(func(Tree) bool { return true }), workspaces, showProgress
	if facts.PerJob.Temp != "" {
		c.Sweep = new(Sweep)
	}
	return kept.clean(c)
}
