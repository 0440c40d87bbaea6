package inode

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// PinPath holds the directory at the absolute path, and fails if any name on the
// way is a link. It also reports whether the directory is a mount point.
func PinPath(path string) (dir Dir, isMountPoint bool, err error) {
	if path == "" {
		return Dir{File: File{FD: -1}}, false, PathError("open", path, unix.ENOENT)
	}
	current, err := Pin(unix.AT_FDCWD, "/")
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if err != nil {
			break
		}
		parent := current
		current, err = Pin(parent.FD, name)
		parent.Close()
		if isMountPoint = current.Mount != parent.Mount; err == nil && !current.IsDir() {
			current.Close()
			err = unix.ENOTDIR
		}
	}
	if err != nil {
		return Dir{File: File{FD: -1}}, false, PathError("open", path, err)
	}
	return Dir{current, path}, isMountPoint, nil
}

// Abs makes path absolute and clean. filepath.Abs would trust $PWD, which can lead
// through links that a job has made.
func Abs(path string) (string, error) {
	if filepath.IsAbs(path) {
		return filepath.Clean(path), nil
	}
	cwd, err := unix.Getwd()
	return filepath.Join(cwd, path), PathError("find", "the working directory", err)
}

// Resolve makes path absolute and free of links, and returns the links that it
// passed through. Unlike filepath.EvalSymlinks, it does not hang on a stalled mount
// at the end of the path. It looks at nothing in the directories of avoid.
func Resolve(path string, avoid ...string) (resolved string, links []string, err error) {
	const maxLinks = 40 // as in the kernel
	if path, err = Abs(path); err != nil {
		return "", nil, err
	}
	resolved = "/"
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		if slices.Contains(avoid, next) {
			return filepath.Join(next, rest), links, nil
		}
		info, err := StatPath(next)
		if err != nil {
			return "", nil, err
		}
		if info.Type() != unix.S_IFLNK {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		if links = append(links, next); len(links) > maxLinks {
			err = PathError("resolve", path, unix.ELOOP)
		}
		if err != nil {
			return "", nil, err
		}
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, links, nil
}

// Resolved is [Resolve] for a path that may not exist yet, which it only makes absolute.
func Resolved(path string, avoid ...string) string {
	if resolved, _, err := Resolve(path, avoid...); err == nil {
		return resolved
	}
	absolute, _ := Abs(path) // this fails only with no working directory
	if parent := filepath.Dir(absolute); parent != absolute {
		return filepath.Join(Resolved(parent, avoid...), filepath.Base(absolute))
	}
	return absolute
}

// IDsOf returns the inodes that paths name now. Missing paths are left out.
func IDsOf(paths []string) map[ID]bool {
	ids := map[ID]bool{}
	for _, path := range paths {
		if info, err := StatPath(path); err == nil {
			ids[info.ID] = true
		}
	}
	return ids
}
