package walk_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/walk"
	"stepshim/test/lab"
	"stepshim/test/shield"
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(8) // every worker, on any machine
	shield.Main(m)
}

var check = lab.Check

// run walks top. What v leaves out does nothing, but a failure fails the test.
func run(t *testing.T, top string, v walk.Visitor) {
	root, err := inode.OpenPath(top)
	check(t, err)
	defer root.Close()
	if v.Dir == nil {
		v.Dir = func(walk.Location, *inode.File) error { return nil }
	}
	if v.File == nil {
		v.File = func(*walk.Entry) error { return nil }
	}
	if v.Fail == nil {
		v.Fail = func(p walk.Location, err error) { t.Errorf("%.200s: %v", p.Path(), err) }
	}
	walk.Walk(root, v)
}

// list returns the paths that a walk visits, and checks that each directory is open around its entries.
func list(t *testing.T, top string) (paths []string) {
	var mu sync.Mutex
	open := map[string]bool{top: true}
	note := func(p walk.Location, visit, opens bool) error {
		mu.Lock()
		defer mu.Unlock()
		path := p.Path()
		if p.IsRoot() {
			return nil
		}
		if !open[filepath.Dir(path)] || !visit && !open[path] {
			t.Errorf("%q came out of order", path)
		}
		if open[path] = opens; visit {
			paths = append(paths, strings.TrimPrefix(path, top+"/"))
		}
		return nil
	}
	run(t, top, walk.Visitor{
		Dir:   func(p walk.Location, _ *inode.File) error { return note(p, true, true) },
		Leave: func(e *walk.Entry) error { return note(e.Location(), false, false) },
		File: func(e *walk.Entry) error {
			if _, err := e.Stat(); err != nil {
				return err
			}
			return note(e.Location(), true, false)
		},
	})
	for path, isOpen := range open {
		if isOpen && path != top {
			t.Errorf("%q was never left", path)
		}
	}
	slices.Sort(paths)
	return paths
}

// withDescriptors calls f with a limit on open files. The kernel enforces the soft limit, and a
// lowered hard one could not be raised again everywhere.
func withDescriptors(t *testing.T, limit uint64, f func()) {
	var old unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &old))
	before, _ := os.ReadDir("/proc/self/fd")
	check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: old.Max}))
	f()
	check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &old))
	if after, _ := os.ReadDir("/proc/self/fd"); len(after) != len(before) {
		t.Errorf("%d descriptors before the walk, %d after", len(before), len(after))
	}
}

var limits = []uint64{20, 28, 40, 64, 1024}

func TestEachEntryIsVisitedOnceInOrder(t *testing.T) {
	for seed := range uint64(8) {
		top := lab.Dir(t, 0)
		lab.RandomTree(t, top, seed, 600, "..", 0, lab.UID)
		model := slices.Sorted(slices.Values(lab.List(t, top)))
		for _, limit := range limits {
			withDescriptors(t, limit, func() {
				if got := list(t, top); !slices.Equal(got, model) {
					t.Errorf("seed %d, limit %d: visited %d of %d entries", seed, limit, len(got), len(model))
				}
			})
		}
	}
}

// nest makes a chain of directories, each with a second one beside it.
func nest(t *testing.T, top string, depth int) {
	dir, err := unix.Open(top, unix.O_DIRECTORY, 0)
	for i := 0; i < depth && err == nil; i++ {
		check(t, errors.Join(unix.Mkdirat(dir, "down", 0o755), unix.Mkdirat(dir, "side", 0o755)))
		parent := dir
		dir, err = unix.Openat(parent, "down", unix.O_DIRECTORY, 0)
		unix.Close(parent)
	}
	check(t, err)
	unix.Close(dir)
}

func TestDeepAndWideTreesNeedFewDescriptors(t *testing.T) {
	const depth, width, files = 3000, 3000, 20_000
	top := lab.Dir(t, 0)
	nest(t, top, depth)
	for i := range width { // long names, for several batches
		check(t, os.Mkdir(fmt.Sprintf("%s/%0200d", top, i), 0o755))
	}
	lab.Generate(t, top, lab.TreeOptions{Shape: lab.Flat, Entries: files, RootShare: 1})
	for _, limit := range limits {
		var left, pinned atomic.Int64
		withDescriptors(t, limit, func() {
			run(t, top, walk.Visitor{
				Leave: func(*walk.Entry) error { left.Add(1); return nil },
				File: func(e *walk.Entry) error {
					f, err := e.Pin()
					pinned.Add(1)
					f.Close()
					return err
				},
			})
		})
		if left.Load() != 2*depth+width || pinned.Load() != files {
			t.Errorf("limit %d: %d directories and %d files", limit, left.Load(), pinned.Load())
		}
	}
}

