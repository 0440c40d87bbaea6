package bazel_test

import (
	"path/filepath"
	"strings"
	"testing"

	"stepshim/test/bazellab"
	"stepshim/test/lab"
)

var small = bazellab.Workspace{Actions: 3, Megabytes: 1, Seed: "small"}

// steps is a job. The second step fails unless the first one's server is still there, and the
// third if a dead server is not reaped, for which Bazel waits over a minute (bazelbuild/bazel#13654).
var steps = []string{
	`bazel build //... && bazel info server_pid >"$HOME/server" && ` + bazellab.ShowOutput,
	`bazel test //:check && test "$(bazel info server_pid)" = "$(cat "$HOME/server")" && kill -0 "$(cat "$HOME/server")"`,
	`timeout 50 bazel shutdown && ! kill -0 "$(cat "$HOME/server")" 2>/dev/null`,
}

func runSteps(t *testing.T, run func(script string) lab.Result) {
	t.Helper()
	succeeds(t, run(steps[0]), small.Want())
	second := run(steps[1])
	succeeds(t, second, "PASSED")
	lacks(t, second, "Starting local Bazel server", "stepshim:")
	succeeds(t, run(steps[2]))
}

func TestStepsThroughEntrypoint(t *testing.T) {
	// A UID with no name stops bare Bazel (bazelbuild/bazel#16500).
	workspace, cache := project(t, small), lab.Dir(t, lab.UID)
	result := startJob(t, workspace, cache, strings.Join(steps, " && "), "--user", "1001:1001").Wait()
	succeeds(t, result, small.Want(), "PASSED")
	if n := strings.Count(result.Stderr, "Starting local Bazel server"); n != 1 {
		t.Errorf("%d servers were started: %v", n, result)
	}
	lab.WantHandedBack(t, workspace)
}

func TestStepsThroughExec(t *testing.T) {
	e, workspace, cache := lab.Default(t), project(t, small), lab.Dir(t, lab.UID)
	id := e.Container(append(mounts(t, workspace, cache, "--entrypoint", "tail"), "-f", "/dev/null")...)
	runSteps(t, func(script string) lab.Result {
		return e.Docker("exec", id, "stepshim", "exec", "--job", "a", "--", "sh", "-ec", script)
	})
	e.Must("exec", id, "stepshim", "finish", "--job", "a", "--strict")
	lab.WantHandedBack(t, workspace)
	if entries, _ := filepath.Glob(cache + "/v1/*/bazel/disk/ac/*"); len(entries) == 0 {
		t.Error("the disk cache of a job that shares its container is not in the cache")
	}
}

// gitHubJob runs the steps as a job of r, and checks what it leaves.
func gitHubJob(t *testing.T, r *lab.Runner, image, volume string) {
	t.Helper()
	job := r.StartJob(lab.JobOptions{Image: image, Volumes: []string{volume}})
	small.Write(t, job.Workspace)
	runSteps(t, job.Run)
	must(t, job.End())
	lab.WantHandedBack(t, r.Work)
	if left := lab.List(t, r.Temp); len(left) > 0 {
		t.Errorf("the wipe left %q", left)
	}
}

func TestStepsThroughDockerWrapper(t *testing.T) {
	r, cache := lab.NewRunner(t, lab.Default(t)), lab.Dir(t, lab.UID)
	succeeds(t, r.Run(lab.Ctl(t), "install", "github", "--cache", cache, r.Dir))
	gitHubJob(t, r, images(t).Stepshim, images(t).Volume)
	if bases := bazellab.InstallBases(t, cache); len(bases) != 1 {
		t.Errorf("the cache holds the install bases %q, want one", bases)
	}
}

func TestStepsThroughRuntime(t *testing.T) {
	for name, runc := range map[string]string{"mapped": lab.Tool(t, "runc"), "fallback": ""} {
		t.Run(name, func(t *testing.T) {
			e, cache := lab.NewEngine(t, lab.EngineOptions{Runc: runc}), lab.Dir(t, 0)
			plain := bazellab.BuildPlain(t, e)
			r := lab.NewRunner(t, e)
			e.InstallRuntime(r.Work, "--map-root", "--cache", cache)
			gitHubJob(t, r, plain.Plain, plain.Volume)
			if bases := bazellab.InstallBases(t, cache); len(bases) != 1 {
				t.Errorf("the cache holds the install bases %q, want one", bases)
			}
		})
	}
}
