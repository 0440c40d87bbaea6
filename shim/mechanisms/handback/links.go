package handback

import (
	"sync"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/walk"
)

var errOutsideName = &report.Obstacle{
	Cause: "a hard link outside the job's trees would change too",
	Cure:  "add the directory that holds the other link with --output, or copy instead of linking",
}

// A linkCounter finds the files whose every name lies inside the trees. It
// remembers a file only until its last name is seen.
type linkCounter struct {
	mu         sync.Mutex
	incomplete map[inode.ID]*linkedFile
	// repeats holds the further names of incomplete files.
	repeats map[linkName]struct{}
}

type linkedFile struct {
	first   walk.Location
	changed inode.Time
	others  []linkName
}

// A linkName is one name of a file, however often the walk passes it: trees
// can overlap, and a directory can be moved ahead of the walk.
type linkName struct {
	dir  inode.ID
	name string
}

func nameAt(at walk.Location, dev uint64) linkName {
	return linkName{inode.ID{Dev: dev, Ino: at.ParentIno()}, at.Name()}
}

// allSeen counts one name of a file, and reports whether it was the last.
func (c *linkCounter) allSeen(at walk.Location, info *inode.Info) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.incomplete == nil {
		c.incomplete, c.repeats = map[inode.ID]*linkedFile{}, map[linkName]struct{}{}
	}
	file := c.incomplete[info.ID]
	if file == nil {
		c.incomplete[info.ID] = &linkedFile{first: at, changed: info.Changed}
		return false
	}
	name := nameAt(at, info.Dev)
	_, repeated := c.repeats[name]
	// link(2) and rename(2) move the ctime, and void the count so far.
	if repeated || name == nameAt(file.first, info.Dev) || info.Changed != file.changed {
		return false
	}
	if len(file.others)+2 < int(info.Links) {
		c.repeats[name] = struct{}{}
		file.others = append(file.others, name)
		return false
	}
	for _, other := range file.others {
		delete(c.repeats, other)
	}
	delete(c.incomplete, info.ID)
	return true
}
