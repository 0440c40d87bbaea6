package job

import (
	"errors"
	"slices"

	"stepshim/shim/mechanisms/keep"
)

// Survey returns what is kept in the directories of facts, and what else jobs have left there. It
// changes nothing. If the engine fails, it goes by its last answer.
func (s *Store) Survey(facts Facts, workspaces []string) ([]Kept, []Leftover) {
	kept, _ := s.Unrecorded(facts).survey(workspaces) // Its callers try the engine themselves.
	return kept.entries, kept.leftovers()
}

func (j *Job) survey(workspaces []string) (*keptList, error) {
	kept := j.loadKept()
	kept.workspaces = workspaces
	return kept, kept.refresh()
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
	facts.Hooked = true
	j := s.Unrecorded(facts)
	kept, err := j.survey(workspaces)
	if err != nil && !errors.Is(err, ErrNoEngine) {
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
