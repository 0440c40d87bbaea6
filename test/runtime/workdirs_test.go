package runtime

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"stepshim/test/lab"
)

// putMountFirst returns a program that calls the runtime with one mount moved to the front of the
// container's spec. The mount's destination is read from the file choice, which it then renames.
func putMountFirst(h *host, choice string) string {
	path := lab.Dir(h.t, 0) + "/reorder"
	lab.WriteFile(h.t, 0, path+".sh", fmt.Sprintf(`#!/bin/sh -e
for arg; do
	if [ "$last" = --bundle ]; then
		mount='\{"destination":"'$(cat %[1]s)'"[^}]*\}'
		sed -Ei 's|("mounts":\[)(.*),('"$mount"')|\1\3,\2|' "$arg/config.json"
		grep -Eq '"mounts":\['"$mount" "$arg/config.json"
		mv %[1]s %[1]s.done
	fi
	last=$arg
done
exec %s/stepshim-runtime "$@"
`, choice, h.RuntimeDir()), 0o644)
	// Copied by another process: a descriptor of ours could leak into a fork, and give ETXTBSY.
	lab.Start(h.t, exec.Command("install", path+".sh", path)).Must()
	return path
}

// A job container mounts part of both directories, and Docker lists the two in either order.
func TestRunnerBesideItsWorkFolder(t *testing.T) {
	t.Parallel()
	h := newPlainHost(t, false)
	top, choice := filepath.Dir(h.runner.Dir), lab.Dir(t, 0)+"/first"
	h.runner.UseWorkFolder(top + "/work")
	check(t, os.Chown(top, 0, 0))
	h.InstallRuntime(top)
	lab.WriteFile(t, 0, h.DaemonJSON, fmt.Sprintf(`{"default-runtime": "runc", "runtimes": {"ordered": {"path": %q}}}`, putMountFirst(h, choice)), 0o644)
	h.Reload()
	for _, first := range []string{"/__w", "/__e"} {
		lab.WriteFile(t, 0, choice, first, 0o644)
		j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox), Options: "--runtime ordered", NoWipe: true})
		lab.Equal(t, "the first mount", read(t, choice+".done"), first)
		j.Must(litter)
		check(t, j.End())
		jobHasEnded(t, h.runner)
	}
}

func TestJobEndsAfterItsWorkDirectoryIsGivenUp(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*host){
		"uninstall":      func(h *host) { succeeds(h.t, h.ctl("uninstall", "runtime")) },
		"new --work-dir": func(h *host) { h.InstallRuntime(lab.Dir(h.t, lab.UID)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t, false)
			j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox), NoWipe: true})
			j.Must(litter)
			change(h)
			lab.Equal(t, "the next step", j.Must("echo $(umask) $(ls ~)"), "0022 litter")
			notHandedBack(t, "in mid-job", j.Workspace)
			check(t, j.End())
			jobHasEnded(t, h.runner)
		})
	}
}
