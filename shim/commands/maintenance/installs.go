package maintenance

import (
	"strings"
	"sync"

	"stepshim/shim/mechanisms/bazel"
	"stepshim/shim/mechanisms/cache"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/walk"
)

// Install is a damaged Bazel install base.
type Install struct {
	Path, Damage string
	// InWorkspace says that repair leaves it.
	InWorkspace bool
}

// InstallsRequest asks for the damaged install bases in some trees and in a cache to be removed.
type InstallsRequest struct {
	Trees []string
	Cache string
}

// do needs root only for a cache, since the trees have been handed back.
func (r InstallsRequest) do(host string) (*Findings, error) {
	found, err := InstallsTask.Run(InstallsRequest{Trees: r.Trees})
	if err != nil || r.Cache == "" {
		return found, err
	}
	inCache, err := InstallsTask.AsRoot(host, InstallsRequest{Cache: r.Cache}, engine.Bind(r.Cache, false))
	if err == nil {
		found.Installs, found.Problems = append(found.Installs, inCache.Installs...), append(found.Problems, inCache.Problems...)
	}
	return found, err
}

// InstallsTask carries out an [InstallsRequest].
var InstallsTask = engine.Task[InstallsRequest, *Findings]{Name: "remove-damaged-installs", Run: func(r InstallsRequest) (*Findings, error) {
	var mu sync.Mutex
	found := new(Findings)
	mend := func(installs inode.Dir) {
		mu.Lock()
		defer mu.Unlock()
		bazel.Repair(installs, false, &found.Tally, func(path, damage string) {
			found.Installs = append(found.Installs, Install{Path: path, Damage: damage})
		})
	}
	eachCachedInstallDir(r.Cache, mend)
	for _, tree := range r.Trees {
		walkPath(tree, walk.Visitor{
			Dir:  func(at walk.Location, dir *inode.File) error { withInstalls(at, dir, mend); return nil },
			File: func(*walk.Entry) error { return nil },
			Fail: func(walk.Location, error) {}, // the hand-back has met the same
		})
	}
	return found, nil
}}

func eachCachedInstallDir(path string, visit func(inode.Dir)) {
	root, err := inode.OpenPath(path)
	if err != nil {
		return
	}
	defer root.Close()
	cache.Each(root, func(entry inode.Dir) {
		if installs, err := entry.Open(bazel.CachedInstalls); err == nil {
			visit(installs)
			installs.Close()
		}
	})
}

// withInstalls calls visit for the install bases in dir, if that is a Bazel output user root.
func withInstalls(at walk.Location, dir *inode.File, visit func(inode.Dir)) {
	if !strings.HasPrefix(at.Name(), bazel.RootPrefix) {
		return
	}
	if installs, err := (inode.Dir{File: *dir, Path: at.Path()}).Open(bazel.InstallDir); err == nil {
		visit(installs)
		installs.Close()
	}
}
