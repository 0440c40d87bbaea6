package inode

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
	"stepshim/test/shield"
)

func TestMain(m *testing.M) { shield.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func scratch(t *testing.T) Dir {
	dir := must(OpenPath(lab.Dir(t, 0)))
	t.Cleanup(dir.Close)
	return dir
}

func TestNothingLeadsOutOfADirectory(t *testing.T) {
	dir, outside := scratch(t), scratch(t)
	lab.WriteFile(t, 0, outside.Join("sub/file"), "secret", 0o644)
	check(t, errors.Join(os.MkdirAll(dir.Join("a/b"), 0o755), os.Symlink(outside.Path, dir.Join("a/link")),
		os.Symlink(outside.Path, dir.Join("link")), os.Symlink(outside.Join("sub/file"), dir.Join("file"))))
	must(dir.Open("a/b")).Close()
	for _, rel := range []string{"link", "link/", "link/.", "a/link/sub", "..", "a/../..", outside.Path, ""} {
		if _, err := dir.Open(rel); err == nil {
			t.Errorf("opened %q", rel)
		}
	}
	_, ensured := dir.Ensure("link", 0o700)
	_, read := dir.ReadFile("file")
	if created := dir.Create("file", nil, 0o600, Owner{}); ensured == nil || read == nil || !errors.Is(created, fs.ErrExist) {
		t.Errorf("through a link: Ensure: %v; ReadFile: %v; Create: %v", ensured, read, created)
	}
}

func TestModesAreExactUnderAnyUmask(t *testing.T) {
	dir, owner := scratch(t), Owner{lab.UID, 7}
	defer unix.Umask(unix.Umask(0o777))
	must(dir.Ensure("dir", 0o711)).Close()
	must(dir.Ensure("dir", 0o700)).Close() // it exists, and so stays
	check(t, dir.Create("file", []byte("text"), 0o640, owner))
	sub, file := must(dir.Stat("dir")), must(dir.Stat("file"))
	if sub.Perm() != 0o711 || file.Perm() != 0o640 || file.Owner != owner || string(must(dir.ReadFile("file"))) != "text" {
		t.Errorf("got %+v and %+v", sub, file)
	}
}

func TestFailedCreateLeavesNoFile(t *testing.T) {
	dir := scratch(t)
	check(t, dir.Chmod(0o777))
	err := lab.As(lab.UID, func() error { return dir.Create("file", nil, 0o600, Owner{}) })
	if names := must(dir.Names()); !errors.Is(err, unix.EPERM) || len(names) > 0 {
		t.Errorf("got %v, and %q", err, names)
	}
}

func TestPinnedInodeIsTheOneChanged(t *testing.T) {
	dir := scratch(t)
	check(t, errors.Join(unix.Mkfifo(dir.Join("name"), 0o600), dir.Create("other", nil, 0o600, Owner{})))
	f := must(Pin(dir.FD, "name"))
	defer f.Close()
	check(t, errors.Join(os.Rename(dir.Join("name"), dir.Join("moved")), os.Symlink("other", dir.Join("name"))))
	check(t, f.Set(0o644, Owner{1, 2}))
	moved, other := must(dir.Stat("moved")), must(dir.Stat("other"))
	if moved.Perm() != 0o644 || moved.Owner != (Owner{1, 2}) || other.Perm() != 0o600 || other.Owner != (Owner{}) {
		t.Errorf("got %+v and %+v", moved, other)
	}
}

func TestReadsAreBoundedAndNeverWait(t *testing.T) {
	dir := scratch(t)
	check(t, unix.Mkfifo(dir.Join("fifo"), 0o600))
	if data := must(dir.ReadFile("fifo")); len(data) > 0 {
		t.Errorf("read %q", data)
	}
	if _, err := ReadFile("/dev/zero"); !errors.Is(err, unix.EFBIG) {
		t.Errorf("got %v", err)
	}
}

func TestNamesListsEverythingEachTime(t *testing.T) {
	dir := scratch(t)
	for i := range 500 {
		check(t, dir.Create(fmt.Sprint("name-", i), nil, 0o600, Owner{}))
	}
	if first, second := must(dir.Names()), must(dir.Names()); len(first) != 500 || len(second) != 500 {
		t.Errorf("listed %d, then %d", len(first), len(second))
	}
}

// Kernels before 5.8 have only /proc to tell a bind mount by.
func TestProcGivesTheSameMountAsStatx(t *testing.T) {
	dir := scratch(t)
	lab.Bind(t, lab.Dir(t, 0), dir.Join("mount"))
	mounted := must(Pin(dir.FD, "mount"))
	defer mounted.Close()
	if mounted.Dev != dir.Dev || mounted.Mount == dir.Mount {
		t.Errorf("got %+v in %+v", mounted, dir)
	}
	for _, f := range []File{dir.File, mounted} {
		if got := must(mountFromProc(f.FD)); got != f.Mount {
			t.Errorf("got mount %d, want %d", got, f.Mount)
		}
	}
	if _, err := mountFromProc(1 << 20); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with no answer from /proc: %v", err)
	}
}

func TestNewFileIsNeverOlderThanNow(t *testing.T) {
	dir := scratch(t)
	for i := range 200 {
		now, name := Now(), fmt.Sprint(i)
		check(t, dir.Create(name, nil, 0o600, Owner{}))
		if info := must(dir.Stat(name)); info.Born < now || info.Changed < now {
			t.Fatalf("made at %d: %+v", now, info)
		}
	}
}

func TestWithinGoesByWholeNames(t *testing.T) {
	for paths, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a/b", "/a"}: true, {"/a", "/"}: true, {"/ab", "/a"}: false, {"/a", "/a/b"}: false,
	} {
		if Within(paths[0], paths[1]) != want {
			t.Errorf("Within(%q) is not %v", paths, want)
		}
	}
}

func TestEmptyPathIsNotTheRoot(t *testing.T) {
	if dir, _, err := PinPath(""); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got descriptor %d and %v", dir.FD, err)
	}
}
