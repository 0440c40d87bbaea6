package oci

import (
	"slices"

	"stepshim/shim/handback"
	"stepshim/shim/host/chore"
	"stepshim/shim/inode"
	"stepshim/shim/report"
	"stepshim/shim/workdir"
)

// cleanVerb is how delete calls this program again. runc has no such verb.
const cleanVerb = "stepshim-clean"

// clean ends the job of a deleted container. A directory that another live
// container can write is left for that one's deletion.
func (r *handler) clean() error {
	rec, err := r.state().read(r.id)
	if err != nil {
		r.state().forget(r.id)
		return err
	}
	ending := chore.Ending{Pipelines: []string{rec.Pipeline}, Started: rec.Started, Stopped: chore.Now(), KeepHome: !rec.IsJob}
	unlock, err := r.state().lock(rec.Base)
	if err != nil {
		return err
	}
	defer unlock()
	defer r.state().forget(r.id)
	// The wrapper's shim hands an action's files back, but cannot see whose they are through a mapping.
	if rec.Wrapped && (rec.IsJob || !rec.Mapped) {
		return nil
	}
	neighbours := r.neighbours(rec)
	work, inJob := r.openWork(rec, neighbours)
	if inJob {
		return nil
	}
	var tally report.Tally
	var swept, disarmed report.Sample
	if work != nil {
		outside := slices.DeleteFunc(slices.Clone(rec.Sources), func(source string) bool { return inode.Within(source, rec.Work) })
		swept, disarmed = ending.Run(*work, r.openOutermost(outside), &tally)
	} else {
		for _, other := range neighbours {
			rec.Sources = slices.DeleteFunc(rec.Sources, other.covers)
			ending.Excludes = append(ending.Excludes, other.Sources...)
		}
		disarmed = ending.HandBack(r.openOutermost(rec.Sources), rec.Runner, &tally)
	}
	if swept.Count > 0 {
		r.logf(workdir.SweptMessage, swept)
	}
	if disarmed.Count > 0 {
		r.logf(handback.DisarmedMessage, disarmed)
	}
	return tally.Err()
}
