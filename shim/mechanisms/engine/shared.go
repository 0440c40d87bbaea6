package engine

import (
	"maps"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/mount"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
)

// NotShared is a directory for which the engine has another, or none, at the same path. That
// can be so wherever this program runs in a container.
type NotShared string

func (n NotShared) Error() string { return n.obstacle().Cause }

func (n NotShared) Unwrap() error { return n.obstacle() }

func (n NotShared) obstacle() *report.Obstacle {
	return &report.Obstacle{
		Cause: "the Docker engine does not see " + string(n) + " at that path",
		Cure:  "mount it at the same path on both sides, as with -v " + report.ShellWord(string(n+":"+n)),
	}
}

// missingSource returns [NotShared] if that is why the engine has refused a container, and otherwise nil.
func missingSource(refusal error, mounts []mount.Mount) error {
	for _, m := range mounts {
		if cerrdefs.IsInvalidArgument(refusal) && strings.HasSuffix(refusal.Error(), "does not exist: "+m.Source) {
			return NotShared(m.Source)
		}
	}
	return nil
}

// TrialTask does nothing, and so shows only whether a helper runs and has its mounts.
var TrialTask = Task[struct{}, struct{}]{Name: "try", Run: func(struct{}) (struct{}, error) { return struct{}{}, nil }}

// Sightings are directories as the caller of a helper has seen them, by their paths.
type Sightings map[string]sighting

type sighting struct {
	ID       inode.ID
	Modified inode.Time
}

// Sight looks at the sources of mounts, and returns the mounts whose source exists.
func Sight(mounts ...mount.Mount) (seen Sightings, existing []mount.Mount) {
	seen = Sightings{}
	for _, m := range mounts {
		if info, err := inode.StatPath(inode.Resolved(m.Source)); err == nil && m.Source != "" {
			seen[m.Source], existing = sighting{info.ID, info.Modified}, append(existing, m)
		}
	}
	return seen, existing
}

// FirstUnshared returns a path at which this helper has another directory, or "". It also goes
// by the time, since a sandbox such as gVisor gives inodes numbers of its own.
func (s Sightings) FirstUnshared() NotShared {
	for _, path := range slices.Sorted(maps.Keys(s)) {
		if here, _ := inode.StatPath(path); here.ID != s[path].ID && here.Modified != s[path].Modified {
			return NotShared(path)
		}
	}
	return ""
}
