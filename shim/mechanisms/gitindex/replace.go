package gitindex

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
)

const (
	indexName = "index"
	lockName  = "index.lock"
	// Git ignores a draft that a kill has left, and the next update replaces it.
	draftName = "index.stepshim"
	// An index of this size has some ten million entries.
	maxIndexSize = 1 << 30
	aclAttr      = "system.posix_acl_access"
)

// An indexFile is an open index and the git directory that it lies in.
type indexFile struct {
	dir  inode.Dir
	file *os.File
	info inode.Info
}

func (r *repository) openIndex() (*indexFile, error) {
	dir, err := r.open(r.gitDir)
	if err != nil {
		return nil, err
	}
	file, info, err := openRegular(dir, indexName, maxIndexSize)
	if err != nil {
		dir.Close()
		return nil, err
	}
	return &indexFile{dir, file, info}, nil
}

func (x *indexFile) close() {
	x.file.Close()
	x.dir.Close()
}

func (x *indexFile) content() *io.SectionReader {
	return io.NewSectionReader(x.file, 0, int64(x.info.Size))
}

// replace puts what write produces in the place of the index, in one step.
//
// It yields to git's lock, but never takes it. A lock that a kill left behind
// would fail every later checkout, and even a brief one could fail a git that is running.
func (x *indexFile) replace(write func(io.Writer) error) error {
	// This lock dies with the process. It keeps two updates from sharing the draft.
	if errors.Is(x.dir.Lock(unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) || !x.isCurrent() {
		return errChanged
	}
	x.removeDraft()
	defer x.removeDraft()
	if err := x.writeDraft(write); err != nil {
		return err
	}
	if !x.isCurrent() {
		return errChanged
	}
	return inode.PathError("replace", x.dir.Join(indexName), x.swapInDraft())
}

func (x *indexFile) removeDraft() { _ = inode.Unlink(x.dir.FD, draftName, 0) }

func (x *indexFile) isCurrent() bool {
	_, err := x.dir.Stat(lockName)
	return errors.Is(err, fs.ErrNotExist) && x.isNamed(indexName)
}

func (x *indexFile) isNamed(name string) bool {
	info, err := x.dir.Stat(name)
	return err == nil && info.ID == x.info.ID
}

// swapInDraft exchanges the two names, so that it can put back an index that git
// wrote after the last look. One that git writes later simply replaces the draft.
func (x *indexFile) swapInDraft() error {
	exchange := func() error { return unix.Renameat2(x.dir.FD, draftName, x.dir.FD, indexName, unix.RENAME_EXCHANGE) }
	err := exchange()
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) { // NFS, for one, cannot exchange.
		return unix.Renameat(x.dir.FD, draftName, x.dir.FD, indexName)
	}
	if err == nil && !x.isNamed(draftName) {
		return exchange()
	}
	return err
}

func (x *indexFile) writeDraft(write func(io.Writer) error) error {
	fd, err := x.dir.OpenFile(draftName, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	draft := os.NewFile(uintptr(fd), x.dir.Join(draftName))
	defer draft.Close()
	if err := x.copyAccessTo(&inode.File{FD: fd}); err != nil {
		return inode.PathError("create", draft.Name(), err)
	}
	if err := write(draft); err != nil {
		return err
	}
	// So that a power cut leaves no empty index, ext4 starts this write at a rename, but not at an exchange.
	_ = unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE)
	if err := x.copyMtimeTo(inode.File{FD: fd}); err != nil {
		return inode.PathError("set the time of", draft.Name(), err)
	}
	return draft.Close()
}

func (x *indexFile) copyAccessTo(draft *inode.File) error {
	acl := make([]byte, 4096)
	if n, err := unix.Fgetxattr(int(x.file.Fd()), aclAttr, acl); err != nil {
		_ = unix.Fremovexattr(draft.FD, aclAttr) // It may have inherited one.
	} else if err := unix.Fsetxattr(draft.FD, aclAttr, acl[:n], 0); err != nil {
		return err
	}
	return draft.Set(x.info.Perm(), x.info.Owner)
}

// copyMtimeTo matters because git reads every file that is no older than the
// index, whatever its stat data: https://git-scm.com/docs/racy-git.
func (x *indexFile) copyMtimeTo(draft inode.File) error {
	return unix.UtimesNano(draft.ProcPath(), []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(int64(x.info.Modified))})
}
