package bazel_test

import (
	"os/exec"
	"strings"
	"testing"

	"stepshim/test/bazellab"
	"stepshim/test/lab"
)

// cachingRunner returns a runner that was installed with --cache, and a job with real npm, pip and Go.
func cachingRunner(t *testing.T) (*lab.Runner, lab.JobOptions) {
	r := lab.NewRunner(t, lab.Default(t))
	succeeds(t, r.Run(lab.Ctl(t), "install", "github", "--cache", lab.Dir(t, lab.UID), r.Dir))
	goroot, python := lab.Start(t, exec.Command("go", "env", "GOROOT")).Must(), lab.Cached(t, "toolchains")
	return r, lab.JobOptions{
		Image: r.Engine.Image(lab.Debian), Volumes: []string{goroot + ":/goroot:ro", python + ":" + python + ":ro"},
		ContainerEnv: map[string]string{"PATH": "/goroot/bin:/usr/bin:" + python + "/bin", "npm_config_update_notifier": "false"},
	}
}

func TestSettingsOfTheProjectAndTheJobOutrankTheCache(t *testing.T) {
	t.Parallel()
	r, job := cachingRunner(t)
	j := r.StartJob(job)
	const ask = "cd web; npm config get cache; pip cache dir; go env GOCACHE"
	j.Must("mkdir web; echo {} >web/package.json")
	if got := j.Must(ask); strings.Count(got, "/github/home/") != 3 {
		t.Errorf("control: with no settings, the caches are\n%s", got)
	}
	j.Must(`echo cache=/tmp/npm >web/.npmrc; printf '[global]\ncache-dir = /tmp/pip\n' >/etc/pip.conf; go env -w GOCACHE=/tmp/go`)
	if got := j.Must(ask); got != "/tmp/npm\n/tmp/pip\n/tmp/go" {
		t.Errorf("the caches are\n%s", got)
	}
	must(t, j.End())
}

func TestModulesBakedIntoTheImageServeAnOfflineBuild(t *testing.T) {
	t.Parallel()
	r, job := cachingRunner(t)
	const module = "module example.com/lib\n"
	// Go takes the hash of an unpacked module on trust.
	const hash = "h1:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="
	job.Image = r.Engine.Derive(job.Image, "ENV GOPATH=/go GOPROXY=off GOSUMDB=off GOFLAGS=-mod=mod",
		lab.File{Path: "/go/pkg/mod/cache/download/example.com/lib/@v/v1.0.0.mod", Content: module},
		lab.File{Path: "/go/pkg/mod/cache/download/example.com/lib/@v/v1.0.0.ziphash", Content: hash},
		lab.File{Path: "/go/pkg/mod/example.com/lib@v1.0.0/lib.go", Content: "package lib\n"})
	earlier := r.StartJob(lab.JobOptions{Image: r.Engine.Image(lab.Busybox)})
	earlier.Must("mkdir -p ~/go/pkg/mod; touch ~/go/pkg/mod/cached")
	must(t, earlier.End())
	j := r.StartJob(job)
	j.Must(`printf 'module app\ngo 1.21\nrequire example.com/lib v1.0.0\n' >go.mod; printf 'package app\nimport _ "example.com/lib"\n' >app.go`)
	if control := j.Do(lab.Step{Run: "go build", Env: map[string]string{"GOMODCACHE": "/tmp/empty"}}); !strings.Contains(control.Stderr, "GOPROXY=off") {
		t.Errorf("control: it builds without the image's modules: %v", control)
	}
	j.Must("go build")
	must(t, j.End())
}

// cacheAction is a step of actions/cache for ~/.npm, which runs tar with the given mode.
func cacheAction(name, mode string) lab.Step {
	return lab.Step{
		Main: "dist/" + name + "/index.js", Env: map[string]string{"INPUT_KEY": "npm", "INPUT_PATH": "~/.npm"},
		Node: `require("child_process").execFileSync("tar", ["` + mode + `", "saved.tar", process.env.INPUT_PATH.replace("~", process.env.HOME)])`,
	}
}

func TestCacheStepSavesAndRestoresRealContent(t *testing.T) {
	for name, steps := range map[string]struct{ save, restore lab.Step }{
		"script": {lab.Step{Run: "tar -cf saved.tar -C ~ .npm"}, lab.Step{Run: "tar -xf saved.tar -C ~"}},
		"action": {cacheAction("save", "-cPf"), cacheAction("restore", "-xPf")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, job := cachingRunner(t)
			j := r.StartJob(job)
			j.Must(`mkdir package; echo '{"name": "lib", "version": "1.0.0"}' >package/package.json; tar -czf lib.tgz package; npm cache add ./lib.tgz`)
			must(t, j.End())
			j = r.StartJob(job)
			succeeds(t, j.Do(steps.save))
			must(t, j.End())

			job.ContainerEnv["STEPSHIM_CACHE_SCOPE"] = "cold" // so that only the archive can supply it
			j = r.StartJob(job)
			lacks(t, j.Run("npm cache ls"), "lib.tgz")
			succeeds(t, j.Do(steps.restore))
			succeeds(t, j.Run("npm cache ls"), "lib.tgz")
			must(t, j.End())
		})
	}
}

func TestArchiveOfAJobsOwnDiskCacheHasItsContent(t *testing.T) {
	t.Parallel()
	r, job := cachingRunner(t)
	j := r.StartJob(job)
	j.Must("mkdir ~/.cache/bazel-disk; echo result >~/.cache/bazel-disk/action")
	succeeds(t, j.Run("tar -cf - -C ~ .cache/bazel-disk | tar -xOf -"), "result")
	succeeds(t, j.Run("cat ~/.cache/bazel-disk/action"), "result")
	must(t, j.End())
}

func TestInstallBaseIsSharedAsBazelWouldUseIt(t *testing.T) {
	t.Parallel()
	workspace, cache := project(t, small), lab.Dir(t, lab.UID)
	job := func() lab.Result {
		return startJob(t, workspace, cache, "bazel --batch info output_base", "-e", "XDG_CACHE_HOME=/xdg").Wait()
	}
	succeeds(t, job(), "Extracting", "/xdg/bazel/")
	bases := bazellab.InstallBases(t, cache)
	if len(bases) != 1 {
		t.Fatalf("the cache has the install bases %q", bases)
	}
	lab.WriteFile(t, 0, bases[0]+"/embedded_tools/extra.pyc", "", 0o644)
	again := job()
	succeeds(t, again)
	lacks(t, again, "Extracting", "stepshim:")
}

func TestPruneRefusesASizeThatWouldEmptyTheCache(t *testing.T) {
	r, cache := lab.NewRunner(t, lab.Default(t)), lab.Dir(t, lab.UID)
	cacheJob(t, cache, "acme/app", "mkdir "+goCache+"; echo object >"+goCache+"/x").Must()
	before := lab.Snapshot(t, cache)
	for size, cause := range map[string]string{"20": "no unit", "99999999999TB": "too large"} {
		if result := r.Run(lab.Ctl(t), "cache", "prune", "--max-size", size, cache); result.Status != 2 || !strings.Contains(result.Stderr, cause) {
			t.Errorf("--max-size %s: %v", size, result)
		}
	}
	if changes := before.Diff(lab.Snapshot(t, cache)); len(changes) > 0 {
		t.Errorf("the cache changed: %q", changes)
	}
}
