package caches_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestVariablesOfAHostJobWin(t *testing.T) {
	t.Parallel()
	r := runner(t, lab.Dir(t, lab.UID), "--fresh-home")
	goCommand := lab.Start(t, exec.Command("go", "env", "GOROOT")).Must() + "/bin/go"
	job := lab.JobOptions{Env: map[string]string{"GOPATH": "/tmp/own-go", "XDG_CACHE_HOME": r.Temp}}
	lab.Equal(t, "Go's caches", run(t, r, job, goCommand+" env GOMODCACHE GOCACHE"), "/tmp/own-go/pkg/mod\n"+r.Temp+"/go-build")
}

func TestHostJobIsSavedThoughTheNextBeginsAtOnce(t *testing.T) {
	t.Parallel()
	r := runner(t, lab.Dir(t, lab.UID), "--fresh-home")
	const add = "mkdir -p ~/.cache/pip; echo job >>~/.cache/pip/jobs; wc -l <~/.cache/pip/jobs"
	for i := range 3 {
		lab.Equal(t, "jobs so far", run(t, r, lab.JobOptions{NoWait: true}, add), fmt.Sprint(i+1))
	}
	lab.Equal(t, "jobs of another repository", run(t, r, lab.JobOptions{Repo: "other/app"}, add), "1")
}

// downloadingWorkspace writes a workspace whose repository @dep needs a file from url.
func downloadingWorkspace(url, content string) string {
	return fmt.Sprintf(`echo 'def _dep(ctx):
    ctx.download("%s", "file", "%x")
    ctx.file("BUILD", "filegroup(name = \"dep\")")
dep = repository_rule(_dep)' >dep.bzl
echo 'load(":dep.bzl", "dep"); dep(name = "dep")' >WORKSPACE
touch BUILD; echo 'common --noenable_bzlmod' >.bazelrc`, url, sha256.Sum256([]byte(content)))
}

func TestBazelOfAHostJobIsWarmUnlessTheProjectHasItsOwnCaches(t *testing.T) {
	t.Parallel()
	cache, prefix := lab.Dir(t, lab.UID), lab.Cached(t, "bazel")
	r := runner(t, cache, "--fresh-home")
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "library") }))
	job := lab.JobOptions{Env: map[string]string{"JAVA_HOME": prefix + "/lib/jvm", "LD_LIBRARY_PATH": prefix + "/lib"}}
	bazel, checkOut := prefix+"/bin/bazel-real ", downloadingWorkspace(mirror.URL+"/file", "library")
	query, ours := bazel+"query @dep//:dep", cache+"/v1/*/bazel/disk"
	run(t, r, job, checkOut, query, bazel+"version", bazel+"shutdown", "rm -r "+ours)
	mirror.Close()

	ownCaches := `printf 'common --%s_cache=%s\n' repository "$PWD/own-repositories" disk "$PWD/own-disk" >>.bazelrc; `
	control := bazel + "query --repository_disable_download @dep//:dep 2>&1 && exit 1; "
	said := run(t, r, job, checkOut, ownCaches+control+"test -d own-disk; test ! -e "+ours+"; "+bazel+"info repository_cache >>place",
		"cat place; "+checkOut+"; "+query+"; "+bazel+"shutdown")
	if !strings.Contains(said, "/own-repositories") {
		t.Errorf("the project's repository cache is not used: %s", said)
	}
}
