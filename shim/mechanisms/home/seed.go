package home

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
)

// Seeding happens before the command starts, so it has a budget. Settings and
// credentials are small and near the top; toolchains are deep.
const (
	maxEntries  = 256
	maxDepth    = 3
	maxFileSize = 64 << 10
)

// Seed says how to fill a HOME from the home that the image has.
type Seed struct {
	User inode.Owner
	// Runner, if set, keeps access to each directory made, as with [Claim].
	Runner *inode.Owner
	// WorkingDir stays one directory under both names.
	WorkingDir string
	// Skip lists paths, relative to the home, to leave out.
	Skip []string
}

// Caches are what workflows save and restore by path. An archive of a link
// would be empty.
var Caches = []string{".cache/bazel", ".cache/go-build", ".cache/pip", ".cache/yarn", ".npm", "go/pkg"}

type seeder struct {
	Seed
	from, to inode.Dir
	queue    []string // directories that are made and not yet filled
	// budget is how many entries the directories yet to be copied may hold.
	budget, copied int
}

// Fill makes everything in the directory at path usable from home, and
// replaces nothing that home has. Small files and the upper directories are
// copied, so that writes to them stay in the job. The rest is linked: programs,
// large files, deep or wide directories, checkouts, mounts, and all that is over the budget.
func (s Seed) Fill(home inode.Dir, path string) error {
	from, err := openOriginal(path)
	if err != nil {
		return nil // no home, or not this user's to read
	}
	defer from.Close()
	if from.ID == home.ID || !s.canRead(&from.Info) || inode.Within(home.Path, path) {
		return nil
	}
	sd := seeder{Seed: s, from: from, to: home, queue: []string{"."}, budget: maxEntries}
	for i := 0; i < len(sd.queue) && err == nil; i++ {
		err = sd.fillDir(sd.queue[i])
	}
	return err
}

// canRead keeps root from copying for the user what the user could not read.
func (s Seed) canRead(info *inode.Info) bool {
	need := uint32(0o004)
	if info.IsDir() {
		need = 0o005
	}
	return s.User.UID == 0 || info.Owner.UID == s.User.UID || info.Perm()&need == need
}

func (s *seeder) fillDir(rel string) error {
	from, err := s.from.Open(rel)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := s.to.Open(rel)
	if err != nil {
		return err
	}
	defer to.Close()
	names, err := from.Names()
	slices.Sort(names) // settings start with a dot, and so come before most
	for _, name := range names {
		if err := s.seedEntry(from, to, filepath.Join(rel, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return err
}

func (s *seeder) seedEntry(from, to inode.Dir, rel string) error {
	name := filepath.Base(rel)
	f, err := inode.Pin(from.FD, name)
	if err != nil {
		return nil // gone, or not this user's to see
	}
	defer f.Close()
	switch {
	case f.Mount != s.from.Mount || !s.canRead(&f.Info):
	case slices.Contains(s.Skip, rel):
		return nil
	case s.copied >= maxEntries:
	case f.IsDir() && s.affordDir(from, rel, &f.Info):
		s.copied++
		return s.copyDir(to, rel, f.Perm())
	case f.Type() == unix.S_IFREG && f.Size <= maxFileSize && f.Perm()&0o7111 == 0:
		if content, err := from.ReadFile(name); err == nil {
			s.copied++
			return to.Create(name, content, f.Perm()|0o200, s.User)
		}
	}
	if err := unix.Symlinkat(from.Join(name), to.FD, name); err != nil {
		return inode.PathError("link", to.Join(name), err)
	}
	_ = unix.Fchownat(to.FD, name, int(s.User.UID), int(s.User.GID), unix.AT_SYMLINK_NOFOLLOW) // a link works whoever owns it
	return nil
}

// affordDir reports whether the directory's entries fit the budget, and books them.
func (s *seeder) affordDir(parent inode.Dir, rel string, info *inode.Info) bool {
	if strings.Count(rel, "/") >= maxDepth || info.Size > maxFileSize || inode.Within(s.WorkingDir, s.from.Join(rel)) {
		return false
	}
	dir, err := parent.Open(filepath.Base(rel))
	if err != nil {
		return false
	}
	defer dir.Close()
	names, err := dir.Names()
	isCheckout := slices.Contains(names, ".git") // Git would take each link in it for a change.
	if err != nil || len(names) > s.budget || isCheckout {
		return false
	}
	s.budget -= len(names)
	return true
}

func (s *seeder) copyDir(to inode.Dir, rel string, mode uint32) error {
	name := filepath.Base(rel)
	if info, err := to.Stat(name); err == nil && !info.IsDir() {
		return nil
	}
	if s.Runner != nil { // a kill before the ACL is set must not lock the runner out
		mode = 0o755
	}
	dir, err := to.Ensure(name, mode&0o755|0o700)
	if err != nil {
		return err
	}
	defer dir.Close()
	if dir.Mount != to.Mount { // the user's, and not the job's to fill
		return nil
	}
	s.queue = append(s.queue, rel)
	if s.Runner != nil {
		return Claim(&dir, s.User, *s.Runner)
	}
	return inode.PathError("chown", dir.Path, dir.Set(dir.Perm(), s.User))
}
