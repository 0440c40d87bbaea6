package runtime

import (
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// bystander returns a directory outside the work directory, which a sweep or a hand-back would change.
func bystander(t *testing.T) (dir string, unchanged func()) {
	dir = lab.Dir(t, 0)
	for _, name := range []string{"file", "_github_home/file", "app/file"} {
		lab.WriteFile(t, 0, dir+"/"+name, "precious", 0o755|os.ModeSetuid)
	}
	before := lab.Snapshot(t, dir)
	return dir, func() {
		t.Helper()
		none(t, "changed outside the work directory", before.Diff(lab.Snapshot(t, dir)))
	}
}

func TestContainersEnvironmentIsNotTrusted(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		outside, unchanged := bystander(t)
		tree := h.tree("a")
		flags := []string{asJob, "-e", "STEPSHIM_OWNER=4321:4321", "-v", outside + ":" + outside}
		for _, name := range []string{"HOME", "GITHUB_WORKSPACE", "RUNNER_TEMP", "CI_PROJECT_DIR", "XDG_RUNTIME_DIR", "TMPDIR"} {
			flags = append(flags, "-e", name+"="+outside)
		}
		succeeds(t, h.run(tree, "mkdir -m 0 shut", flags...))
		lab.WantHandedBack(t, tree)
		unchanged()
	})
}

func TestContainerCanKeepAPathOutOfTheHandBack(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		for name, kind := range map[string][]string{"job": {asJob}, "other": nil} {
			tree := h.tree(name)
			succeeds(t, h.run(tree, "mkdir rootfs out; touch rootfs/su; chmod 4755 rootfs/su", append(kind, "-e", "STEPSHIM_EXCLUDE=rootfs")...))
			lab.Equal(t, "what is not handed back", strings.Join(lab.NotHandedBack(t, tree, lab.UID), ", "), "rootfs (owner 0, mode 0755), rootfs/su (owner 0, mode 4755)")
		}
	})
}

func TestPlantedLinksAreNotFollowed(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		outside, unchanged := bystander(t)
		// Each is a directory that the runtime opens when the container is deleted.
		for _, name := range []string{"app", "_temp/_github_home", "_temp"} {
			j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox), NoWipe: true})
			j.Must("mkdir -m 0 $RUNNER_TOOL_CACHE/shut$GITHUB_RUN_ID; ln -s " + outside + " $RUNNER_TOOL_CACHE/link$GITHUB_RUN_ID")
			path, aside := h.runner.Work+"/"+name, h.runner.Work+"/aside"
			check(t, os.Rename(path, aside))
			check(t, os.Symlink(outside, path))
			check(t, j.End())
			lab.WantHandedBack(t, h.runner.Tool)
			unchanged()
			check(t, os.Remove(path))
			check(t, os.Rename(aside, path))
		}

		link := h.runner.Work + "/link"
		check(t, os.Symlink(outside, link))
		lab.Equal(t, "first process, with a link for a source", succeeds(t, h.run(link, "cat /proc/1/comm; true", asJob)), "sh")
		unchanged()
	})
}
