package githubinstall

import (
	"errors"
	"fmt"
	"os"

	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/ways/installation"
)

// tryEngine refuses an install that could clean nothing. An engine that is not up yet, as
// while an image is built, gets only a note.
func (i *installer) tryEngine() (notes []string, err error) {
	if i.DryRun {
		return nil, nil
	}
	e, err := engine.Connect(i.config.Host)
	if err != nil {
		return []string{untriedNote(err)}, nil
	}
	defer e.Close()
	if err := os.MkdirAll(i.Work, 0o755); err != nil { // The runner would make it for its first job.
		return nil, err
	}
	_, err = engine.TrialTask.InHelper(e, struct{}{}, installation.SharedMounts(i.Runner, i.config)...)
	if errors.Is(err, report.ErrNoAnswer) {
		return []string{untriedNote(err)}, nil
	}
	if obstacle, ok := errors.AsType[*report.Obstacle](err); ok {
		return nil, fmt.Errorf("install in %s: %w, so nothing could be cleaned there. Cure: %s", i.Dir, err, obstacle.Cure)
	}
	return nil, inode.PathError("try the Docker engine for", i.Dir, err)
}

func untriedNote(why error) string {
	return fmt.Sprintf("The engine was not tried (%v). Once it is up, stepshimctl doctor tries it.", why)
}
