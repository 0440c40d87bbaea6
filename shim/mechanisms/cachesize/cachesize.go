// Package cachesize measures and prunes a cache from the host. Its entries can be root's,
// so the work may need a helper container.
package cachesize

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/cache"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
)

// Request asks what a cache holds.
type Request struct {
	Dir string
	// Budget, if set, is how many bytes the cache may hold afterwards.
	Budget           *int64
	DryRun, Progress bool
}

// Result lists a cache's entries.
type Result struct {
	report.Tally
	Entries []cache.Usage
}

// Task lists or prunes a cache.
var Task = engine.Task[Request, *Result]{Name: "measure-cache", Run: func(r Request) (*Result, error) {
	root, err := inode.OpenPath(r.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	result, seen := new(Result), new(atomic.Int64)
	if r.Progress {
		defer report.ShowProgress("cache", seen, report.Log{}.Printf)()
	}
	if r.Budget == nil {
		result.Entries, err = cache.List(root, seen, &result.Tally)
	} else {
		result.Entries, err = cache.Prune(root, *r.Budget, r.DryRun, seen, &result.Tally)
	}
	return result, err
}}

// Do carries the request out, and starts a helper only if another user has an entry.
func (r Request) Do(host string) (*Result, error) {
	entries, err := os.ReadDir(filepath.Join(r.Dir, cache.Format))
	if err == nil && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		info, _ := inode.StatPath(filepath.Join(r.Dir, cache.Format, entry.Name()))
		return info.Owner.UID != account.Self().UID
	}) {
		if result, err := Task.Run(r); err == nil && result.Err() == nil {
			return result, nil
		}
	}
	return Task.AsRoot(host, r, engine.Bind(r.Dir, r.Budget == nil || r.DryRun))
}
