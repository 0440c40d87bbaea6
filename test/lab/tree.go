package lab

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// visitor is given an entry by its directory's descriptor and its name, and by its path from the top.
type visitor func(dir int, name, rel string, st *unix.Stat_t) error

// walk visits top, as ".", and all below it, at any depth. It leaves out other mounts.
func walk(t T, top string, visit visitor) {
	t.Helper()
	points, err := mountsBelow(top)
	check(t, err)
	var step func(dir int, name, rel string) error
	step = func(dir int, name, rel string) error {
		if rel != "." && slices.Contains(points, top+"/"+rel) {
			return nil
		}
		var st unix.Stat_t
		if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return &fs.PathError{Op: "stat", Path: path.Join(top, rel), Err: err}
		}
		if err := visit(dir, name, rel, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFDIR {
			return err
		}
		f, err := openAt(dir, name)
		if err != nil {
			return err
		}
		defer f.Close()
		names, err := f.Readdirnames(0)
		slices.Sort(names)
		for i := 0; err == nil && i < len(names); i++ {
			err = step(int(f.Fd()), names[i], path.Join(rel, names[i]))
		}
		return err
	}
	check(t, step(unix.AT_FDCWD, top, "."))
}

func openAt(dir int, name string) (*os.File, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// List returns the paths below top, relative to it and in name order, leaving out other mounts.
func List(t T, top string) (paths []string) {
	t.Helper()
	walk(t, top, func(_ int, _, rel string, _ *unix.Stat_t) error {
		paths = append(paths, rel)
		return nil
	})
	return paths[1:]
}

// NotHandedBack describes each entry at or below top that is not uid's, and each directory that
// lacks u+rwx.
func NotHandedBack(t T, top string, uid int) (wrong []string) {
	t.Helper()
	walk(t, top, func(_ int, _, rel string, st *unix.Stat_t) error {
		if int(st.Uid) != uid || st.Mode&unix.S_IFMT == unix.S_IFDIR && st.Mode&0o700 != 0o700 {
			wrong = append(wrong, fmt.Sprintf("%s (owner %d, mode %04o)", rel, st.Uid, st.Mode&0o7777))
		}
		return nil
	})
	return wrong
}

// Entry is what a snapshot keeps of a file.
type Entry struct {
	UID, GID int
	Mode     uint32 // As in stat(2), with the type.
	Ctime    int64  // In nanoseconds.
	Content  string // A regular file's SHA-256, or a symlink's target.
}

// Tree is a snapshot, by path relative to its top.
type Tree map[string]Entry

// Snapshot records top, as ".", and all below it, leaving out other mounts.
func Snapshot(t T, top string) Tree {
	t.Helper()
	tree := Tree{}
	walk(t, top, func(dir int, name, rel string, st *unix.Stat_t) error {
		content, err := contentOf(dir, name, st)
		tree[rel] = Entry{int(st.Uid), int(st.Gid), st.Mode, st.Ctim.Nano(), content}
		return err
	})
	return tree
}

func contentOf(dir int, name string, st *unix.Stat_t) (string, error) {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, name, target)
		return string(target[:max(n, 0)]), err
	case unix.S_IFREG:
		f, err := openAt(dir, name)
		if err != nil {
			return "", err
		}
		defer f.Close()
		hash := sha256.New()
		_, err = io.Copy(hash, f)
		return fmt.Sprintf("%x", hash.Sum(nil)), err
	}
	return "", nil
}

// Diff describes each entry that was added, removed or changed.
func (before Tree) Diff(after Tree) (changes []string) {
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, rel := range slices.Sorted(maps.Keys(all)) {
		old, was := before[rel]
		switch now, is := after[rel]; {
		case !was:
			changes = append(changes, "added "+rel)
		case !is:
			changes = append(changes, "removed "+rel)
		case old != now:
			changes = append(changes, fmt.Sprintf("changed %s: %v, then %v", rel, old, now))
		}
	}
	return changes
}

func (e Entry) String() string {
	return fmt.Sprintf("%d:%d %06o ctime %d %.12s", e.UID, e.GID, e.Mode, e.Ctime, e.Content)
}

// WantHandedBack fails the test unless all in dirs is the runner's to delete.
func WantHandedBack(t testing.TB, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		if wrong := NotHandedBack(t, dir, UID); len(wrong) > 0 {
			t.Errorf("not the runner's in %s: %q", dir, wrong[:min(len(wrong), 20)])
		}
	}
}
