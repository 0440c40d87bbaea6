package remove_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/remove"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/walk"
	"stepshim/test/lab"
	"stepshim/test/shield"
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(8) // every worker, on any machine
	shield.Main(m)
}

var check = lab.Check

// scratch returns a new directory of uid's with the named files.
func scratch(t *testing.T, uid int, names ...string) inode.Dir {
	dir, err := inode.OpenPath(lab.Dir(t, uid))
	check(t, err)
	t.Cleanup(dir.Close)
	for _, name := range names {
		lab.WriteFile(t, uid, dir.Join(name), name, 0o644)
	}
	return dir
}

func wantEntries(t *testing.T, dir inode.Dir, names ...string) {
	t.Helper()
	if got := lab.List(t, dir.Path); !slices.Equal(got, names) {
		t.Errorf("%d entries are there: %.300q, want %q", len(got), strings.Join(got, " "), names)
	}
}

func TestRandomTreesGoAndNothingElse(t *testing.T) {
	outside := scratch(t, 0, "file")
	for seed := range uint64(8) {
		parent := scratch(t, 0, "doomed/file", "kept")
		lab.RandomTree(t, parent.Join("doomed"), seed, 500, outside.Path, 0, lab.UID)
		check(t, os.Link(outside.Join("file"), parent.Join("doomed/link")))
		var tally report.Tally
		remove.Whole(parent, "doomed", &tally)
		check(t, tally.Err())
		wantEntries(t, parent, "kept")
	}
	wantEntries(t, outside, "file")
}

func TestFilesLinksAndMissingNames(t *testing.T) {
	parent := scratch(t, 0, "file", "target/kept")
	check(t, os.Symlink("target", parent.Join("link")))
	var tally report.Tally
	for _, name := range []string{"file", "link", "missing"} {
		remove.Whole(parent, name, &tally)
	}
	check(t, tally.Err())
	wantEntries(t, parent, "target", "target/kept")
}

func TestOwnerRemovesDirectoriesOfAnyMode(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // other workers would be root
	for seed := range uint64(4) {
		parent := scratch(t, lab.UID, "doomed/file")
		lab.RandomTree(t, parent.Join("doomed"), seed, 300, "..", lab.UID)
		check(t, os.Chmod(parent.Join("doomed"), []os.FileMode{0, 0o555}[seed%2]))
		if lab.Run(t, lab.Command(lab.UID, "rm", "-rf", parent.Join("doomed"))).Status == 0 {
			t.Fatal("the control needed no help")
		}
		check(t, lab.As(lab.UID, func() error {
			var tally report.Tally
			remove.Whole(parent, "doomed", &tally)
			return tally.Err()
		}))
		wantEntries(t, parent)
	}
}

func TestDeepAndWideTreesGoUnderALowLimit(t *testing.T) {
	parent := scratch(t, 0)
	lab.Generate(t, parent.Join("doomed"), lab.TreeOptions{Shape: lab.Flat, Entries: 20_000, RootShare: 1})
	dir, err := parent.Open("doomed")
	for i := 0; i < 3000 && err == nil; i++ {
		above := dir
		dir, err = above.Ensure("d", 0o500)
		above.Close()
	}
	check(t, err)
	dir.Close()
	var old syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &old))
	check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 40, Max: old.Max}))
	var tally report.Tally
	remove.Tree(parent, "doomed", &tally)
	check(t, errors.Join(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &old), tally.Err()))
	wantEntries(t, parent)
}

func TestWhatCannotGoIsTrashAndReported(t *testing.T) {
	parent, outside := scratch(t, 0, "doomed/file"), scratch(t, 0, "file")
	lab.Bind(t, outside.Path, parent.Join("doomed/dir"))
	lab.Bind(t, outside.Join("file"), parent.Join("doomed/mounted"))
	var tally report.Tally
	remove.Whole(parent, "doomed", &tally)
	if left := lab.List(t, parent.Path); len(left) != 1 || !remove.IsTrash(left[0]) {
		t.Errorf("left %q", left)
	}
	if err := tally.Err(); err == nil || !strings.Contains(err.Error(), "unmount") {
		t.Errorf("got %v", err)
	}
	wantEntries(t, outside, "file")
}

// A mount must stay where the user put it, or the next step could not find it.
func TestContentsLeavesMountsInPlace(t *testing.T) {
	home, outside := scratch(t, 0, "file", "dir/file", ".cache/other/file", ".ssh/config"), scratch(t, 0, "file")
	mounts := []string{".cache/deep/tool", "top"}
	for _, name := range mounts {
		lab.Bind(t, outside.Path, home.Join(name))
	}
	lab.Bind(t, outside.Join("file"), home.Join(".ssh/key"))
	var tally report.Tally
	remove.Contents(home, &tally)
	check(t, tally.Err())
	wantEntries(t, home, ".cache", ".cache/deep", ".ssh")
	for _, name := range []string{mounts[0] + "/file", mounts[1] + "/file", ".ssh/key"} {
		_, err := os.Stat(home.Join(name))
		check(t, err)
	}
}

func TestSwapsDuringTheWalkRemoveNothingOutside(t *testing.T) {
	parent, outside := scratch(t, 0), scratch(t, 0, "file")
	var pairs [][2]string
	for i := range 8 {
		pairs = append(pairs, [2]string{parent.Join(fmt.Sprint("doomed/dir", i)), parent.Join(fmt.Sprint("doomed/link", i))})
	}
	for range 100 {
		for _, pair := range pairs {
			check(t, errors.Join(os.MkdirAll(pair[0], 0o755), os.WriteFile(pair[0]+"/file", nil, 0), os.Symlink(outside.Path, pair[1])))
		}
		stop := lab.Swap(pairs)
		remove.Tree(parent, "doomed", new(report.Tally))
		stop()
		check(t, os.RemoveAll(parent.Join("doomed")))
	}
	wantEntries(t, outside, "file")
}

func TestSweepFollowsTheVerdicts(t *testing.T) {
	dir := scratch(t, 0, "keep/stale", "search/keep", "search/stale", "stale/stale/stale", "stale-busy/keep", "stale-busy/stale")
	lab.Bind(t, scratch(t, 0, "stale").Path, dir.Join("stale-mount"))
	var tally report.Tally
	swept := remove.Sweep(dir, func(p walk.Location, _ *inode.Info) remove.Verdict {
		name, _, _ := strings.Cut(p.Name(), "-")
		return map[string]remove.Verdict{"keep": remove.Keep, "search": remove.Search, "stale": remove.Stale}[name]
	}, &tally)
	check(t, tally.Err())
	wantEntries(t, dir, "keep", "keep/stale", "search", "search/keep", "stale-busy", "stale-busy/keep")
	if _, err := os.Stat(dir.Join("stale-mount/stale")); err != nil || swept.Count != 5 {
		t.Errorf("swept %v; in the mount: %v", swept, err)
	}
}
