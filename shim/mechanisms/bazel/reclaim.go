package bazel

import (
	"path/filepath"
	"sync"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/walk"
)

// Bazel writes this file into each output base.
const baseMarker = "DO_NOT_BUILD_HERE"

// Reclaim finds Bazel's output roots and output bases in the tree at path, and gives user
// the few directories there whose owner Bazel checks, if they are from's. It calls found with
// the top of each before it changes anything. See MakeDirectories in
// https://github.com/bazelbuild/bazel/blob/master/src/main/cpp/util/file_posix.cc.
func Reclaim(path string, from uint32, user inode.Owner, found func(top string)) {
	for _, dir := range findChecked(path) {
		top := filepath.Dir(dir)
		if top == path { // A whole tree cannot be taken from the runner.
			continue
		}
		found(top)
		for _, path := range []string{top, dir} {
			if dir, _, err := inode.PinPath(path); err == nil {
				if dir.Owner.UID == from {
					_ = dir.Chown(user) // Bazel says what is wrong
				}
				dir.Close()
			}
		}
	}
}

// findChecked returns the install directory of each output root, and the server directory of each output base.
func findChecked(path string) (dirs []string) {
	tree, _, err := inode.PinPath(path)
	if err != nil {
		return nil
	}
	defer tree.Close()
	var mu sync.Mutex
	add := func(path string) error {
		mu.Lock()
		defer mu.Unlock()
		dirs = append(dirs, path)
		return walk.ErrSkip
	}
	walk.Walk(tree, walk.Visitor{
		Dir: func(at walk.Location, dir *inode.File) error {
			if !at.IsRoot() && has(dir, baseMarker) && has(dir, "server") {
				return add(at.Path() + "/server")
			} else if isKey(at.Name()) && has(dir, essentials[0]) && filepath.Base(filepath.Dir(at.Path())) == InstallDir {
				return add(filepath.Dir(at.Path()))
			}
			return nil
		},
		File: func(*walk.Entry) error { return nil },
		Fail: func(walk.Location, error) {},
	})
	return dirs
}

func has(dir *inode.File, name string) bool {
	_, err := inode.StatCached(dir.FD, name)
	return err == nil
}
