package inode

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrMount says that something is mounted on an entry.
var ErrMount = errors.New("is a mount point")

type filesystem struct {
	name  string
	magic int64
}

// localFilesystems depend on no server or daemon. So they cannot stall for lack
// of one, and what the kernel has cached of them is never out of date.
var localFilesystems = []filesystem{
	{"ext2", unix.EXT4_SUPER_MAGIC}, {"ext3", unix.EXT4_SUPER_MAGIC}, {"ext4", unix.EXT4_SUPER_MAGIC},
	{"xfs", unix.XFS_SUPER_MAGIC}, {"btrfs", unix.BTRFS_SUPER_MAGIC}, {"zfs", 0x2fc12fc1},
	{"f2fs", unix.F2FS_SUPER_MAGIC}, {"bcachefs", unix.BCACHEFS_SUPER_MAGIC},
	{"tmpfs", unix.TMPFS_MAGIC}, {"ramfs", unix.RAMFS_MAGIC}, {"overlay", unix.OVERLAYFS_SUPER_MAGIC},
}

// IsLocal reports whether f lies on a filesystem for which [StatCached] and
// [PinCached] are always up to date. It asks that filesystem.
func (f File) IsLocal() bool {
	var st unix.Statfs_t
	return unix.Fstatfs(f.FD, &st) == nil &&
		slices.ContainsFunc(localFilesystems, func(fs filesystem) bool { return fs.magic == st.Type })
}

// isLocalMount is [File.IsLocal] by the mount table, which asks no filesystem.
func isLocalMount(mount uint64) bool {
	table, _ := ReadFile("/proc/self/mountinfo")
	_, line, found := strings.Cut("\n"+string(table), "\n"+strconv.FormatUint(mount, 10)+" ")
	_, rest, _ := strings.Cut(line, " - ")
	name, _, _ := strings.Cut(rest, " ")
	return found && IsLocalType(name)
}

// IsLocalType is [File.IsLocal] for a filesystem's name in the mount table.
func IsLocalType(name string) bool {
	return slices.ContainsFunc(localFilesystems, func(fs filesystem) bool { return fs.name == name })
}

// mountFromProc finds a descriptor's mount on kernels whose statx does not say.
func mountFromProc(fd int) (uint64, error) {
	text, err := ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
	if err != nil {
		return 0, unix.ENOSYS // Callers would take ENOENT for a vanished entry.
	}
	_, rest, _ := strings.Cut(string(text), "mnt_id:")
	value, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseUint(strings.TrimSpace(value), 10, 64)
}
