package gitindex

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
)

// A repository is a work tree and its git directory, as paths relative to bound.
type repository struct {
	bound            inode.Dir
	workTree, gitDir string
}

func locate(bound, top inode.Dir) (repo repository, found bool) {
	gitDir, found := gitDirOf(top)
	if !found {
		return repo, false
	}
	repo.bound = bound
	if repo.workTree, found = relative(bound, top.Path); found {
		repo.gitDir, found = relative(bound, gitDir)
	}
	return repo, found
}

func relative(bound inode.Dir, path string) (string, bool) {
	rel, err := filepath.Rel(bound.Path, path)
	return rel, err == nil && filepath.IsLocal(rel)
}

// gitDirOf reads a .git file as https://git-scm.com/docs/gitrepository-layout describes it.
func gitDirOf(top inode.Dir) (path string, found bool) {
	if info, err := top.Stat(".git"); err != nil || info.IsDir() {
		return top.Join(".git"), err == nil
	}
	file, _, err := openRegular(top, ".git", unix.PathMax)
	if err != nil {
		return "", false
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, unix.PathMax))
	path, found = strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), "gitdir: ")
	if !filepath.IsAbs(path) {
		path = top.Join(path)
	}
	return path, found && err == nil
}

func (r *repository) open(rel string) (inode.Dir, error) { return openOnSameMount(r.bound, rel) }

func openOnSameMount(from inode.Dir, rel string) (inode.Dir, error) {
	dir, err := from.Open(rel)
	if err == nil && dir.Mount != from.Mount {
		dir.File, err = dir.CloseOnError(inode.PathError("open", dir.Path, inode.ErrMount))
	}
	return dir, err
}

// openRegular looks at name before it opens it, since a job can put a device there.
func openRegular(dir inode.Dir, name string, maxSize uint64) (*os.File, inode.Info, error) {
	pinned, err := inode.Pin(dir.FD, name)
	if err != nil {
		return nil, inode.Info{}, inode.PathError("open", dir.Join(name), err)
	}
	defer pinned.Close()
	if pinned.Type() != unix.S_IFREG || pinned.Perm() > 0o777 || pinned.Mount != dir.Mount || pinned.Size > maxSize {
		return nil, inode.Info{}, inode.PathError("open", dir.Join(name), errMalformed)
	}
	fd, err := unix.Open(pinned.ProcPath(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, inode.Info{}, inode.PathError("open", dir.Join(name), err)
	}
	return os.NewFile(uintptr(fd), dir.Join(name)), pinned.Info, nil
}

// A workTree finds the files of entries. Those are sorted, so it keeps the last directory open.
type workTree struct {
	top     inode.Dir
	isLocal bool
	// parentName ends in a slash, and is empty for top. If it could not be opened, parent.FD is negative.
	parentName string
	parent     inode.Dir
}

func newWorkTree(top inode.Dir) *workTree {
	return &workTree{top: top, isLocal: top.IsLocal(), parent: top}
}

func (w *workTree) stat(e *entry) (info inode.Info, found bool) {
	if !e.isFile() {
		return info, false
	}
	cut := bytes.LastIndexByte(e.name, '/') + 1
	if string(e.name[:cut]) != w.parentName {
		w.enter(string(e.name[:cut]))
	}
	name := string(e.name[cut:])
	if w.parent.FD < 0 || name == ".." {
		return info, false
	}
	stat := inode.Stat
	if w.isLocal {
		stat = inode.StatCached
	}
	info, err := stat(w.parent.FD, name)
	return info, err == nil
}

func (w *workTree) enter(name string) {
	next := w.top
	if name != "" {
		from, rel := w.top, name
		if below, isBelow := strings.CutPrefix(name, w.parentName); isBelow && w.parent.FD >= 0 {
			from, rel = w.parent, below
		}
		next, _ = openOnSameMount(from, strings.TrimSuffix(rel, "/")) // Its files then count as missing.
	}
	w.close()
	w.parent, w.parentName = next, name
}

func (w *workTree) close() {
	if w.parentName != "" && w.parent.FD >= 0 {
		w.parent.Close()
	}
}
