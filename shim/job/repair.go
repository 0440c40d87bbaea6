package job

import (
	"errors"
	"slices"

	"stepshim/shim/mechanisms/keep"
)

// Survey returns what is kept in the directories of facts, and changes nothing. If the
// engine fails, that is what was kept when it last answered.
func (s *Store) Survey(facts Facts, workspaces []string) ([]Kept, error) {
	kept := s.Unrecorded(facts).loadKept()
	kept.workspaces = workspaces
	err := kept.refresh()
	return kept.entries, err
}

// KeptRules returns what a hand-back in mid-job must leave.
func (j *Job) KeptRules() []keep.Rule {
	kept := j.loadKept()
	_ = kept.refresh() // the calls around this one report a broken engine
	return append(kept.rules(), j.excludes()...)
}

// Repair does what the End of a job in each of the workspaces would, while no job is open
// there, and empties the temporary directory. For an operator, it also shows its progress
// and hands back the data of deployments that have gone. Where no engine is running, it
// goes by what was kept before.
func (s *Store) Repair(facts Facts, workspaces []string) error {
	j := s.Unrecorded(facts)
	kept := j.loadKept()
	kept.workspaces = workspaces
	if err := kept.refresh(); err != nil && !errors.Is(err, ErrNoEngine) {
		return err
	}
	byOperator := s.Finisher == ByOperator
	kept.entries = slices.DeleteFunc(kept.entries, func(entry Kept) bool { return byOperator && entry.Why == ForDeployment })
	c := j.newCleanup()
	c.Trees, c.Workspaces, c.ShowsProgress = j.treesToHandBack(func(Tree) bool { return true }), workspaces, byOperator
	if facts.PerJob.Temp != "" {
		c.Sweep = new(Sweep)
	}
	return kept.clean(c)
}
