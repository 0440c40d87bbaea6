package engine

import (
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

// A sighting is a directory as the caller of a helper has seen it.
type sighting struct {
	ID       inode.ID
	Modified inode.Time
}

func sight(path string) (sighting, error) {
	info, err := inode.StatPath(inode.Resolved(path))
	return sighting{info.ID, info.Modified}, err
}

// isAt also goes by the time, since a sandbox such as gVisor gives inodes numbers of its own.
func (s sighting) isAt(path string) bool {
	here, err := sight(path)
	return err == nil && (here.ID == s.ID || here.Modified == s.Modified)
}

// TrialTask does nothing, and so shows only whether a helper runs and has its mounts.
var TrialTask = Task[struct{}, struct{}]{Name: "try", Run: func(struct{}) (struct{}, error) { return struct{}{}, nil }}
