package cache

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/remove"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/walk"
)

// Usage describes an entry.
type Usage struct {
	Name     string     `json:"name"`
	Bytes    int64      `json:"bytes"`
	LastUsed inode.Time `json:"last_used_unix_ns"`
	InUse    bool       `json:"in_use"`
	Removed  bool       `json:"removed,omitempty"`
}

// Each calls visit for every entry of the cache in root.
func Each(root inode.Dir, visit func(entry inode.Dir)) {
	entries, err := root.Open(Format)
	if err != nil {
		return
	}
	defer entries.Close()
	names, _ := entries.Names()
	for _, name := range names {
		if entry, err := entries.Open(name); err == nil {
			if isEntryName(name) {
				visit(entry)
			}
			entry.Close()
		}
	}
}

// isEntryName keeps a prune of some other directory that has a "v1" from deleting anything.
func isEntryName(name string) bool {
	parts := strings.Split(name, "-")
	if len(parts) != 3 {
		return false
	}
	_, isUID := account.ParseID(parts[2])
	return isUID && len(parts[1]) >= 8
}

// List measures the entries, and returns the least recently used first.
func List(root inode.Dir, seen *atomic.Int64, tally *report.Tally) (usage []Usage, err error) {
	info, err := root.Stat(Format)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Perm()&unix.S_ISVTX == 0 {
		return nil, fmt.Errorf("%s is not a stepshim cache, or no job has used it: it has no %s directory of mode 1777", root.Path, Format)
	}
	Each(root, func(entry inode.Dir) {
		inUse := entry.Lock(unix.LOCK_EX|unix.LOCK_NB) != nil
		_ = entry.Lock(unix.LOCK_UN)
		usage = append(usage, Usage{Name: filepath.Base(entry.Path), Bytes: measure(entry, seen, tally), LastUsed: entry.Modified, InUse: inUse})
	})
	slices.SortFunc(usage, func(a, b Usage) int { return cmp.Compare(a.LastUsed, b.LastUsed) })
	return usage, err
}

// measure returns the space that dir takes. The names of a file share its size.
func measure(dir inode.Dir, seen *atomic.Int64, tally *report.Tally) int64 {
	const blockSize = 512
	var total atomic.Int64
	walk.Walk(dir, walk.Visitor{
		Dir: func(_ walk.Location, d *inode.File) error { total.Add(int64(d.Blocks) * blockSize); return nil },
		File: func(e *walk.Entry) error {
			info, err := e.Stat()
			seen.Add(1)
			total.Add(int64(info.Blocks) * blockSize / int64(max(info.Links, 1)))
			return err
		},
		Fail: func(p walk.Location, err error) { tally.Add("measure", p.Path, err) },
	})
	return total.Load()
}

// Prune removes entries until the rest fit in budget bytes: first those that could never
// fit, then the least recently used. It passes over any that a job is using.
func Prune(root inode.Dir, budget int64, dryRun bool, seen *atomic.Int64, tally *report.Tally) ([]Usage, error) {
	usage, err := List(root, seen, tally)
	if err != nil {
		return nil, err
	}
	entries, err := root.Open(Format)
	if err != nil {
		return nil, err
	}
	defer entries.Close()
	var total int64
	for i := range usage {
		u := &usage[i]
		if u.Bytes <= budget {
			total += u.Bytes
		} else if !u.InUse { // Otherwise it goes later, and must not displace the others meanwhile.
			u.Removed = dryRun || removeUnused(entries, u.Name, tally)
		}
	}
	for i := range usage {
		if u := &usage[i]; total > budget && u.Bytes <= budget && !u.InUse {
			if u.Removed = dryRun || removeUnused(entries, u.Name, tally); u.Removed {
				total -= u.Bytes
			}
		}
	}
	names, _ := entries.Names()
	for _, name := range names {
		if remove.IsTrash(name) && !dryRun { // from a prune that was killed
			remove.Tree(entries, name, tally)
		}
	}
	return usage, nil
}

func removeUnused(entries inode.Dir, name string, tally *report.Tally) bool {
	entry, err := entries.Open(name)
	if err != nil {
		return false
	}
	if entry.Lock(unix.LOCK_EX|unix.LOCK_NB) != nil {
		entry.Close()
		return false
	}
	trash := remove.SetAside(entries, name)
	if trash == name { // a full disk can refuse the rename; then jobs must wait
		defer entry.Close()
	} else {
		entry.Close()
	}
	remove.Tree(entries, trash, tally)
	return true
}
