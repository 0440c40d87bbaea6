// Package upgrade_test gives this checkout's programs what a released version has left: an
// installation, a cache, a running job or a dead one.
package upgrade_test

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A release is named by its commit, which test/setup.sh builds.
type release string

const (
	first  release = "3040a54"
	second release = "f0ee86d"
)

// ctl returns the path of the release's stepshimctl, which lies beside its stepshim.
func (r release) ctl(t *testing.T) string { return lab.Cached(t, "released/"+string(r)+"/stepshimctl") }

// fromEachRelease runs test in parallel with others, once for each release.
func fromEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for _, from := range []release{first, second} {
		t.Run(string(from), func(t *testing.T) {
			t.Parallel()
			test(t, from)
		})
	}
}

// litter leaves what defeats the runner's wipe, wherever a job writes.
const litter = `for top in "$HOME" "$RUNNER_TEMP" "$GITHUB_WORKSPACE" "$RUNNER_TOOL_CACHE"; do
	mkdir -p "$top/litter/ro"; touch "$top/litter/ro/file"; chmod 555 "$top/litter/ro"; mkdir -pm 0 "$top/litter/shut"
done
`

// containerJob has no wipe, which could cover for stepshim.
func containerJob(r *lab.Runner) lab.JobOptions {
	return lab.JobOptions{Image: r.Engine.Image(lab.Busybox), NoWipe: true}
}

// fillCache writes to the cache as Go does, and returns the file's path in the container.
func fillCache(j *lab.Job) string {
	return j.Must(`mkdir -p "$GOCACHE"; echo built >"$GOCACHE/object"; echo "$GOCACHE/object"`)
}

// findsCache checks that the file from fillCache is at its old path, and where Go would look.
func findsCache(t *testing.T, j *lab.Job, path string) {
	t.Helper()
	lab.Equal(t, "the cache's content", j.Must(`echo $(cat `+path+` "${GOCACHE:-$HOME/.cache/go-build}/object")`), "built built")
}

// listsCache checks that the cache has one entry, the repository's.
func listsCache(t *testing.T, r *lab.Runner, cache string) {
	t.Helper()
	list := lab.Start(t, r.Command(lab.Ctl(t), "cache", "list", cache)).Must()
	if strings.Count(list, "acme_app") != 1 {
		t.Errorf("want one entry of acme/app in:\n%s", list)
	}
}

// carriesOn upgrades between two steps of a job, which must not lose its HOME or fail.
func carriesOn(t *testing.T, r *lab.Runner, j *lab.Job, upgrade func()) {
	t.Helper()
	j.Must(litter + "echo before >~/notes")
	upgrade()
	lab.Equal(t, "a later step", j.Must("echo step >>~/notes; echo ~ $(ls ~)"), "/github/home litter notes")
	j.Start(lab.Step{Image: r.Engine.Image(lab.Busybox), Entrypoint: "sh", Args: []string{"-ec", "echo action >>~/notes"}}).Must()
	lab.Equal(t, "the file in HOME", j.Must("echo $(cat ~/notes); mkdir -m 0 later ~/later"), "before step action")
}

// wantEnded checks that HOME is gone, and that all but the entries kept is handed back.
func wantEnded(t *testing.T, r *lab.Runner, kept ...string) {
	t.Helper()
	for _, path := range lab.List(t, r.Temp) {
		if strings.HasPrefix(path, "_github_home/") {
			t.Errorf("HOME still has %s", path)
		}
	}
	lab.Equal(t, "not handed back", foreign(t, r.Work), strings.Join(kept, " "))
}

// foreign lists the paths below top that have not been handed back.
func foreign(t *testing.T, top string) string {
	var paths []string
	for _, entry := range lab.NotHandedBack(t, top, lab.UID) {
		paths = append(paths, strings.Fields(entry)[0])
	}
	return strings.Join(paths, " ")
}

// wantCurrent checks that an installed program is this checkout's.
func wantCurrent(t *testing.T, installed, current string) {
	t.Helper()
	if read(t, installed) != read(t, current) {
		t.Errorf("%s is not a copy of %s", installed, current)
	}
}

func wantGone(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s is still there, with %q", path, lab.List(t, path))
	}
}

var must = lab.Check

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}
