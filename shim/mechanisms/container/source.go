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
