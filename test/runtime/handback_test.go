package runtime

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// withGit gives the way an image that has git.
func (w way) withGit() way {
	if w.image = w.Engine.Image(lab.Debian); w.shell != "" {
		w.image = w.Engine.WithShim(w.image)
	}
	return w
}

func byMapping(t *testing.T) way {
	h := newHost(t, true)
	return way{h.runner, t, h.Image(lab.Busybox), ""}
}

func TestGitDoesNotNoticeTheHandBack(t *testing.T) {
	const clones = `for clone in build/release/_deps/library "$RUNNER_TOOL_CACHE/flutter"; do
	test -d "$clone" || git init -q "$clone"; git -C "$clone" status --short
done
`
	ways{"runtime": byRuntime, "mapping": byMapping, "image": byImage}.each(t, func(t *testing.T, w way) {
		w = w.withGit()
		for i, job := range []struct{ builds, then string }{
			{"a b c", lab.ChangeOnlyContent("a")}, {"a", lab.ChangeOnlyContent("b")}, {"b", ""},
		} {
			j := w.start()
			lab.Equal(t, fmt.Sprint("built by job ", i+1), j.Must(lab.IncrementalBuild+job.then), job.builds)
			j.Must(clones)
			w.end(j)
		}
	})
}

func TestDisabledJobStillTrustsItsCheckout(t *testing.T) {
	t.Parallel()
	h := newHost(t, false)
	for range 2 {
		j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Debian), ContainerEnv: map[string]string{"STEPSHIM_DISABLE": "1"}})
		j.Must("test -d main || git init -q main; git -C main status --short")
		check(t, j.End())
	}
}

func TestMissingDirectoryInASettingFailsNoStep(t *testing.T) {
	t.Parallel()
	h := newHost(t, false)
	for _, variable := range []string{"STEPSHIM_OUTPUT", "STEPSHIM_CACHE", "STEPSHIM_HOME"} {
		j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox), ContainerEnv: map[string]string{variable: "/no/such/directory"}})
		lab.Equal(t, "the umask with "+variable, j.Must("touch file ~/file; umask"), "0022")
		check(t, j.End())
		jobHasEnded(t, h.runner)
	}
}

// The user of a container that no CI system started may be a database's, which needs its files again.
func TestGuessedMountGivesBackWhatRootMade(t *testing.T) {
	t.Parallel()
	h := newHost(t, false)
	tree := h.tree("a")
	succeeds(t, h.run(tree, "chmod 777 .; mkdir old-roots old-others; chown 999 old-others", withoutRuntime))
	id := h.idle(tree, "--user=1234")
	h.sh(id, "mkdir own")
	h.sh(id, "mkdir roots others; chown 999 others", "--user=0")
	h.Must("rm", "--force", id)
	for name, uid := range map[string]int{"old-roots": 0, "old-others": 999, "own": 1234, "roots": lab.UID, "others": 999} {
		lab.Equal(t, "the owner of "+name, entry(t, tree, name).UID, uid)
	}
}

// gitLabContainer creates a container as GitLab's Docker executor does, and returns a function that
// runs a stage: the same container is started again, with the script on standard input.
func (h *host) gitLabContainer(builds, job string, imageAndCommand ...string) (stage func(script string) lab.Result) {
	id := h.Must(slices.Concat([]string{"create", "-i", "-a", "stdin", "-a", "stdout", "-a", "stderr", "--network=none", "-v", builds + ":/builds",
		"-e", "GITLAB_CI=true", "-e", "CI_BUILDS_DIR=/builds", "-e", "CI_PROJECT_DIR=/builds/acme/app", "-e", "CI_JOB_ID=" + job}, imageAndCommand)...)
	h.t.Cleanup(func() { h.Docker("rm", "--force", id) })
	return func(script string) lab.Result {
		cmd := h.Command("start", "-ai", id)
		cmd.Stdin = strings.NewReader("set -e; " + script + "\nexit\n")
		return lab.Run(h.t, cmd)
	}
}

func TestGitLabsStagesFindTheProjectAsTheLastLeftIt(t *testing.T) {
	t.Parallel()
	const detectShell = "if [ -x /bin/bash ]; then exec /bin/bash; else exec /bin/sh; fi"
	h := newPlainHost(t, false)
	helperImage := h.Derive(h.Image(lab.Debian), "", lab.File{Path: "/usr/bin/gitlab-runner-build", Content: "#!/bin/sh\nexec bash\n", Mode: 0o755})
	for _, name := range []string{"control", "runtime"} {
		if name == "runtime" {
			h.install()
		}
		builds := h.tree(name)
		helper := h.gitLabContainer(builds, "1", helperImage, "gitlab-runner-build")
		build := h.gitLabContainer(builds, "1", h.Derive(h.Image(lab.Debian), "USER 1234"), "sh", "-c", detectShell)
		succeeds(t, helper("umask 0; mkdir -p $CI_PROJECT_DIR.tmp; git init -q $CI_PROJECT_DIR"))
		succeeds(t, build("cd $CI_PROJECT_DIR; mkdir -m 700 out; touch out/log"))
		succeeds(t, build("cd $CI_PROJECT_DIR; echo after_script >>out/log; touch out/report"))
		succeeds(t, helper("cd $CI_PROJECT_DIR; git status --short"))
		for path, uid := range map[string]int{"acme/app": 0, "acme/app/.git": 0, "acme/app/out": 1234} {
			lab.Equal(t, name+": the owner of "+path, entry(t, builds, path).UID, uid)
		}
	}
}
