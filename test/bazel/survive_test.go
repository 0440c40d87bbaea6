package bazel_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stepshim/test/bazellab"
	"stepshim/test/lab"
)

const build = "bazel build //... && " + bazellab.ShowOutput

// TestOneCache takes one cache through what can happen to it. Each part needs what the last left.
func TestOneCache(t *testing.T) {
	e, cache := lab.Default(t), lab.Dir(t, lab.UID)
	other := bazellab.Workspace{Actions: 3, Megabytes: 1, Seed: "other"}

	t.Run("a job is killed during extraction", func(t *testing.T) {
		// It stops the extraction itself, so that the kill cannot come too late.
		job := startJob(t, project(t, small), cache, `bazel info &
			until ls /cache/v1/*/bazel/install/*.tmp.*/* >/dev/null 2>&1; do :; done
			kill -STOP -1; echo extracting; sleep infinity`, "--name", "extracting")
		job.WaitLine("extracting")
		lab.Default(t).Must("kill", "extracting")
		job.Wait()
		if bases := bazellab.InstallBases(t, cache); len(bases) != 0 {
			t.Fatalf("the extraction was complete: %q", bases)
		}
	})

	t.Run("two jobs at once share a workspace path", func(t *testing.T) { // bazelbuild/bazel#12591
		first, second := startJob(t, project(t, small), cache, build), startJob(t, project(t, other), cache, build)
		succeeds(t, first.Wait(), small.Want())
		succeeds(t, second.Wait(), other.Want())
	})

	t.Run("a job is killed during a build", func(t *testing.T) {
		endless := bazellab.Workspace{Actions: 2, Megabytes: 1 << 20, Seed: "small"}
		job := startJob(t, project(t, endless), cache, `bazel build //... & until pgrep -x sha256sum >/dev/null; do sleep 0.1; done; echo hashing; wait`, "--name", "building")
		job.WaitLine("hashing")
		e.With(t).Must("kill", "building")
		job.Wait()
	})

	t.Run("the next job is warm", func(t *testing.T) {
		workspace := project(t, small)
		// A user's own setting must win over the image's.
		result := startJob(t, workspace, cache, build+`
			echo 'build --disk_cache=/tmp/mine' >>.bazelrc
			bazel clean && bazel build //... && test -d /tmp/mine/cas`).Wait()
		succeeds(t, result, small.Want(), "3 disk cache hit", "3 processwrapper-sandbox")
		lacks(t, result, "Extracting", "stepshim:")
		lab.WantHandedBack(t, workspace)
		if len(lab.NotHandedBack(t, cache, lab.UID)) == 0 {
			t.Error("the cache was handed back")
		}
	})

	t.Run("a damaged install base is replaced", func(t *testing.T) { // bazelbuild/bazel#13631
		base := bazellab.InstallBases(t, cache)[0]
		inner, _ := filepath.Glob(base + "/embedded_tools/tools/test/*.sh")
		must(t, os.Remove(inner[0]))
		control := lab.Default(t).Docker("run", "--rm", "-v", images(t).Volume, "-v", project(t, small)+":/src", "-w", "/src", "-v", base+":/base",
			images(t).Plain, "bazel", "--install_base=/base", "info")
		if !strings.Contains(control.Stderr, "corrupt installation") {
			t.Fatalf("bare Bazel does not mind the damage: %v", control)
		}
		result := startJob(t, project(t, small), cache, build).Wait()
		succeeds(t, result, small.Want(), "1 file is missing", "Extracting", "3 disk cache hit")
		if n := strings.Count(result.Stderr, "stepshim:"); n != 1 {
			t.Errorf("want one line from stepshim: %v", result)
		}
	})

	t.Run("repair removes a damaged install base too", func(t *testing.T) {
		r := lab.NewRunner(t, lab.Default(t))
		succeeds(t, r.Run(lab.Ctl(t), "install", "github", "--cache", cache, r.Dir))
		base := bazellab.InstallBases(t, cache)[0]
		lacks(t, r.Run(lab.Ctl(t), "doctor", r.Dir), "FINDING")
		must(t, os.Remove(base+"/A-server.jar"))
		if result := r.Run(lab.Ctl(t), "doctor", r.Dir); result.Status != 1 || !strings.Contains(result.Stdout, base) {
			t.Errorf("doctor does not name the damage: %v", result)
		}
		succeeds(t, r.Run(lab.Ctl(t), "repair", r.Dir), "A-server.jar is missing")
		if bases := bazellab.InstallBases(t, cache); len(bases) != 0 {
			t.Errorf("repair left %q", bases)
		}
	})
}

func TestBazelVersion(t *testing.T) {
	mirror, requests := bazellab.Mirror(t)
	workspace, cache := project(t, small), lab.Dir(t, lab.UID)
	version := func(file string, more ...string) lab.Result {
		lab.WriteFile(t, lab.UID, workspace+"/.bazelversion", file, 0o644)
		args := append([]string{"run", "--rm"}, mounts(t, workspace, cache, more...)[2:]...) // with a network
		return lab.Default(t).Docker(append(args, "bazel", "--version")...)
	}
	succeeds(t, version(bazellab.Version+"\r\n", "--network", "none"), "bazel "+bazellab.Version)

	fromMirror := []string{"--network", "host", "-e", "BAZELISK_BASE_URL=" + mirror}
	succeeds(t, version("6.5.0\n", fromMirror...), "Downloading")
	if path := <-requests; !strings.HasPrefix(path, "/6.5.0/") {
		t.Errorf("bazelisk asked for %s", path)
	}
	again := version("6.5.0\n", fromMirror...)
	succeeds(t, again)
	lacks(t, again, "Downloading")
}
