// Package cache keeps tools' caches from one job to the next.
//
// A job gets its own copy of each, where the tool looks by default, so any setting that
// points elsewhere wins. Only a real directory there behaves as it would without
// stepshim: tar stores a link as a link, rm -r fails on a mount point, and Gradle and
// Maven cannot share one between containers.
//
// The layout, format version 1:
//
//	DIR/v1/                   mode 1777, so that any UID can add an entry
//	DIR/v1/NAME-DIGEST-UID/   an entry: one project's caches for one UID, 0700
//	    bazel/ bazelisk/ cargo/ ccache/ go-build/ go-mod/ gradle/ maven/ npm/ pip/
//
// A job holds a shared flock(2) on its entry. An entry is removed only under an
// exclusive one, and whole. Its mtime is when it was last used. A tool's directory
// has a lock too, which is shared to restore it and exclusive to save it.
package cache

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/inode"
)

// Format is the directory that holds entries of this format. A later format
// gets another name, and must still read or migrate this one.
const Format = "v1"

// With less room than this, a build would fail on its cache.
const (
	minFreeBytes  = 256 << 20
	minFreeInodes = 2000
)

// Entry is an open, locked entry.
type Entry struct{ inode.Dir }

// Prepare opens the directory of entries in root, and creates it if need be.
func Prepare(root inode.Dir) (inode.Dir, error) { return root.Ensure(Format, 0o1777) }

// Attach opens and locks the entry of a project and user.
func Attach(root inode.Dir, project string, user inode.Owner) (Entry, error) {
	if err := checkRoom(root); err != nil {
		return Entry{}, inode.PathError("use", root.Path, err)
	}
	entries, err := Prepare(root)
	if err != nil {
		return Entry{}, err
	}
	defer entries.Close()
	name := entryName(project, user.UID)
	for {
		dir, err := entries.Ensure(name, 0o700)
		if err != nil {
			return Entry{}, err
		}
		if err := lockFor(&dir, user); err != nil {
			dir.Close()
			return Entry{}, inode.PathError("use", dir.Path, err)
		}
		if named, _ := entries.Stat(name); named.ID == dir.ID {
			return Entry{dir}, nil
		}
		dir.Close() // pruned while we waited for the lock
	}
}

func lockFor(dir *inode.Dir, user inode.Owner) error {
	if dir.Owner.UID != user.UID {
		if dir.Owner.UID != account.Self().UID {
			return errors.New("another user made it")
		}
		if err := dir.Chown(user); err != nil {
			return err
		}
	}
	if err := dir.Lock(unix.LOCK_SH); err != nil {
		return err
	}
	return unix.UtimesNanoAt(dir.FD, ".", nil, 0)
}

func checkRoom(root inode.Dir) error {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(root.FD, &fs); err != nil {
		return err
	}
	switch free := fs.Bavail * uint64(fs.Bsize); {
	case fs.Flags&unix.ST_RDONLY != 0:
		return unix.EROFS
	case free < minFreeBytes:
		return fmt.Errorf("full: %d MiB are free and %d are needed; run `stepshimctl cache prune`", free>>20, minFreeBytes>>20)
	case fs.Files != 0 && fs.Ffree < minFreeInodes:
		return fmt.Errorf("full: %d inodes are free; run `stepshimctl cache prune`", fs.Ffree)
	}
	return nil
}

// entryName ends the readable part early, since Bazel's paths grow long.
func entryName(project string, uid uint32) string {
	const readable = 32
	label := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, project)
	label = strings.TrimLeft(label[max(len(label)-readable, 0):], "_")
	return label + "-" + inode.Digest(project) + "-" + strconv.FormatUint(uint64(uid), 10)
}
