package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

const shim = "stepshim"

// A treeCase is what was measured on trees of one shape and size.
type treeCase struct {
	shape    lab.Shape
	entries  int
	handBack map[int]map[string]result // by the percentage of new entries
	removal  map[string]result
}

var surveyed []*treeCase

// survey measures for all sections about trees at once. Large trees take longer to make than to
// time, and there may not be inodes enough to keep them.
func survey(t lab.T) []*treeCase {
	if surveyed != nil {
		return surveyed
	}
	forgetRootsHome(t)
	for _, entries := range sizes(t) {
		for shape := range strings.SplitSeq(*shapeList, ",") {
			c := &treeCase{shape: lab.Shape(shape), entries: entries}
			began := time.Now()
			lab.Scope(c.measure)
			fmt.Fprintf(os.Stderr, "timed %s of %s in %v\n", shape, count(entries), time.Since(began).Round(time.Second))
			surveyed = append(surveyed, c)
		}
	}
	return surveyed
}

func (c *treeCase) measure(t lab.T) {
	f := &forest{t: t, dir: lab.Dir(t, 0), options: lab.TreeOptions{Shape: c.shape, Entries: c.entries, RootShare: 1}}
	if selected("handback") || selected("scaling") {
		c.handBack = raceHandBack(t, f)
	}
	if selected("remove") || selected("scaling") {
		c.removal = raceRemoval(t, f)
	}
	for _, tree := range f.ready { // os.RemoveAll holds a descriptor for each level
		check(t, timed(t, "rm", "-rf", tree).err)
	}
}

// forgetRootsHome keeps the shim from seeding each HOME with this machine's. The shield throws the
// change away.
func forgetRootsHome(t lab.T) {
	passwd, err := os.ReadFile("/etc/passwd")
	check(t, err)
	check(t, os.WriteFile("/etc/passwd", bytes.Replace(passwd, []byte(":/root:"), []byte(":/nonexistent:"), 1), 0o644))
}

// A forest supplies equal trees, whose entries are root's and whose top is the runner's.
type forest struct {
	t       lab.T
	dir     string
	options lab.TreeOptions
	ready   []string
	made    int
}

// peek returns a tree that stays in the forest.
func (f *forest) peek() string {
	if len(f.ready) > 0 {
		return f.ready[0]
	}
	var makers sync.WaitGroup
	for range removers(f) { // at once, and one for each side of a removal
		tree := fmt.Sprint(f.dir, "/tree", f.made)
		f.made, f.ready = f.made+1, append(f.ready, tree)
		makers.Go(func() { lab.Generate(f.t, tree, f.options) })
	}
	makers.Wait()
	unix.Sync() // or the first contender would share the disk with this
	return f.ready[0]
}

func (f *forest) take() string {
	tree := f.peek()
	f.ready = f.ready[1:]
	return tree
}

// huge reports whether there is time for only one run of the contenders that a target names.
func (f *forest) huge() bool { return f.options.Entries > 500_000 }

// rounds returns how often to run each contender.
func (f *forest) rounds() int {
	switch {
	case f.huge():
		return rounds(1)
	case f.options.Entries > 20_000:
		return rounds(3)
	}
	return rounds(15)
}
