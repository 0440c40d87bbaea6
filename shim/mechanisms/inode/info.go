package inode

import (
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// ID identifies an inode, whichever name or mount leads to it.
type ID struct{ Dev, Ino uint64 }

// Owner is a user and group, as this process's user namespace numbers them.
type Owner struct{ UID, GID uint32 }

func (o Owner) String() string {
	return strconv.FormatUint(uint64(o.UID), 10) + ":" + strconv.FormatUint(uint64(o.GID), 10)
}

// Time is a file timestamp in nanoseconds since 1970. Zero means unknown.
type Time int64

// Now reads the clock that the kernel stamps files with. It lags the precise
// clock by up to a tick, so a file made after the call is never older.
func Now() Time {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &ts) // This fails only for an unknown clock.
	return Time(ts.Nano())
}

// Add returns t shifted by d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Info is the state of an inode.
type Info struct {
	ID
	Owner                   Owner
	Mode, Links             uint32
	Size, Blocks            uint64
	Born, Changed, Modified Time
	// Mount tells bind mounts of one filesystem apart, which Dev cannot.
	// Before Linux 5.8 it is known only for an open File.
	Mount uint64

	// Immutable says that chattr has made it immutable or append-only.
	Immutable bool
	// notMountPoint is set if the kernel said so, which it can from Linux 5.8 on.
	notMountPoint bool
}

// Type returns the S_IF* bits of the mode.
func (i *Info) Type() uint32 { return i.Mode & unix.S_IFMT }

// Perm returns the permission, set-ID and sticky bits of the mode.
func (i *Info) Perm() uint32 { return i.Mode &^ unix.S_IFMT }

// IsDir reports whether the inode is a directory.
func (i *Info) IsDir() bool { return i.Type() == unix.S_IFDIR }

// Stat describes name in dirfd. If name is a mount point, the answer is what
// the kernel has cached.
func Stat(dirfd int, name string) (Info, error) {
	info, err := StatCached(dirfd, name)
	if err == nil && info.notMountPoint {
		err = info.load(dirfd, name, 0)
	}
	return info, err
}

// StatCached is [Stat] with the state that the kernel has cached, wherever name is.
func StatCached(dirfd int, name string) (info Info, err error) {
	err = info.load(dirfd, name, unix.AT_STATX_DONT_SYNC)
	return info, err
}

// StatPath describes path, without following its last name if that is a link.
func StatPath(path string) (Info, error) {
	info, err := Stat(unix.AT_FDCWD, path)
	return info, PathError("stat", path, err)
}

// Refresh reads the inode's state again. It asks the inode's filesystem.
func (f *File) Refresh() error { return f.refresh(0) }

func (f *File) refresh(flags int) (err error) {
	if err = f.load(f.FD, "", flags|unix.AT_EMPTY_PATH); err == nil && f.Mount == 0 {
		f.Mount, err = mountFromProc(f.FD)
	}
	return err
}

func statx(dirfd int, name string, flags int, st *unix.Statx_t) error {
	const fields = unix.STATX_BASIC_STATS | unix.STATX_BTIME | unix.STATX_MNT_ID
	flags |= unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT
	err := retry(func() error { return unix.Statx(dirfd, name, flags, fields, st) })
	// Another user's FUSE mount refuses every field, even to root. Asked for none,
	// it still shows which device and mount it is.
	if errors.Is(err, unix.EACCES) && flags&unix.AT_STATX_DONT_SYNC != 0 {
		return unix.Statx(dirfd, name, flags, 0, st)
	}
	return err
}

func (i *Info) load(dirfd int, name string, flags int) error {
	var st unix.Statx_t
	if err := statx(dirfd, name, flags, &st); err != nil {
		return err
	}
	*i = Info{
		ID:    ID{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino},
		Owner: Owner{st.Uid, st.Gid},
		Mode:  uint32(st.Mode), Links: st.Nlink, Size: st.Size, Blocks: st.Blocks,
		Changed: timeOf(st.Ctime), Modified: timeOf(st.Mtime),
		Immutable:     st.Attributes&(unix.STATX_ATTR_IMMUTABLE|unix.STATX_ATTR_APPEND) != 0,
		notMountPoint: st.Attributes_mask&^st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}
	if st.Mask&unix.STATX_BTIME != 0 {
		i.Born = timeOf(st.Btime)
	}
	if st.Mask&unix.STATX_MNT_ID != 0 {
		i.Mount = st.Mnt_id
	}
	return nil
}

func timeOf(ts unix.StatxTimestamp) Time { return Time(ts.Sec*1e9 + int64(ts.Nsec)) }
