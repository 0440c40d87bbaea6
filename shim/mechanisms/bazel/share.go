package bazel

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
)

// diskCacheLink is where the system's bazelrc expects the disk cache, in HOME. No
// workflow would choose this name for a disk cache of its own, which it may want to save.
const diskCacheLink = ".cache/stepshim-bazel-disk"

// cachedDisk is its place in a cache entry.
const cachedDisk = "bazel/disk"

// The system's bazelrc is the one that every other overrides.
const (
	systemRC   = "bazel.bazelrc"
	systemLine = "build --disk_cache=~/" + diskCacheLink + "\n"
)

// OutputUserRoot returns where Bazel keeps its state, beneath the user's cache
// directory. That is $XDG_CACHE_HOME from Bazel 7.2 on, and otherwise ~/.cache.
func OutputUserRoot(userName string) string { return "bazel/" + RootPrefix + userName }

// Installs opens the install bases of a cache entry, and creates their
// directory if need be.
func Installs(entry inode.Dir) (inode.Dir, error) {
	return entry.EnsureAll(CachedInstalls, entry.Owner)
}

// Links returns the parts of Bazel's default layout that jobs can share, each by its
// path beneath the user's cache directory, with its place in a cache entry. The output
// base is not one, so each job has its own; and since no flag is set, the user's flags win.
func Links(userName string) map[string]string {
	return map[string]string{OutputUserRoot(userName) + "/" + InstallDir: CachedInstalls, filepath.Base(diskCacheLink): cachedDisk}
}

// Settings returns a bazelrc that uses the entry's disk cache. It is for a HOME on the host,
// whose links would lead nowhere in a container that mounts it. Bazel applies `always`
// before `common` and `build`, so those lines of the workspace's outrank it.
func Settings(entry inode.Dir) []byte {
	return fmt.Appendf(nil, "always --disk_cache=%q\n", entry.Join(cachedDisk))
}

// Share links rel, beneath home, to cached in the entry. What the image or the user has put there stays.
func Share(entry, home inode.Dir, rel, cached string) error {
	target, err := entry.EnsureAll(cached, entry.Owner)
	if err != nil {
		return err
	}
	target.Close()
	if err := symlink(home, rel, target.Path, entry.Owner); !errors.Is(err, fs.ErrExist) && !errors.Is(err, unix.ENOTDIR) {
		return err
	}
	return nil
}

func symlink(home inode.Dir, rel, target string, owner inode.Owner) error {
	dir, err := home.EnsureAll(filepath.Dir(rel), owner)
	if err != nil {
		return err
	}
	defer dir.Close()
	if dir.Mount != home.Mount {
		return fs.ErrExist
	}
	return inode.PathError("link", home.Join(rel), unix.Symlinkat(target, dir.FD, filepath.Base(rel)))
}

// EnableDiskCache gives a container that has no system bazelrc one that turns
// the disk cache on. It does nothing where /etc is not the container's to write.
//
// Bazel expands "~" by the passwd entry, whose home need not be HOME. So that gets
// the link too, if it is part of the container.
func EnableDiskCache(entry inode.Dir, passwdHome string) {
	if home, err := inode.OpenPath(passwdHome); err == nil {
		if container.Owns(home.File) {
			_ = symlink(home, diskCacheLink, entry.Join(cachedDisk), entry.Owner) // there may be one
		}
		home.Close()
	}
	if etc, ok := container.Etc(); ok {
		_ = etc.Create(systemRC, []byte(systemLine), 0o644, account.Self())
		etc.Close()
	}
}
