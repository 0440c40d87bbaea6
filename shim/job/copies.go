package job

import (
	"bytes"
	"fmt"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/remove"
)

// CopiesDir lies in a base that outlasts its store, as a volume outlasts a runner in a
// container. It holds copies of the store's records and of its lists, each as
// STORE.NAME. Jobs can write there, so [Store.Inherit] trusts nothing in them.
const CopiesDir = ".stepshim-jobs"

// A copier keeps those copies. If it fails, the next store knows less, and the job goes on.
type copier interface {
	addToRecord(name string, news record)
	replace(name string, text []byte)
	remove(name string)
}

type copies struct {
	base string
	// prefix tells this store from every other.
	prefix string
}

// LeaveCopiesIn has the store leave in base what another would need to take over from it.
func (s *Store) LeaveCopiesIn(base string) {
	s.copies = copies{base, inode.Digest(fmt.Sprint(s.Ino, s.Born)) + "."}
}

// with calls use for the directory of the copies. It follows no link.
func (c copies) with(use func(inode.Dir)) {
	base, _, err := inode.PinPath(c.base)
	if err != nil {
		return
	}
	defer base.Close()
	dir, err := base.Ensure(CopiesDir, 0o700)
	if isTakenByAJob := err != nil || unix.Access(dir.ProcPath(), unix.W_OK) != nil; isTakenByAJob {
		dir.Close()
		remove.SetAside(base, CopiesDir)
		dir, err = base.Ensure(CopiesDir, 0o700)
	}
	if err == nil {
		use(dir)
		dir.Close()
	}
}

func (c copies) addToRecord(name string, news record) {
	line := formatLine(news.forAnotherStore())
	if bytes.Equal(line, formatLine(record{})) {
		return
	}
	flags := unix.O_WRONLY | unix.O_APPEND
	if isFirstLine := news.Began != 0; isFirstLine {
		flags |= unix.O_CREAT
	}
	c.with(func(dir inode.Dir) {
		if fd, err := dir.OpenFile(c.prefix+name, flags, 0o600); err == nil {
			file := inode.File{FD: fd}
			if file.Refresh() == nil && file.Type() == unix.S_IFREG && file.Links == 1 {
				_ = inode.WriteAll(fd, line)
			}
			file.Close()
		}
	})
}

func (c copies) replace(name string, text []byte) {
	c.with(func(dir inode.Dir) { _ = dir.Replace(c.prefix+name, text, 0o600) })
}

func (c copies) remove(name string) {
	c.with(func(dir inode.Dir) { _ = inode.Unlink(dir.FD, c.prefix+name, 0) })
}

// forAnotherStore leaves out all that names a process, a container to remove or an earlier job's files.
func (r *record) forAnotherStore() record {
	return record{
		Facts: Facts{ID: r.ID, Repository: r.Repository, RunID: r.RunID, Title: r.Title, User: r.User, Workspace: r.Workspace, Excludes: r.Excludes},
		Began: r.Began, Over: r.Over, Result: r.Result, Ending: r.Ending, Attached: r.Attached,
	}
}

// write replaces one of the store's lists, and its copy. The caller holds the store's lock.
func (s *Store) write(name string, text []byte) error {
	if s.copies != nil {
		s.copies.replace(name, text)
	}
	return s.Replace(name, text, 0o600)
}
