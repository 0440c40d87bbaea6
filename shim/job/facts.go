package job

import (
	"maps"
	"slices"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// Facts is what a way in has learnt of a job. Its paths are absolute, and held no link
// when they were gathered. The JSON names are those of the stored record.
type Facts struct {
	// ID tells the job from an earlier one that had the same directory.
	ID   string `json:",omitzero"`
	Life Life   `json:",omitzero"`
	// Leader is the process that the job lasts as long as, if there is one.
	Leader process.Mark `json:",omitzero"`
	// Command leads a process group that is killed if the job outlives its leader.
	Command process.Mark `json:",omitzero"`
	// Repository, RunID and Title say which job of the CI system it is.
	Repository, RunID, Title string `json:",omitzero"`

	Runner inode.Owner `json:",omitzero"`
	// User, if set, is the user of its job container.
	User uint32 `json:",omitzero"`

	// Base is the runner's directory that holds the trees, and Workspace that of the sources.
	Base, Workspace string `json:",omitzero"`
	// PerJob is set where the CI system empties some directories for each job.
	PerJob PerJob `json:",omitzero"`
	// Home is a HOME that the runner provides, and that is this job's to remove.
	Home string `json:",omitzero"`
	// HostHome is the HOME of its steps on the host, if that goes with the job.
	HostHome string          `json:",omitzero"`
	Trees    map[string]Tree `json:",omitzero"`
	// Excludes holds the paths that the job has asked to keep.
	Excludes map[string]bool `json:",omitzero"`

	// Containers are those that the CI system started for the job, by ID or name.
	Containers map[string]Member `json:",omitzero"`
	// RemovesContainers says that no container that the job created is to outlive it.
	RemovesContainers bool `json:",omitzero"`
	// Disabled says, for the log, that it has switched the shim off.
	Disabled bool `json:",omitzero"`

	// Hooked says that it begins before anything of it has run. Then all is stale but
	// the runner's files for this very job, which Current lists.
	Hooked  bool     `json:",omitzero"`
	Current []string `json:"-"`
	// Start says what is stale for a job that is not hooked.
	Start Start `json:"-"`
	// WrittenBetweenJobs says that no End can prove the trees clean for the next job.
	WrittenBetweenJobs bool `json:",omitzero"`

	// InOuterJob says that an outer shim or the host will end the job.
	InOuterJob bool `json:",omitzero"`
	// HostStepsFollow says that all that is known of the job is one Docker action, after
	// which it goes on with steps on the host.
	HostStepsFollow bool `json:",omitzero"`
	// Restarts says that its container will be started again for the same job.
	Restarts bool `json:",omitzero"`
}

// PerJob names the directories in a job's base that the CI system empties between jobs.
type PerJob struct {
	// Temp is the job's temporary directory. RunnersOwn are the directories in it that
	// the runner fills before any hook runs.
	Temp       string   `json:",omitzero"`
	RunnersOwn []string `json:",omitzero"`
	// Home is the directory in Temp that containers have as HOME.
	Home string `json:",omitzero"`
	// Actions is deleted before any hook runs, and a failure to do so fails that job.
	Actions string `json:",omitzero"`
}

// Origin says why a directory is one of a job's trees, and so what in it goes to the runner.
type Origin string

// The origins of trees.
const (
	// Defined trees are those that the CI system gives to the job. All goes back.
	Defined Origin = "defined"
	// Named trees are those that the user has asked for. All goes back.
	Named Origin = "named"
	// A Project is a person's own directory, which can hold a service's data. Root's
	// entries go back, and other users' are named.
	Project Origin = "project"
	// In a Guessed tree, only what root or the job's own user made during the job goes back.
	Guessed Origin = "guessed"
)

// Tree is a directory to hand back.
type Tree struct {
	Origin Origin
	To     inode.Owner
	// Chosen says that the user gave To.
	Chosen bool `json:",omitzero"`
	// ID is the inode that the path named at first, if it named any.
	ID inode.ID `json:",omitzero"`
	// WasRight says that To owned that inode then, so that any other owner is the job's doing.
	WasRight bool `json:",omitzero"`
	// From, if set, stands for root and the job's own user. AnyAge is as in [handback.Limits].
	From   []uint32 `json:",omitzero"`
	AnyAge []uint32 `json:",omitzero"`
	// Since, if set, stands for the job's own start.
	Since inode.Time `json:",omitzero"`
	// NamesOlder makes it a failure that a guess has to leave root's older entries.
	NamesOlder bool `json:",omitzero"`
	// Mapped says that root may have written there through an ID-mapped mount.
	Mapped bool `json:",omitzero"`
}

// AddTree adds the directory at path, which need not exist yet. A guess never
// replaces a tree that is known.
func (f *Facts) AddTree(path string, tree Tree) {
	if _, known := f.Trees[path]; known && tree.Origin == Guessed {
		return
	}
	info, _ := inode.StatPath(path)
	tree.ID, tree.WasRight = info.ID, info.IsDir() && info.Owner.UID == tree.To.UID
	set(&f.Trees, path, tree)
}

// Exclude keeps paths from being handed back or deleted.
func (f *Facts) Exclude(paths ...string) {
	for _, path := range paths {
		if path != "" {
			set(&f.Excludes, path, true)
		}
	}
}

// Role is what a container is to the CI system.
type Role string

// The roles of containers. Only the last is run as it would be without stepshim.
const (
	JobContainer   Role = "job"
	Action         Role = "action"
	OtherContainer Role = "other"
)

// Member is a container that a way in has seen the CI system create for the job.
type Member struct {
	Role Role
	// Creator is the process that is setting it up, before it can be seen to run.
	Creator process.Mark `json:",omitzero"`
	// Mapped says that its mounts are ID-mapped, and Cached that it has the cache.
	Mapped bool `json:",omitzero"`
	Cached bool `json:",omitzero"`
	// HasLifeline says that its shim takes a lifeline. A container keeps its shim through an upgrade.
	HasLifeline bool `json:",omitzero"`
	// Disabled says that it is to be left alone.
	Disabled bool `json:",omitzero"`
	// Deleted says that it has stopped for good.
	Deleted bool `json:",omitzero"`
}

// HasJobContainer reports whether the job's steps run in a container.
func (f Facts) HasJobContainer() bool { return f.has(JobContainer) }

func (f Facts) has(role Role) bool {
	for _, member := range f.Containers {
		if member.Role == role {
			return true
		}
	}
	return false
}

// directories returns where the job is at work.
func (f Facts) directories() []string {
	if f.Base != "" {
		return []string{f.Base}
	}
	return slices.Collect(maps.Keys(f.Trees))
}

// overlaps reports whether path lies in the job's directories, or holds one.
func (f Facts) overlaps(path string) bool {
	return slices.ContainsFunc(f.directories(), func(dir string) bool { return inode.Within(path, dir) || inode.Within(dir, path) })
}

func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
