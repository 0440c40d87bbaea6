package bazel_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stepshim/test/bazellab"
	"stepshim/test/lab"
)

// Bazel refuses directories of another user's, and the hand-back has made these the runner's.
func TestSecondBuildIsWarmWhereverTheOutputsLie(t *testing.T) {
	for _, flag := range []string{"--output_user_root=/src/.bazel", "--output_base=/src/.bazel"} {
		t.Run(strings.Split(flag, "=")[0], func(t *testing.T) {
			workspace, cache := project(t, small), lab.Dir(t, lab.UID)
			build := "bazel " + flag + " build //:d0 && " + bazellab.ShowOutput
			succeeds(t, startJob(t, workspace, cache, build).Wait(), small.Want())
			lab.WantHandedBack(t, workspace)

			control := startJob(t, workspace, cache, build, "-e", "STEPSHIM_DISABLE=1").Wait()
			if control.Status == 0 || !strings.Contains(control.Stderr, "FATAL") {
				t.Fatalf("want Bazel alone to refuse the runner's directories, got %v", control)
			}

			second := startJob(t, workspace, cache, build).Wait()
			succeeds(t, second, small.Want(), "1 process: 1 internal")
			lacks(t, second, "Extracting Bazel", "stepshim:")
			lab.WantHandedBack(t, workspace)
		})
	}
}

// The link bazel-bin leads into HOME, which goes with the job. The reader has a runner, and the project as the working directory.
func TestTheCommandsOfTheCachePage(t *testing.T) {
	e, workspace := lab.Default(t), project(t, small)
	r := lab.NewRunner(t, e, "home/actions-runner")
	e.Must("tag", e.Derive(images(t).Stepshim, "RUN ln -s /bin/true /usr/local/bin/make"), "my-image")
	// The lab's Bazel needs its libraries, and its images have been built.
	prelude := `docker() { shift; command docker run --network host -v ` + images(t).Volume + ` "$@"; }; make() { :; }; PATH=$PATH:` + filepath.Dir(lab.Ctl(t))
	cmd := r.Command("bash", "-ec", prelude+"\n"+strings.Join(lab.Blocks(t, "docs/caches.md", "sh"), ""))
	cmd.Dir = workspace
	lab.Start(t, cmd).Must()

	lab.WantHandedBack(t, workspace)
	if _, err := os.Stat(workspace + "/bazel-bin/d0.txt"); err == nil {
		t.Error("bazel-bin still leads somewhere on the host")
	}
	output, err := os.ReadFile(workspace + "/dist/d0.txt")
	must(t, err)
	if !strings.HasPrefix(string(output), small.Want()) {
		t.Errorf("the copy holds %q, want %s", output, small.Want())
	}
}

func TestHomeThatStaysInPlaceHasTheCache(t *testing.T) {
	e, cache := lab.Default(t), lab.Dir(t, lab.UID)
	image := e.Derive(images(t).Stepshim, "RUN useradd --create-home --uid 1001 ci\nUSER ci")
	job := func(script string) lab.Result {
		return e.Docker("run", "--rm", "--network", "none", "-v", cache+":/cache", image, "sh", "-ec", script)
	}
	succeeds(t, job("echo $HOME; echo result >~/.cache/stepshim-bazel-disk/action"), "/home/ci")
	succeeds(t, job("cat ~/.cache/stepshim-bazel-disk/action"), "result")
}
