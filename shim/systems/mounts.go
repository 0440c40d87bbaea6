package systems

import (
	"slices"

	"stepshim/shim/mechanisms/inode"
)

// Mount is a directory of the host's that a container can write.
type Mount struct {
	// Point is its path in the container, and Source that within its filesystem, Device.
	Point, Source, Device string
	// OfUser says that it belongs to someone who can be the runner.
	OfUser bool
}

// Holds reports whether other lies in m on the host.
func (m Mount) Holds(other Mount) bool {
	return m.Device == other.Device && inode.Within(other.Source, m.Source)
}

// OnlyMount returns the one mount of a user's that no other holds. Where the working
// directory is not mounted, that is taken for the workspace.
func OnlyMount(mounts []Mount) (only Mount, found bool) {
	mounts = slices.DeleteFunc(slices.Clone(mounts), func(m Mount) bool { return !m.OfUser })
	for _, m := range mounts {
		if !slices.ContainsFunc(mounts, func(other Mount) bool { return !m.Holds(other) }) {
			return m, true
		}
	}
	return Mount{}, false
}
