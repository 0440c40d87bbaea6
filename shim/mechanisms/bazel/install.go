// Package bazel keeps Bazel's install base and disk cache
// between jobs, and removes an install base that is damaged.
//
// Bazel checks its install base at every start, and dies with "corrupt
// installation" if a file is missing or has lost its far-future mtime. It never
// repairs one, but extracts a new one where there is none.
package bazel

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/remove"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/walk"
)

const (
	// InstallDir holds the install bases, in an output user root.
	InstallDir = "install"
	// CachedInstalls is their place in a cache entry.
	CachedInstalls = "bazel/" + InstallDir
	// RootPrefix starts the name of an output user root.
	RootPrefix = "_bazel_"

	keyLength    = 32 // an MD5, in hex
	futureMargin = 9 * 365 * 24 * time.Hour
	// An extraction takes seconds. One this old was killed.
	abandonedAfter = 10 * time.Minute
	// countSuffix names the file that says how many files a base had when it was sound.
	countSuffix = ".files"
)

// Every Bazel release has these at the top of its install base.
var essentials = []string{"A-server.jar", "install_base_key", "process-wrapper"}

// isKey reports whether name is that of an install base.
func isKey(name string) bool {
	return len(name) == keyLength && strings.Trim(name, "0123456789abcdef") == ""
}

// Damage returns what is wrong with the install base name in install, or "".
// It changes nothing.
func Damage(install inode.Dir, name string) string {
	damage, _ := examine(install, name)
	return damage
}

func examine(install inode.Dir, name string) (damage string, files int64) {
	if !isKey(name) {
		return "", 0
	}
	base, err := install.Open(name)
	if err != nil {
		return "", 0
	}
	defer base.Close()
	for _, essential := range essentials {
		if info, err := inode.Stat(base.FD, essential); errors.Is(err, unix.ENOENT) {
			return essential + " is missing", 0
		} else if err == nil && info.Modified < inode.Now().Add(futureMargin) {
			return essential + " has lost Bazel's timestamp", 0
		}
	}
	files, modified, complete := survey(base)
	recorded, _ := install.ReadFile(name + countSuffix)
	switch had, _ := strconv.ParseInt(string(recorded), 10, 64); {
	case !complete:
		return "", 0
	case modified > 0:
		return report.Count(int(modified), "file has", "files have") + " lost Bazel's timestamp", 0
	case files < had:
		return report.Count(int(had-files), "file is", "files are") + " missing", 0
	}
	return "", files
}

// survey counts the files that Bazel has extracted, and those of them that have lost
// their timestamp. Like Bazel, it ignores a file that was added later.
func survey(base inode.Dir) (files, modified int64, complete bool) {
	var (
		mu        sync.Mutex
		extracted inode.Time // when the last sound file was made
		unstamped []inode.Time
		failed    atomic.Bool
	)
	future := inode.Now().Add(futureMargin)
	walk.Walk(base, walk.Visitor{
		Dir: func(walk.Location, *inode.File) error { return nil },
		File: func(e *walk.Entry) error {
			info, err := e.Stat()
			mu.Lock()
			defer mu.Unlock()
			if info.Modified < future {
				unstamped = append(unstamped, info.Born)
			} else {
				files, extracted = files+1, max(extracted, info.Born)
			}
			return err
		},
		Fail: func(walk.Location, error) { failed.Store(true) },
	})
	for _, born := range unstamped {
		if born <= extracted || files == 0 {
			modified++
		}
	}
	return files + modified, modified, !failed.Load()
}

// Repair removes each damaged install base in install, whole, and calls say for
// it. With remember set it notes the size of the sound ones, beside them, so
// that the loss of any file shows later.
func Repair(install inode.Dir, remember bool, tally *report.Tally, say func(path, damage string)) {
	// Without the lock, a slow job could remove what a quick one has just extracted.
	if install.Lock(unix.LOCK_EX) == nil {
		defer func() { _ = install.Lock(unix.LOCK_UN) }()
	}
	names, _ := install.Names()
	for _, name := range names {
		if isAbandoned(install, name) {
			remove.Whole(install, name, tally)
		}
		if damage, files := examine(install, name); damage != "" {
			_ = unix.Unlinkat(install.FD, name+countSuffix, 0) // there may be none
			remove.Whole(install, name, tally)
			say(install.Join(name), damage)
		} else if remember && files > 0 {
			_ = install.Create(name+countSuffix, strconv.AppendInt(nil, files, 10), 0o644, install.Owner) // there may be one
		}
	}
}

// isAbandoned recognises what a killed extraction or removal left. Bazel
// extracts to KEY.tmp.SUFFIX and renames that when it is complete.
func isAbandoned(install inode.Dir, name string) bool {
	key, _, extracting := strings.Cut(name, ".tmp.")
	if !extracting || !isKey(key) {
		return remove.IsTrash(name)
	}
	info, err := install.Stat(name)
	return err == nil && info.Changed.Add(abandonedAfter) < inode.Now()
}

// RepairedMessage is the format that tells of one removal by [Repair].
const RepairedMessage = "removed the damaged Bazel install base %q (%s); Bazel will extract it again"
