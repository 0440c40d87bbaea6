package runtime

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

func TestNoIDComesOutAsRoot(t *testing.T) {
	t.Parallel()
	h := newHost(t, true)
	const script = `for id in 0 1 1000 1001 1002 65534 65535 2147483645 2147483646 2147483647 4294967294; do
		touch user-$id group-$id; chown $id user-$id || true; chgrp $id group-$id || true
	done; mkdir -m 777 open; stat -c %u user-0 user-1001 user-65534; stat -c %g group-0 group-1001 group-65534`
	roots := func(tree string, flags ...string) (id string, found []string) {
		id = h.idle(tree, flags...)
		lab.Equal(t, "IDs as the container sees them", h.sh(id, script), "0\n1001\n65534\n0\n1001\n65534")
		for _, user := range []string{"1001:1001", "65534:65534", "1234:0"} {
			h.sh(id, "touch open/"+user, "-u", user)
		}
		for name, e := range lab.Snapshot(t, tree) {
			if e.UID == 0 || e.GID == 0 {
				found = append(found, fmt.Sprint(name, " ", e))
			}
		}
		return id, found
	}
	if _, found := roots(h.tree("control"), withoutRuntime); len(found) == 0 {
		t.Error("control: nothing is root's")
	}
	tree := h.tree("a")
	id, found := roots(tree, asJob)
	none(t, "root's on disk", found)
	h.Must("rm", "--force", id)
	lab.WantHandedBack(t, tree)
}

func TestOtherUsers(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		tree := h.tree("a")
		lab.Equal(t, "a container of the runner's", succeeds(t, h.run(tree, "mkdir -m 0 mine; stat -c %u . mine", "-u", "1001:1001")), "1001\n1001")
		lab.Equal(t, "--user owner", succeeds(t, h.run(tree, "touch owner; id -u", asJob, "-e", "STEPSHIM_USER=owner")), "1001")
		succeeds(t, h.run(tree, "mkdir theirs; chown nobody theirs; su -s /bin/sh nobody -c 'mkdir -m 700 theirs/private'", asJob))
		lab.WantHandedBack(t, tree)

		id := h.idle(tree, asJob)
		// Through a mapping the runner's files are root's, so its own number must be given them, like any other.
		lab.Equal(t, "the runner's UID can write at once", h.Docker("exec", "-u", "1001", id, "touch", "early").Status == 0, !h.mapped)
		h.sh(id, "chown -R 1001:1001 .")
		h.sh(id, "touch late", "-u", "1001:1001")
		h.Must("rm", "--force", id)
		lab.WantHandedBack(t, tree)

		h.sh(h.idle(tree, asJob, "-e", "STEPSHIM_USER=root"), "touch unmapped", "-u", "1001:1001", "-e", "STEPSHIM_USER=")
	})
}

func hasCapability(path string) bool {
	_, err := unix.Getxattr(path, "security.capability", nil)
	return err == nil
}

func TestDeletionFinishesWhatMappingLeaves(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		tree := h.tree("a")
		lab.WriteFile(t, lab.UID, tree+"/own", "", 0o755|os.ModeSetuid)
		own := entry(t, tree, "own")
		id := h.Container("--network=none", "-v", tree+":/w", "-w", "/w", asJob, h.Image(lab.Debian), "/bin/sh", "-e", "-c", "exec sleep 1d")
		h.sh(id, `mkdir -p ro/shut theirs; touch ro/shut/file theirs/file; chmod 0 ro/shut; chmod 555 ro; chown -R 1234:1234 theirs
			for name in setuid setgid capable; do cp /bin/true $name; done; chmod 4755 setuid; chmod 2755 setgid; setcap cap_net_raw+ep capable`)
		notHandedBack(t, "before the deletion", tree)
		lab.Equal(t, "capability before the deletion", hasCapability(tree+"/capable"), true)

		h.Must("rm", "--force", id)
		lab.WantHandedBack(t, tree)
		lab.Equal(t, "capability", hasCapability(tree+"/capable"), false)
		for _, name := range []string{"setuid", "setgid"} {
			lab.Equal(t, "mode of "+name, entry(t, tree, name).Mode&0o7777, 0o755)
		}
		lab.Equal(t, "the runner's own, older file", entry(t, tree, "own"), own)
	})
}

