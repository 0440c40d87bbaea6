package maintenance

import (
	"stepshim/shim/job"
	"stepshim/shim/systems/github"
)

// Repair cleans up as the End of a job in each of the runner's workspaces would, and
// removes the damaged install bases outside them. What it did goes into the store's outcome.
func Repair(r *github.Runner, store *job.Store, host, cache string) (removed []Install, err error) {
	// A directory that one pass hands back can show further workspaces to the next.
	var facts job.Facts
	for passes := 0; ; passes++ {
		more, workspaces := github.AllJobs(r.Work, r.Tools(), r.Owner)
		if passes > 0 && len(more.Trees) <= len(facts.Trees) {
			break
		}
		facts, store.Outcome.Problems = more, nil
		if err := store.Repair(facts, workspaces); err != nil {
			return nil, err
		}
	}
	request := InstallsRequest{Cache: cache}
	for tree := range facts.Trees {
		if !github.IsWorkspace(r.Work, tree) {
			request.Trees = append(request.Trees, tree)
		}
	}
	found, err := request.do(host)
	if err != nil {
		return nil, err
	}
	store.Outcome.Problems = append(store.Outcome.Problems, found.Problems...)
	return found.Installs, nil
}
