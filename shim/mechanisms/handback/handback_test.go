package handback_test

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/handback"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/report"
	"stepshim/test/lab"
	"stepshim/test/shield"
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(8) // every worker, on any machine
	shield.Main(m)
}

var runner = inode.Owner{UID: lab.UID, GID: lab.UID}

var check = lab.Check

func tree(t *testing.T, path string) handback.Tree {
	dir, err := inode.OpenPath(path)
	check(t, err)
	t.Cleanup(dir.Close)
	return handback.Tree{Dir: dir, To: runner}
}

// hand runs a hand-back, which must report one problem for each of causes.
func hand(t *testing.T, trees []handback.Tree, causes ...string) handback.Result {
	t.Helper()
	var tally report.Tally
	result := handback.Run(trees, handback.Options{}, &tally)
	if !slices.EqualFunc(tally.Problems, causes, func(p report.Problem, cause string) bool { return strings.Contains(p.String(), cause) }) {
		t.Errorf("got %v\nwant %q", tally.Err(), causes)
	}
	return result
}

func handPath(t *testing.T, top string, causes ...string) handback.Result {
	t.Helper()
	return hand(t, []handback.Tree{tree(t, top)}, causes...)
}

// wantLeft checks which entries are not the runner's.
func wantLeft(t *testing.T, top string, names ...string) {
	t.Helper()
	got := lab.NotHandedBack(t, top, lab.UID)
	if !slices.EqualFunc(got, names, func(entry, name string) bool { return strings.HasPrefix(entry, name+" (") }) {
		t.Errorf("left %q, want %q", got, names)
	}
}

// unchanged returns a check that nothing at or below top has been touched since.
func unchanged(t *testing.T, top string) func() {
	before := lab.Snapshot(t, top)
	return func() {
		t.Helper()
		if changes := before.Diff(lab.Snapshot(t, top)); len(changes) > 0 {
			t.Errorf("%q", changes)
		}
	}
}

func files(t *testing.T, top string, names ...string) {
	for _, name := range names {
		lab.WriteFile(t, 0, top+"/"+name, name, 0o644)
	}
}

// instant returns a time after every earlier timestamp, and not after any later one.
func instant() inode.Time {
	for now := inode.Time(time.Now().UnixNano()); inode.Now() <= now; {
		runtime.Gosched()
	}
	return inode.Now()
}

func model(e lab.Entry) (after lab.Entry, changes bool) {
	after = e
	if after.UID = lab.UID; e.UID == 0 && e.GID == 0 {
		after.GID = lab.UID
	}
	if e.Mode&unix.S_IFMT == unix.S_IFDIR {
		after.Mode |= 0o700
	}
	return after, after != e
}

func TestRandomTreesMatchTheModel(t *testing.T) {
	outside := lab.Dir(t, 0)
	files(t, outside, "file")
	defer unchanged(t, outside)()
	for seed := range uint64(10) {
		top := lab.Dir(t, lab.UID)
		lab.RandomTree(t, top, seed, 500, outside, 0, 0, lab.UID, 4321)
		before := lab.Snapshot(t, top)
		instant() // so that a needless change shows in a ctime
		result, after := handPath(t, top), lab.Snapshot(t, top)
		for path, old := range before {
			want, changes := model(old)
			if changes {
				want.Ctime = after[path].Ctime
				result.Changed--
			}
			if after[path] != want {
				t.Errorf("seed %d, %q: got %v, want %v", seed, path, after[path], want)
			}
		}
		if result.Changed != 0 {
			t.Errorf("seed %d: the count of changes is off by %d", seed, result.Changed)
		}
	}
}

func TestMountsAndExcludedEntriesAreLeft(t *testing.T) {
	top, outside := lab.Dir(t, 0), lab.Dir(t, 0)
	files(t, outside, "file")
	files(t, top, "a", "skipped/inner", "skipped-file", "z")
	lab.Bind(t, outside, top+"/dir")
	lab.Bind(t, outside+"/file", top+"/file")
	defer unchanged(t, outside)()
	opts := handback.Options{Keep: keep.Whole(top+"/skipped", top+"/skipped-file"), Progress: new(atomic.Int64)}
	var tally report.Tally
	handback.Run([]handback.Tree{tree(t, top)}, opts, &tally)
	check(t, tally.Err())
	wantLeft(t, top, "skipped", "skipped/inner", "skipped-file")
	if seen := opts.Progress.Load(); seen != 6 {
		t.Errorf("progress is %d", seen)
	}
}

func TestDevicesAreLeftAndReported(t *testing.T) {
	top := lab.Dir(t, 0)
	check(t, errors.Join(unix.Mknod(top+"/block", unix.S_IFBLK, 0), unix.Mknod(top+"/null", unix.S_IFCHR, int(unix.Mkdev(1, 3)))))
	handPath(t, top, "2 entries")
	wantLeft(t, top, "block", "null")
}