func TestTwoContainersShareATree(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		tree := h.tree("a")
		first := h.idle(tree)
		h.sh(first, "mkdir -m 555 sealed; touch armed; chmod 4755 armed")
		second := h.idle(tree)
		before := lab.Snapshot(t, tree)
		h.Must("rm", "--force", first)
		none(t, "changed under the second container", before.Diff(lab.Snapshot(t, tree)))
		lab.Equal(t, "the second container sees", h.sh(second, "stat -c %u sealed"), "0")
		h.Must("rm", "--force", second)
		lab.WantHandedBack(t, tree)
		lab.Equal(t, "mode of the first one's setuid file", entry(t, tree, "armed").Mode&0o7777, 0o755)
	})
}

func TestRootsOwnSourcesStayUsable(t *testing.T) {
	t.Parallel()
	h := newHost(t, true)
	tree, kept := h.tree("a"), h.tree("kept")
	h.idle(tree)
	lab.WriteFile(t, 0, kept+"/dir/secret", "s", 0o600)
	lab.WriteFile(t, 0, kept+"/file", "", 0o600)
	// The engine makes a missing source as root, here inside a live neighbour's tree.
	succeeds(t, h.run(tree+"/missing", "cat /ro/secret >/file; touch made", "-v", kept+"/dir:/ro:ro", "-v", kept+"/file:/file"))
	lab.Equal(t, "owner of the new file", entry(t, tree, "missing/made").UID, lab.UID)
	lab.Equal(t, "owner in a read-only mount", entry(t, kept, "dir/secret").UID, 0)
}

func TestFilesystemThatCannotBeMapped(t *testing.T) {
	t.Parallel()
	h := newPlainHost(t, true)
	tree := h.tree("ramfs")
	check(t, errors.Join(unix.Mount("none", tree, "ramfs", 0, ""), os.Chown(tree, lab.UID, lab.UID)))
	contains(t, "install", h.ctl("install", "runtime", "--dry-run", "--map-root", "--runc", h.Runc(), "--work-dir", tree).Stdout, "mapping is not possible")
	h.install()
	id := h.idle(tree, asJob)
	h.sh(id, "mkdir -m 0 shut")
	lab.Equal(t, "owner in mid-job", entry(t, tree, "shut").UID, 0)
	contains(t, "the runtime's log", h.runtimeLog(), tree+" cannot be mapped")
	h.Must("rm", "--force", id)
	lab.WantHandedBack(t, tree)
}

func TestUsernsRemap(t *testing.T) {
	for name, runc := range map[string]string{"runc 1.4": lab.Tool(t, "runc"), "runc 1.1": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := lab.NewEngine(t, lab.EngineOptions{Runc: runc, UsernsRemap: true})
			h := &host{Engine: e, t: t, runner: lab.NewRunner(t, e)}
			h.install()
			control, tree := h.tree("control"), h.tree("a")
			check(t, errors.Join(os.Chmod(control, 0o777), os.Chmod(tree, 0o777))) // the container's root is a stranger there
			succeeds(t, h.run(control, "mkdir -m 700 made", withoutRuntime))
			lab.Equal(t, "control: owner", entry(t, control, "made").UID, lab.RemapBase)
			lab.Equal(t, "run", h.run(tree, "mkdir -m 700 made; touch made/file"), lab.Result{})
			lab.WantHandedBack(t, tree)

			j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox)})
			lab.Equal(t, "a job's HOME", j.Run("mkdir -m 0 ~/shut; echo $(umask) $HOME"), lab.Result{Stdout: "0022 /github/home\n"})
			check(t, j.End())
			none(t, "left in _temp", lab.List(t, h.runner.Temp))
		})
	}
}
