package bazel_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// cacheJob runs a script as a job of repo, in a small image.
func cacheJob(t *testing.T, cache, repo, script string, more ...string) *lab.Proc {
	t.Helper()
	e := lab.Default(t)
	args := []string{"run", "--rm", "--network", "none", "-v", cache + ":/cache", "-v", lab.Dir(t, lab.UID) + ":/src", "-w", "/src",
		"-e", "GITHUB_WORKSPACE=/src", "-e", "GITHUB_REPOSITORY=" + repo}
	return e.Start(slices.Concat(args, more, []string{e.WithShim(e.Image(lab.Busybox)), "stepshim", "--cache", "/cache", "--", "sh", "-ec", script})...)
}

// goCache is where Go keeps what it has compiled.
const goCache = "~/.cache/go-build"

func TestEachRepositoryAndUserHasAnEntry(t *testing.T) {
	const add = "mkdir -p " + goCache + "; printf x >>" + goCache + "/jobs; cat " + goCache + "/jobs"
	cache := lab.Dir(t, lab.UID)
	for _, c := range []struct{ repo, flags, want string }{
		{"acme/app", "", "x"}, {"acme/app", "", "xx"}, {"rival/app", "", "x"}, {"rival/app", "-e STEPSHIM_CACHE_SCOPE=acme/app", "xxx"},
		{"acme/app", "--user 1001", "x"}, {"acme/app", "--user 1001", "xx"}, {"acme/app", "-e STEPSHIM_USER=1001", "xxx"},
	} {
		if got := cacheJob(t, cache, c.repo, add, strings.Fields(c.flags)...).Must(); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

// TestGoIsWarm asks a real tool, and not only its variables.
func TestGoIsWarm(t *testing.T) {
	goroot, cache := lab.Start(t, exec.Command("go", "env", "GOROOT")).Must(), lab.Dir(t, lab.UID)
	compile := func(repo string) string {
		return cacheJob(t, cache, repo, `/go/bin/go build -v unicode/utf8 2>&1`, "-v", goroot+":/go:ro").Must()
	}
	if cold, warm, rival := compile("acme/app"), compile("acme/app"), compile("rival/app"); cold == "" || warm != "" || rival == "" {
		t.Errorf("compiled: first %q, again %q, another repository %q", cold, warm, rival)
	}
}

func TestCheckoutsWithNoCIAreToldApartByRemote(t *testing.T) {
	e, cache := lab.Default(t), lab.Dir(t, lab.UID)
	entry := func(remote string) string {
		workspace := lab.Dir(t, lab.UID)
		lab.WriteFile(t, lab.UID, workspace+"/.git/config", "[remote \"origin\"]\n\turl = "+remote+"\n", 0o644)
		return e.Must("run", "--rm", "-v", cache+":/cache", "-v", workspace+":/src", "-w", "/src", "-e", "STEPSHIM_CACHE=/cache",
			e.WithShim(e.Image(lab.Busybox)), "stepshim", "--", "sh", "-c", "readlink ~/.cache/stepshim-bazel-disk")
	}
	first, again, other := entry("https://u:secret1@example.com/a"), entry("https://u:secret2@example.com/a"), entry("https://example.com/b")
	if first != again || first == other || strings.Contains(first, "secret") {
		t.Errorf("entries: %s, %s, %s", first, again, other)
	}
}

func TestUnusableCacheGivesAColdJob(t *testing.T) {
	for name, mount := range map[string]struct {
		flags   uintptr
		options string
	}{"full": {0, "size=1m"}, "out of inodes": {0, "size=1g,nr_inodes=3"}, "read-only": {unix.MS_RDONLY, "size=1g"}} {
		t.Run(name, func(t *testing.T) {
			cache := lab.Dir(t, lab.UID)
			must(t, unix.Mount("none", cache, "tmpfs", mount.flags, mount.options))
			result := cacheJob(t, cache, "acme/app", `stepshim exec -- true; test ! -e ~/.cache; mkdir -p ~/.cache/bazel/_bazel_root/install`, "-e", "STEPSHIM_CACHE=/cache").Wait()
			succeeds(t, result)
			if strings.Count(result.Stderr, "runs without its cache") != 1 {
				t.Errorf("want one warning: %v", result)
			}
		})
	}
}

type entry struct {
	Name    string
	Bytes   int64
	InUse   bool `json:"in_use"`
	Removed bool
}

func TestPrune(t *testing.T) {
	e, cache := lab.Default(t), lab.Dir(t, lab.UID)
	r := lab.NewRunner(t, e)
	ctl := func(args ...string) (entries []entry) {
		t.Helper()
		result := r.Run(lab.Ctl(t), append(append([]string{"cache"}, args...), "--json", cache)...)
		succeeds(t, result)
		must(t, json.Unmarshal([]byte(result.Stdout), &entries))
		return entries
	}
	kept := func() (repos []string) {
		paths, _ := filepath.Glob(cache + "/v1/*")
		for _, path := range paths {
			repo, _, _ := strings.Cut(filepath.Base(path), "-")
			repos = append(repos, repo)
		}
		return repos
	}
	const fill = `mkdir -p ~/go/pkg/mod/m; cd ~/go/pkg/mod; head -c 1048576 /dev/zero >m/f; chmod 0555 m`

	// The oldest entry is in use by a job that is between two steps.
	id := e.Container("-v", cache+":/cache", "-e", "STEPSHIM_CACHE=/cache", "-e", "STEPSHIM_CACHE_SCOPE=busy", e.WithShim(e.Image(lab.Busybox)), "sleep", "inf")
	e.Must("exec", id, "stepshim", "exec", "--", "sh", "-ec", fill)
	cacheJob(t, cache, "old", fill).Must()
	cacheJob(t, cache, "recent", fill).Must()
	if all := ctl("list"); len(all) != 3 || !all[0].InUse || all[1].InUse || all[1].Bytes < 1<<20 || all[1].Bytes > 1<<20+1<<17 {
		t.Fatalf("list: %+v", all)
	}
	ctl("prune", "--dry-run", "--max-size", "0")
	ctl("prune", "--max-size", "2.5MB")
	if got := kept(); !slices.Equal(got, []string{"busy", "recent"}) {
		t.Errorf("kept %q", got)
	}
	e.Must("exec", id, "stepshim", "finish")
	ctl("prune", "--max-size", "0")
	if left := lab.List(t, cache); !slices.Equal(left, []string{"v1"}) {
		t.Errorf("left %q", left)
	}
}

func TestPruneRefusesOtherDirectories(t *testing.T) {
	dir := lab.Dir(t, lab.UID)
	lab.WriteFile(t, lab.UID, dir+"/v1/api-documents-2/index.html", "precious", 0o644)
	result := lab.NewRunner(t, lab.Default(t)).Run(lab.Ctl(t), "cache", "prune", "--max-size", "0", dir)
	if _, err := os.Stat(dir + "/v1/api-documents-2/index.html"); err != nil || result.Status != 2 || !strings.Contains(result.Stderr, "not a stepshim cache") {
		t.Errorf("%v; %v", err, result)
	}
}

// TestFormat1 pins the names that released caches have.
func TestFormat1(t *testing.T) {
	cache := lab.Dir(t, lab.UID)
	lab.WriteFile(t, 0, cache+"/v1/acme_app-17fe3ve3uo9ez-0/go-build/x", "kept", 0o644)
	if got := cacheJob(t, cache, "acme/app", "cat "+goCache+"/x").Must(); got != "kept" {
		t.Errorf("got %q", got)
	}
}
