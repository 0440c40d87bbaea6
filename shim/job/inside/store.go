package inside

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
)

// The dot keeps HOME out of the usual `rm -rf /tmp/* /var/tmp/*`.
const storePrefix = ".stepshim-"

// parents are where job directories can live, best first. Bazel's sandbox and
// many scripts treat /tmp as theirs; /dev/shm is small.
var parents = []string{"/var/tmp", "/tmp", "/", "/dev/shm"}

// A storeDir holds the job directories of one UID. Others can pass through it, so
// that a command can run as another user, but cannot list or lock it.
type storeDir struct {
	inode.Dir
	// shared says that it outlives the container, or that others see it.
	shared bool
}

// openStore takes chosen if that is set. Otherwise it takes the first parent
// that can be written, and prefers those that go with the container.
func openStore(chosen string) (storeDir, error) {
	if chosen != "" {
		return storeDirIn(chosen, false)
	}
	var err error
	for _, mustBePrivate := range []bool{true, false} {
		for _, path := range parents {
			if path == "/" && !mustBePrivate {
				continue
			}
			var b storeDir
			if b, err = storeDirIn(path, mustBePrivate); err == nil {
				return b, nil
			}
		}
	}
	return storeDir{}, fmt.Errorf("none of /var/tmp, /tmp and /dev/shm can be written (%w); mount a tmpfs, or name a directory with --home", err)
}

var errShared = errors.New("shared with the host")

func storeDirIn(path string, mustBePrivate bool) (storeDir, error) {
	parent, err := inode.OpenPath(path)
	if err != nil {
		return storeDir{}, err
	}
	defer parent.Close()
	private := container.Private(parent)
	if mustBePrivate && !private {
		return storeDir{}, errShared
	}
	dir, err := ownDir(parent)
	return storeDir{dir, !private}, err
}

func ownName() string { return storePrefix + strconv.FormatUint(uint64(account.Self().UID), 10) }

// ownDir opens this UID's directory in parent, where anyone may be able to
// write. It creates it if need be, and refuses one that someone else made.
func ownDir(parent inode.Dir) (inode.Dir, error) {
	uid := account.Self().UID
	dir, err := parent.Ensure(ownName(), 0o711)
	if err != nil {
		return dir, err
	}
	if dir.Owner.UID != uid || dir.Perm()&0o022 != 0 {
		err = errors.New("another user can write to it")
	} else {
		err = unix.Faccessat(dir.FD, ".", unix.W_OK, 0) // it may come from a read-only image
	}
	if err != nil {
		dir.Close()
	}
	return dir, inode.PathError("use", dir.Path, err)
}

// existingStores opens the stores that this process may clean: its own, and as
// root those of the container's other users.
func existingStores(chosen string) (stores []storeDir) {
	search := parents
	if chosen != "" {
		search = []string{chosen}
	}
	self := account.Self().UID
	for _, path := range search {
		parent, err := inode.OpenPath(path)
		if err != nil {
			continue
		}
		private := container.Private(parent)
		names := []string{ownName()}
		if self == 0 && container.Inside() {
			names, _ = parent.Names()
		}
		for _, name := range names {
			uid, isStore := account.ParseID(strings.TrimPrefix(name, storePrefix))
			if !isStore || !strings.HasPrefix(name, storePrefix) {
				continue
			}
			if dir, err := parent.Open(name); err == nil && dir.Owner.UID == uid {
				stores = append(stores, storeDir{dir, !private})
			} else if err == nil {
				dir.Close()
			}
		}
		parent.Close()
	}
	return stores
}
