package gitindex

import (
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/walk"
)

// Renumber is for the repositories beneath path, when an ID-mapped mount begins or ceases to
// show their files under other IDs. Each index gets the IDs of to in the place of those of
// from. That hides no change, since a real change of owner also moves the file's ctime.
//
// Where it fails, git compares the content, as it would without this.
func Renumber(path string, from, to inode.Owner) {
	tree, _, err := inode.PinPath(path)
	if err != nil {
		return
	}
	defer tree.Close()
	walk.Walk(tree, walk.Visitor{
		Dir:    func(walk.Location, *inode.File) error { return nil },
		File:   func(*walk.Entry) error { return nil },
		Marker: ".git", Marked: func(top inode.Dir) { renumber(tree, top, from, to) },
		Fail: func(walk.Location, error) {},
	})
}

func renumber(bound, top inode.Dir, from, to inode.Owner) {
	translated := func(e *entry) inode.Owner {
		owner := e.owner()
		if owner.UID == from.UID {
			owner.UID = to.UID
		}
		if owner.GID == from.GID {
			owner.GID = to.GID
		}
		return owner
	}
	i := read(bound, top, func(e *entry) bool { return e.isFile() && translated(e) != e.owner() })
	if i == nil {
		return
	}
	index, err := i.openIndex()
	if err != nil {
		return
	}
	defer index.close()
	_ = i.replace(index, func(e *entry) {
		if i.noted.has(e.number) {
			e.setOwner(translated(e))
		}
	})
}
