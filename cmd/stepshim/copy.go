package main

import (
	"math/rand/v2"
	"strconv"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/inode"
)

// copySelf puts this program into a directory, for an image that has no cp. It
// renames a whole copy into place, since an older one may be running.
func copySelf(path string) error {
	const name = "stepshim"
	draft := "." + name + "." + strconv.FormatUint(rand.Uint64(), 36) // Several may be copying at once.
	program, err := inode.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	dir, err := inode.OpenPath(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Create(draft, program, 0o755, account.Self()); err != nil {
		return err
	}
	return inode.PathError("replace", dir.Join(name), unix.Renameat(dir.FD, draft, dir.FD, name))
}