func TestMountsOfTheSameFilesystemAreLeftOut(t *testing.T) {
	top, outside := lab.Dir(t, 0), lab.Dir(t, 0)
	lab.WriteFile(t, 0, outside+"/file", "", 0o644)
	lab.Bind(t, outside, top+"/a/dir")
	lab.Bind(t, outside+"/file", top+"/a/file")
	lab.Bind(t, top+"/a", top+"/loop")
	for _, limit := range limits {
		withDescriptors(t, limit, func() {
			if got := list(t, top); !slices.Equal(got, []string{"a"}) {
				t.Errorf("limit %d: visited %q", limit, got)
			}
		})
	}
}

func TestSkippedDirectoryIsNeitherEnteredNorLeft(t *testing.T) {
	top := lab.Dir(t, 0)
	lab.WriteFile(t, 0, top+"/skipped/file", "", 0o644)
	reject := func(e *walk.Entry) error { return fmt.Errorf("visited %s", e.Location().Name()) }
	run(t, top, walk.Visitor{File: reject, Leave: reject, Dir: func(p walk.Location, _ *inode.File) error {
		if p.InRoot() {
			return walk.ErrSkip
		}
		return nil
	}})
}

// With no descriptor for the way back, ".." of a moved directory would lead out of the tree.
func TestDirectoryMovedOutDoesNotTakeTheWalkAlong(t *testing.T) {
	for _, limit := range limits {
		top, outside := lab.Dir(t, 0), lab.Dir(t, 0)
		moved := top + strings.Repeat("/a", 30) + "/b"
		lab.WriteFile(t, 0, moved+"/c/trigger", "", 0o644)
		var failures []error
		withDescriptors(t, limit, func() {
			run(t, top, walk.Visitor{
				File:  func(*walk.Entry) error { return os.Rename(moved, outside+"/b") },
				Leave: func(e *walk.Entry) error { _ = e.Rmdir(); return nil },
				Fail:  func(_ walk.Location, err error) { failures = append(failures, err) },
			})
		})
		if _, err := os.Stat(outside + "/b"); err != nil || !slices.Equal(failures, []error{walk.ErrMoved}) {
			t.Errorf("limit %d: outside: %v; failures: %v", limit, err, failures)
		}
	}
}

func TestDirectoryThatBecameALinkIsAFile(t *testing.T) {
	top, outside := lab.Dir(t, 0), lab.Dir(t, 0)
	lab.WriteFile(t, 0, outside+"/secret", "", 0o644)
	lab.WriteFile(t, 0, top+"/trigger", "", 0o644)
	check(t, errors.Join(os.Mkdir(top+"/swapped", 0o755), os.Mkdir(top+"/gone", 0o755)))
	var files []string
	// Files come before the subdirectories of their batch.
	run(t, top, walk.Visitor{File: func(e *walk.Entry) error {
		if files = append(files, e.Location().Name()); len(files) > 1 {
			return nil
		}
		return errors.Join(os.Remove(top+"/gone"), os.Remove(top+"/swapped"), os.Symlink(outside, top+"/swapped"))
	}})
	if !slices.Equal(files, []string{"trigger", "swapped"}) {
		t.Errorf("visited %q", files)
	}
}

func TestUnreadableDirectoryIsReportedOnce(t *testing.T) {
	top := lab.Dir(t, 0)
	check(t, os.Mkdir(top+"/closed", 0))
	var failures []string
	check(t, lab.As(lab.UID, func() error {
		run(t, top, walk.Visitor{Fail: func(p walk.Location, err error) { failures = append(failures, fmt.Sprint(p.Name(), ": ", err)) }})
		return nil
	}))
	if !slices.Equal(failures, []string{"closed: permission denied"}) {
		t.Errorf("got %q", failures)
	}
}

func TestDescriptorsInUseAreCounted(t *testing.T) {
	top := lab.Dir(t, 0)
	nest(t, top, 300)
	want := len(lab.List(t, top))
	for range 50 {
		held, err := os.Open(top)
		check(t, err)
		defer held.Close()
	}
	open, _ := os.ReadDir("/proc/self/fd")
	withDescriptors(t, uint64(len(open))+12, func() {
		if got := len(list(t, top)); got != want {
			t.Errorf("visited %d of %d entries", got, want)
		}
	})
}
