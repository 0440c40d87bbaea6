package inside

import (
	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
)

// Layout is what the runner shares with this container.
type Layout struct {
	// Role is set where the CI system itself has started the container, and has given it Home.
	Role job.Role
	Home string
	// Workspace is where the job's sources are, or "".
	Workspace string
	// Directories are all that may be handed back.
	Directories []string
	Runner      container.Candidate
	// Loan is what a third user must be able to write. CommandFiles are those of this step.
	Loan         job.Loan
	CommandFiles []string
	// Unclaimed are the mounts of a user's that a guess has left out.
	Unclaimed []string
	// RestartID names the job, where its container is started more than once.
	RestartID string
}
