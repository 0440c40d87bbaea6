package handback

import (
	"os"
	"sync/atomic"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/walk"
)

// Finds reports whether match accepts an entry of the directory at path that no rule
// keeps. It stops at the first, and passes over what it cannot read.
func Finds(path string, kept []keep.Rule, match func(*inode.Info) bool) bool {
	dir, _, err := inode.PinPath(path)
	if err != nil {
		return false
	}
	defer dir.Close()
	skip := keep.For(path, uint32(os.Geteuid()), kept)
	var found atomic.Bool
	look := func(at walk.Location, info *inode.Info) error {
		if found.Load() || skip.Holds(at, info) {
			return walk.ErrSkip
		}
		if match(info) {
			found.Store(true)
		}
		return nil
	}
	walk.Walk(dir, walk.Visitor{
		Dir: func(at walk.Location, dir *inode.File) error { return look(at, &dir.Info) },
		File: func(e *walk.Entry) error {
			if found.Load() {
				return nil
			}
			info, err := e.Stat()
			if err != nil {
				return err
			}
			return look(e.Location(), &info)
		},
		Fail: func(walk.Location, error) {},
	})
	return found.Load()
}
