// Package gitindex keeps git from noticing that a work tree has changed its owner.
//
// Git's index records the owner and ctime of each file. Once they differ,
// `git diff-index` calls the file changed and `git checkout --force` writes it
// again, so that everything made from it is rebuilt. This package brings those
// fields up to date, but only for files that matched the index just before the
// change of owner. It never runs git, which would run the repository's filters.
//
// A change can be missed only if it keeps the file's inode, size and mtime, and
// is made between [Before] and [Index.After]. Most builds of git compare whole
// seconds, so for them the second of the chown counts too, as that of a checkout does.
//
// The format is described in https://git-scm.com/docs/gitformat-index. Versions
// 2 to 4 are read, with SHA-1, SHA-256 or no checksum. A split index is left alone.
package gitindex

import (
	"bytes"
	"errors"
	"io"
	"io/fs"

	"stepshim/shim/mechanisms/inode"
)

// Index remembers which entries of a repository's index are to be changed.
type Index struct {
	repository
	to     uint32
	format objectFormat
	digest []byte
	noted  bitset
}

// Before notes the files of the work tree top that git takes for unchanged, and
// that are about to be given to the user to. It returns nil if there are none,
// or if anything about the repository is unusual.
//
// The work tree and its git directory must lie in bound, on the same mount, and
// top.Path must start with bound.Path. The result holds no descriptor of its
// own, but bound must stay open until [Index.After] has returned.
func Before(bound, top inode.Dir, to uint32) *Index {
	files := newWorkTree(top)
	defer files.close()
	i := read(bound, top, func(e *entry) bool {
		if e.field(uid) == to {
			return false
		}
		info, found := files.stat(e)
		return found && e.hasContentOf(&info) && e.hasOwnerAndCtimeOf(&info)
	})
	if i != nil {
		i.to = to
	}
	return i
}

// read notes the entries that isWanted accepts. It returns nil if there are none.
func read(bound, top inode.Dir, isWanted func(*entry) bool) *Index {
	repo, found := locate(bound, top)
	if !found {
		return nil
	}
	index, err := repo.openIndex()
	if err != nil {
		return nil
	}
	defer index.close()
	// An index does not say which hash it uses, but it parses with only one of them.
	for _, format := range objectFormats {
		i := &Index{repository: repo, format: format}
		if i.note(index, isWanted) != nil {
			continue
		}
		if len(i.noted) == 0 {
			return nil
		}
		if i.digest, err = format.verify(index.content()); err == nil {
			return i
		}
	}
	return nil
}

func (i *Index) note(index *indexFile, isWanted func(*entry) bool) error {
	return i.format.scan(index.content(), io.Discard, func(e *entry) error {
		if isWanted(e) {
			i.noted.add(e.number)
		}
		return nil
	})
}

// After records the new owner and ctime of each noted file that has since been
// given away and is otherwise the same. It does nothing if i is nil, if the
// repository has gone, or if git has changed or locked the index.
func (i *Index) After() error {
	if i == nil {
		return nil
	}
	err := i.update()
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errChanged) || errors.Is(err, errMalformed) {
		return nil
	}
	return err
}

var errChanged = errors.New("changed by another process")

func (i *Index) update() error {
	top, err := i.open(i.workTree)
	if err != nil {
		return err
	}
	defer top.Close()
	files := newWorkTree(top)
	defer files.close()
	index, err := i.openIndex()
	if err != nil {
		return err
	}
	defer index.close()
	if !i.anyWasGiven(index, files) {
		return nil
	}
	return i.replace(index, func(e *entry) {
		if info, given := i.wasGiven(e, files); given {
			e.setOwner(info.Owner)
			e.setCtime(info.Changed)
		}
	})
}

// wasGiven returns the state of an entry's file, if only the expected change has happened to it.
func (i *Index) wasGiven(e *entry, files *workTree) (inode.Info, bool) {
	if !i.noted.has(e.number) {
		return inode.Info{}, false
	}
	info, found := files.stat(e)
	return info, found && info.Owner.UID == i.to && e.hasContentOf(&info)
}

// anyWasGiven keeps a repository from being written to if all its files were left alone.
func (i *Index) anyWasGiven(index *indexFile, files *workTree) bool {
	found := errors.New("found one")
	return errors.Is(i.format.scan(index.content(), io.Discard, func(e *entry) error {
		if _, given := i.wasGiven(e, files); given {
			return found
		}
		return nil
	}), found)
}

// replace stores the index with each entry as edit leaves it.
func (i *Index) replace(index *indexFile, edit func(*entry)) error {
	return index.replace(func(out io.Writer) error { return i.rewrite(index, edit, out) })
}

// rewrite hashes the very bytes that it copies, so the notes cannot be applied to another index.
func (i *Index) rewrite(index *indexFile, edit func(*entry), out io.Writer) error {
	oldHash, newHash := i.format.newHash(), i.format.newHash()
	body, checksum, err := i.format.split(index.content())
	if err != nil {
		return err
	}
	err = i.format.scanBody(io.TeeReader(body, oldHash), io.MultiWriter(out, newHash), func(e *entry) error {
		edit(e)
		return nil
	})
	if err != nil {
		return err
	}
	if !bytes.Equal(oldHash.Sum(nil), i.digest) {
		return errChanged
	}
	if !isZero(checksum) {
		checksum = newHash.Sum(nil)
	}
	_, err = out.Write(checksum)
	return err
}

// A bitset is empty until something is added to it.
type bitset []byte

func (b *bitset) add(n int) {
	for len(*b) <= n/8 {
		*b = append(*b, 0)
	}
	(*b)[n/8] |= 1 << (n % 8)
}

func (b bitset) has(n int) bool { return n/8 < len(b) && b[n/8]&(1<<(n%8)) != 0 }
