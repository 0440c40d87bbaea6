package job

import (
	"errors"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// System is what a job's End must learn from the CI system that ran it.
type System interface {
	// Conclusion says how the job that was running at a time has ended, or if it still
	// runs, how it has gone so far.
	Conclusion(at inode.Time, stillRuns bool) Conclusion
	// IsBusy reports whether a job that no record here tells of is at work in the same directories.
	IsBusy() bool
	// IsIdle reports whether no job at all is at work there.
	IsIdle() bool
}

// Result is how a job has gone. The zero value stands for one that cannot be learnt,
// which counts as success.
type Result string

// The results.
const (
	Succeeded Result = "succeeded"
	Failed    Result = "failed"
	// CutShort says that the job or one of its steps was cancelled, timed out or killed.
	CutShort Result = "cut short"
)

// Conclusion is how a job ended.
type Conclusion struct {
	Result Result
	// Ending words it for the log.
	Ending string
	// At, if set, is the last time at which the job is known to have been open.
	At inode.Time
}

// Engine is a container engine, as far as every job on a host needs it.
type Engine interface {
	// List lists all its containers in one request, but for stepshim's helpers and the one that it runs in.
	// Resolving their mounts touches no filesystem that could stall, except that of near.
	List(near string) ([]Container, error)
	// CleanAsRoot carries out a clean-up with root's rights.
	CleanAsRoot(Cleanup, *Outcome) error
}

// Controller is an engine that also lets a job's End deal with its containers.
type Controller interface {
	Engine
	// Inspect adds what a listing lacks. It fails with fs.ErrNotExist if the container has gone.
	Inspect(*Container) error
	// Attaches returns, by ID, when a client last attached to each container, as far as the
	// engine still knows its events since that time.
	Attaches(since inode.Time) (map[string]inode.Time, error)
	Stop(id string) error
	Remove(id string, withVolumes bool) error
	// WorkingDirectories returns those of other users' processes on the engine's host, by PID, as far as it can tell.
	WorkingDirectories([]process.Process) map[int]string
	// RemoveNetworks removes those that nothing uses, and that were created since that time.
	RemoveNetworks(names []string, since inode.Time)
}

// ErrNoEngine says that no engine is running, where other errors say that one has failed.
var ErrNoEngine = errors.New("no engine is running")

// Container is what the engine says of a container.
type Container struct {
	ID, Name string
	Running  bool
	// Deployment is set by an engine that is no [Controller], where no job's result can be learnt.
	Deployment bool
	// Created is in whole seconds until the container is inspected.
	Created inode.Time
	// Mounts has the host's directories and files that it mounts, also through a volume.
	Mounts []Mount
	// Project is the directory of its Compose project, or "".
	Project string
	// MadeBy is the value of its [Label].
	MadeBy   string
	Networks []string

	// These come from [Controller.Inspect]. Finished is when it last stopped.
	Finished   inode.Time
	AutoRemove bool
}

// Mount is a path of the host's that a container has mounted.
type Mount struct {
	Source   string
	ReadOnly bool
}
