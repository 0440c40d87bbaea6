package container

import (
	"path/filepath"
	"time"

	"stepshim/shim/mechanisms/inode"
)

// MadeByEngine recognises a mount source that the engine has just created as root,
// because it was missing. It returns the topmost such directory and when that was
// made, or else source and 0.
func MadeByEngine(source string) (top string, born inode.Time) {
	const setUpTime = 10 * time.Second
	top = source
	for path, entries := source, 0; ; path, entries = filepath.Dir(path), 1 {
		dir, err := inode.OpenPath(path)
		if err != nil {
			return top, born
		}
		isNew := dir.Owner.UID == 0 && dir.Born.Add(setUpTime) > inode.Now()
		names := make([]string, entries+1)
		if isNew {
			names, _ = dir.Names()
		}
		if dir.Close(); len(names) != entries {
			return top, born
		}
		top, born = path, dir.Born
	}
}

// NewMountPointsIn returns the mount points beneath dir whose directory gained or lost an
// entry since the container started. A mount hides the owner of its point, so that is all
// that shows of one which the engine has had to make. It is a guess, and fit only for a message.
func NewMountPointsIn(dir string) (points []string) {
	for _, m := range Mounts() {
		if m.Point == dir || !inode.Within(m.Point, dir) {
			continue
		}
		if parent, err := inode.StatPath(filepath.Dir(m.Point)); err == nil && Started() <= parent.Modified {
			points = append(points, m.Point)
		}
	}
	return points
}
