package container

import (
	"errors"

	"stepshim/shim/mechanisms/inode"
)

// ErrNoWorkspace says that nothing tells who the runner is.
var ErrNoWorkspace = errors.New("no workspace is mounted")

// Candidate is the owner of something that the runner should have made.
type Candidate struct {
	inode.Owner
	// Dir is what it owns, where that matters to the caller.
	Dir string
	// Unfit says why files cannot be handed to this owner, such as that it is root.
	Unfit error
}

// FindRunner returns the first candidate that is fit. Candidates come in the order
// in which a job is least likely to have changed them. If none is fit, it returns
// the last, whose Unfit says why.
func FindRunner(candidates ...Candidate) Candidate {
	runner := Candidate{Unfit: ErrNoWorkspace}
	for _, runner = range candidates {
		if runner.Unfit == nil {
			break
		}
	}
	return runner
}
