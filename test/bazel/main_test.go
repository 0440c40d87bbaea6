// Package bazel_test runs real Bazel in images/bazel, and tests the cache under it.
package bazel_test

import (
	"strings"
	"sync"
	"testing"

	"stepshim/test/bazellab"
	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

var (
	buildOnce sync.Once
	built     bazellab.Images
)

// images returns those of the default engine.
func images(t *testing.T) bazellab.Images {
	t.Helper()
	buildOnce.Do(func() { built = bazellab.Build(t, lab.Default(t)) })
	if built.Stepshim == "" {
		t.Fatal("an earlier test could not build the images")
	}
	return built
}

// project returns a new directory of the runner's that holds w.
func project(t *testing.T, w bazellab.Workspace) string {
	t.Helper()
	dir := lab.Dir(t, lab.UID)
	w.Write(t, dir)
	return dir
}

// mounts are the arguments of docker run for a job of one project, with its cache.
func mounts(t *testing.T, workspace, cache string, more ...string) []string {
	t.Helper()
	args := []string{"--network", "none", "-v", images(t).Volume, "-v", workspace + ":/src", "-w", "/src", "-v", cache + ":/cache", "-e", "STEPSHIM_CACHE_SCOPE=app"}
	return append(append(args, more...), images(t).Stepshim)
}

// startJob runs script through the image's ENTRYPOINT.
func startJob(t *testing.T, workspace, cache, script string, more ...string) *lab.Proc {
	t.Helper()
	args := append([]string{"run", "--rm"}, mounts(t, workspace, cache, more...)...)
	return lab.Default(t).Start(append(args, "sh", "-ec", script)...)
}

func succeeds(t *testing.T, r lab.Result, want ...string) {
	t.Helper()
	if r.Status != 0 {
		t.Fatalf("the job failed: %v", r)
	}
	for _, part := range want {
		if !strings.Contains(r.Stdout+r.Stderr, part) {
			t.Fatalf("want %q in %v", part, r)
		}
	}
}

func lacks(t *testing.T, r lab.Result, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(r.Stdout+r.Stderr, part) {
			t.Fatalf("want no %q in %v", part, r)
		}
	}
}

var must = lab.Check
