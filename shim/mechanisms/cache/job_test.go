package cache

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDir(t *testing.T) inode.Dir {
	t.Helper()
	dir, err := inode.OpenPath(inode.Resolved(t.TempDir()))
	must(t, err)
	t.Cleanup(dir.Close)
	return dir
}

func write(t *testing.T, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		must(t, os.MkdirAll(filepath.Dir(dir+"/"+name), 0o755))
		must(t, os.WriteFile(dir+"/"+name, []byte(name), 0o644))
	}
}

func wantFiles(t *testing.T, dir, want string) {
	t.Helper()
	var names []string
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	if got := strings.Join(names, " "); got != want {
		t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

// begin returns a job whose HOME had the files before its caches were restored.
func begin(t *testing.T, e Entry, files ...string) (j Job, home string) {
	t.Helper()
	dir := newDir(t)
	write(t, dir.Path, files...)
	j = Job{Env: process.Env{"HOME=" + dir.Path}, UserName: "ci", Owns: dir.Covers, Notes: newDir(t)}
	must(t, e.Restore(j))
	return j, dir.Path
}

func entryWith(t *testing.T, files ...string) Entry {
	e := Entry{newDir(t)}
	write(t, e.Path, files...)
	return e
}

func TestEntryOfAnEarlierReleaseIsWarm(t *testing.T) {
	_, home := begin(t, entryWith(t, "bazel/repositories/repos/v1/content_addressable/a", "bazelisk/b", "go-build/c", "pip/d", "npm/_cacache/e", "go-mod/f"))
	wantFiles(t, home, ".cache/bazel/_bazel_ci/cache/repos/v1/content_addressable/a .cache/bazelisk/b .cache/go-build/c .cache/pip/d .npm/_cacache/e go/pkg/mod/f")
}

func TestCacheOfTheImageIsNeitherFilledNorSaved(t *testing.T) {
	e := entryWith(t, "pip/cached")
	j, home := begin(t, e, ".cache/pip/baked")
	write(t, home, ".cache/pip/new")
	must(t, e.Save(j))
	wantFiles(t, home, ".cache/pip/baked .cache/pip/new")
	wantFiles(t, e.Path, "pip/cached")
}

func TestPlaceThatIsNotTheJobsIsLeftAlone(t *testing.T) {
	e, home, elsewhere := entryWith(t, "pip/cached", "go-mod/cached"), newDir(t), t.TempDir()
	must(t, os.Symlink(elsewhere, home.Join(".cache")))
	must(t, e.Restore(Job{Env: process.Env{"HOME=" + home.Path, "GOPATH=" + home.Join("yet-to-be-made")}, Owns: home.Covers, Notes: newDir(t)}))
	wantFiles(t, elsewhere, "")
	wantFiles(t, home.Path, ".cache")
}

func TestSaveDropsWhatTheToolDroppedUnlessAnotherJobHasSaved(t *testing.T) {
	e := entryWith(t, "pip/first", "pip/second", "pip/third")
	early, earlyHome := begin(t, e)
	late, lateHome := begin(t, e)
	for _, name := range []string{"first", "second"} {
		must(t, os.Remove(earlyHome+"/.cache/pip/"+name))
		write(t, earlyHome, ".cache/pip/early")
		must(t, e.Save(early))
	}
	must(t, e.Save(late)) // it has changed nothing
	wantFiles(t, e.Path, "pip/early pip/third")
	write(t, lateHome, ".cache/pip/late")
	must(t, e.Save(late))
	wantFiles(t, e.Path, "pip/early pip/first pip/late pip/second pip/third")
}

func TestKilledSaveIsNeverRestored(t *testing.T) {
	e := entryWith(t, "pip/half", "pip/"+incomplete)
	j, home := begin(t, e)
	wantFiles(t, home, "")
	write(t, home, ".cache/pip/whole")
	must(t, e.Save(j))
	_, home = begin(t, e)
	wantFiles(t, home, ".cache/pip/whole")
}

func TestCopyKeepsLinksModesAndTimes(t *testing.T) {
	e := entryWith(t, "cargo/git/link/was-a-directory", "cargo/git/dir", "cargo/git/script")
	j, home := begin(t, e)
	git := home + "/.cargo/git/"
	must(t, os.RemoveAll(git+"link"))
	must(t, os.Remove(git+"dir"))
	must(t, os.Symlink("/etc", git+"link"))
	must(t, os.Chmod(git+"script", 0o755))
	write(t, git, "dir/file")
	must(t, e.Save(j))

	_, next := begin(t, e)
	wantFiles(t, next+"/.cargo/git", "dir/file link script")
	for _, name := range []string{"link", "script"} {
		want, _ := inode.StatPath(git + name)
		if got, _ := inode.StatPath(next + "/.cargo/git/" + name); got.Mode != want.Mode || got.Size != want.Size || got.Modified != want.Modified {
			t.Errorf("%s is %+v, want %+v", name, got, want)
		}
	}
}

func TestMavenForgetsWhatItFailedToFind(t *testing.T) {
	e := entryWith(t)
	j, home := begin(t, e)
	write(t, home+"/.m2/repository", "found.jar", "missing.jar.lastUpdated", "resolver-status.properties")
	must(t, e.Save(j))
	wantFiles(t, e.Path, "maven/repository/found.jar")
}