// arm makes files with each kind of privilege, which uid owns.
func addPrivileged(t *testing.T, top string, uid int, prefix string) {
	for name, mode := range map[string]os.FileMode{
		"setuid": os.ModeSetuid | 0o755, "setgid": os.ModeSetgid | 0o755, "locking": os.ModeSetgid | 0o644, "capable": 0o755, "harmless": 0o755,
	} {
		path := top + "/" + prefix + name
		check(t, errors.Join(os.WriteFile(path, nil, 0), os.Chown(path, uid, uid), os.Chmod(path, mode)))
	}
	lab.Start(t, exec.Command("/sbin/setcap", "cap_net_raw+ep", top+"/"+prefix+"capable")).Must()
}

func privileged(t *testing.T, top string) (names []string) {
	snapshot := lab.Snapshot(t, top)
	for _, name := range lab.List(t, top) {
		if _, err := unix.Getxattr(top+"/"+name, "security.capability", nil); err == nil || snapshot[name].Mode&0o6000 != 0 {
			names = append(names, name)
		}
	}
	return names
}

func TestRunnerGetsNoPrivilegedFile(t *testing.T) {
	top := lab.Dir(t, 0)
	addPrivileged(t, top, 0, "")
	if result := handPath(t, top); result.Stripped.Count != 4 || privileged(t, top) != nil {
		t.Errorf("stripped %v, left %q", result.Stripped, privileged(t, top))
	}
	wantLeft(t, top)
}

func TestRunnersOwnFilesAreStrippedOnlyIfChangedSince(t *testing.T) {
	top := lab.Dir(t, lab.UID)
	addPrivileged(t, top, lab.UID, "old-")
	old, mapped := privileged(t, top), tree(t, top)
	mapped.StripAfter = instant()
	addPrivileged(t, top, lab.UID, "new-")
	stillSame := unchanged(t, top)
	handPath(t, top)
	stillSame()
	if result := hand(t, []handback.Tree{mapped}); result.Stripped.Count != 4 || !slices.Equal(privileged(t, top), old) {
		t.Errorf("stripped %v, left %q", result.Stripped, privileged(t, top))
	}
}

func TestTimesLimitTheChanges(t *testing.T) {
	for name, c := range map[string]struct {
		limit func(*handback.Tree, inode.Time)
		left  []string
	}{
		"born after":  {func(t *handback.Tree, at inode.Time) { t.BornAfter = at }, []string{"dir", "dir/edited", "dir/old"}},
		"born before": {func(t *handback.Tree, at inode.Time) { t.BornBefore = at - 1 }, []string{"dir/new"}},
	} {
		t.Run(name, func(t *testing.T) {
			top := lab.Dir(t, lab.UID)
			files(t, top, "dir/old", "dir/edited")
			limited := tree(t, top)
			c.limit(&limited, instant())
			files(t, top, "dir/new", "dir/edited")
			hand(t, []handback.Tree{limited})
			wantLeft(t, top, c.left...)
		})
	}
}

func TestGuessWithoutBirthTimesChangesNothing(t *testing.T) {
	top := lab.Dir(t, 0)
	check(t, unix.Mount("ramfs", top, "ramfs", 0, ""))
	t.Cleanup(func() { _ = unix.Unmount(top, unix.MNT_DETACH) })
	guessed := tree(t, top)
	guessed.BornAfter = instant()
	files(t, top, "new")
	defer unchanged(t, top)()
	hand(t, []handback.Tree{guessed}, "--output")
}

func TestOrdinaryUserMendsItsOwnAndReportsTheRest(t *testing.T) {
	top := lab.Dir(t, lab.UID)
	lab.WriteFile(t, lab.UID, top+"/closed/read-only/file", "", 0o444)
	files(t, top, "closed/roots")
	check(t, errors.Join(os.Chmod(top+"/closed/read-only", 0o555), os.Chmod(top+"/closed", 0)))
	trees := []handback.Tree{tree(t, top)}
	check(t, os.Chmod(top, 0))
	check(t, lab.As(lab.UID, func() error { hand(t, trees, "CAP_CHOWN"); return nil }))
	wantLeft(t, top, "closed/roots")
}

func TestReadOnlyMountIsReportedWithItsCure(t *testing.T) {
	source, view := lab.Dir(t, lab.UID), lab.Dir(t, 0)+"/view"
	files(t, source, "file")
	lab.Bind(t, source, view)
	check(t, unix.Mount("", view, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
	handPath(t, view, "mount it read-write")
}
