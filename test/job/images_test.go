package job_test

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// goImage stands in for the golang image. It has this machine's Go, and of all modules only
// golang.org/x/sys, so a build that needs another fails.
func goImage(r *rig) string {
	tool := func(args string) string { return goTool(r.T, runtime.GOARCH, strings.Fields(args)...) }
	download := tool("env GOMODCACHE") + "/cache/download"
	tar := exec.Command("sh", "-ec", `tar -ch --exclude testdata --exclude '*_test.go' --exclude src/cmd --transform 's,^,go/,S' \
		-C "$1" bin/go src pkg/include pkg/tool go.env VERSION -C "$2" golang.org/x/sys >"$3"`, "-", tool("env GOROOT"), download, r.ws+"/go.tar")
	lab.Start(r, tar).Must()
	r.e.Must("import", r.ws+"/go.tar", "lab-goroot")
	return r.e.Derive("lab-goroot", "COPY --from="+r.e.Image(lab.Busybox)+" / /\nENV PATH=/go/bin:/bin GOPROXY=file:///go GOSUMDB=off")
}

// cloneOfTheSources makes a repository of the working tree, which may itself be none.
func cloneOfTheSources(r *rig) (dir, commit string) {
	dir = lab.Dir(r, 0)
	r.quiet(r.host(0, lab.Source(r, "."), "cp -R .dockerignore Dockerfile go.mod go.sum cmd shim "+dir))
	return dir, r.quiet(r.host(0, dir, `git init -q --initial-branch main; git add .
		git -c user.name=ci -c user.email=ci@example.com commit -qm first; git rev-parse --short=12 HEAD`))
}

func TestRootDockerfile(t *testing.T) {
	r := newRig(t, lab.Busybox)
	clone, commit := cloneOfTheSources(r)
	r.e.Must("build", "--network", "none", "--force-rm", "--build-arg", "GO_IMAGE="+goImage(r), "--tag", "stepshim", clone)
	r.prints(r.e.Docker("run", "--rm", "--network", "none", "stepshim", "--version"), "stepshim version "+commit)
	// A pod with runAsNonRoot needs a number, and its init container copies the shim to an emptyDir.
	r.prints(r.e.Docker("inspect", "--format", "{{.Config.User}}", "stepshim"), "65534:65534")
	emptyDir := lab.Dir(t, 0)
	r.check(os.Chmod(emptyDir, 0o777))
	r.quiet(r.e.Docker("run", "--rm", "--network", "none", "-v", emptyDir+":/bin", "stepshim", "copy", "/bin"))
	r.holds(emptyDir, "stepshim")
	r.prints(r.e.Docker("inspect", "--format", "{{len .RootFS.Layers}} {{lt .Size 3500001}}", "stepshim"), "1 true")
}

func baseImage(r *rig, base lab.Base) string {
	shim := r.e.Derive("scratch", "", lab.File{Path: "/stepshim", From: lab.Shim(r)})
	return r.e.Must("build", "--quiet", "--build-arg", "SHIM_IMAGE="+shim, "--build-arg", "BASE_IMAGE="+r.e.Image(base), lab.Source(r, "images/base"))
}

func TestBaseImage(t *testing.T) {
	r := newRig(t, lab.Busybox)
	for _, base := range []lab.Base{lab.Debian, lab.Busybox} {
		r.image = baseImage(r, base)
		cmd := r.e.Command(append([]string{"run", "--rm", "-i"}, r.argv("", "", "")...)...)
		cmd.Stdin = strings.NewReader("rm -rf out; " + litter + "seq 5 | tail -n 2; timeout 0.1 tail -f /dev/null; ls ~ -d | grep -vc /root")
		if got := lab.Run(t, cmd); got.Stdout != "4\n5\n1\n" {
			t.Errorf("%s: %v", base, got)
		}
		lab.WantHandedBack(r, r.ws)
		r.prints(r.run("--entrypoint tail", "-n0 /dev/null", ""), "")
	}
}

// actions/runner#1964, bazelbuild/bazel#13654
func TestBaseImageReapsInAGitHubJob(t *testing.T) {
	r := newRig(t, lab.Busybox)
	const stop = `pid=$(cat /tmp/pid); kill $pid; while grep -qs '^State:.[^Z]' /proc/$pid/status; do :; done`
	for _, image := range []string{r.image, baseImage(r, lab.Busybox)} {
		runner := r.runner()
		j := runner.StartJob(lab.JobOptions{Image: image, Shell: wrapped})
		r.quiet(j.Run(daemon("1d") + "; echo $! >/tmp/pid"))
		if image == r.image {
			r.prints(j.Run(stop+"; grep State /proc/$pid/status"), "State: Z (zombie)")
		} else {
			r.prints(j.Run(stop+"; while kill -0 $pid 2>/dev/null; do :; done; cat /proc/1/comm"), "stepshim")
		}
		r.check(j.End())
		r.holds(runner.Temp)
	}
}

func actionStep(r *rig, j *lab.Job, file string) lab.Result {
	source, err := os.ReadFile(lab.Source(r, "images/action/"+file))
	r.check(err)
	return j.Do(lab.Step{Node: string(source)})
}

func TestActionEndsTheJob(t *testing.T) {
	r := newRig(t, lab.Debian)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: baseImage(r, lab.Debian), Shell: wrapped})
	r.prints(actionStep(r, j, "main.js"), "")
	r.quiet(j.Run(litter + "cd; " + litter))
	r.littered(j.Workspace)
	r.quiet(unwrapped(j, "test -d ~/out; cd /__w/_actions; "+litter)) // Another action's post step.
	r.prints(actionStep(r, j, "post.js"), "")
	lab.WantHandedBack(r, runner.Work)
	r.quiet(j.Run("mknod null c 1 3; echo STEPSHIM_STRICT=1 >>$GITHUB_ENV"))
	r.says(actionStep(r, j, "post.js"), 125, "::warning::")
	r.check(j.End())
	r.holds(runner.Temp)
}

func TestActionWarnsWhereThereIsNoShim(t *testing.T) {
	r := newRig(t, lab.Busybox)
	j := r.runner().StartJob(lab.JobOptions{Image: r.e.Image(lab.Busybox)})
	if got := r.quiet(actionStep(r, j, "main.js")); !strings.HasPrefix(got, "::warning::") {
		t.Errorf("got %q, want a warning", got)
	}
	r.prints(j.Run(`echo "$STEPSHIM_ENDED_BY"`), "")
	r.prints(actionStep(r, j, "post.js"), "")
	r.check(j.End())
}
