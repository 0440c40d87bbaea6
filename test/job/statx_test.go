package job_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// An old seccomp profile refuses statx. strace stands in for it, since runc may need the call itself.
func TestStrictFailsWhereStatxIsRefused(t *testing.T) {
	r := newRig(t, lab.Busybox)
	pid := r.e.Must("inspect", "--format", "{{.State.Pid}}", r.box("").id)
	run := func(fault string) lab.Result {
		cmd := exec.Command("strace", slices.Concat(
			strings.Fields("-f -o /dev/null -e trace=statx "+fault),
			command("nsenter -t "+pid+" -m -p -i -w "+lab.ShimPath+" --strict --", litter))...)
		cmd.Env = []string{"HOME=/root", "PATH=/usr/bin:/bin"}
		return lab.Run(t, cmd)
	}
	r.quiet(run("")) // The control.
	r.holds(r.ws, "out", "out/ro", "out/ro/file", "out/shut", "out/shut/file")
	lab.WantHandedBack(r, r.ws)

	for _, errno := range []string{"EPERM", "ENOSYS"} {
		if got := run("-e inject=statx:error=" + errno); got.Status != 125 || !strings.Contains(got.Stderr, "statx") {
			t.Errorf("with %s: want status 125 and a message that names statx, got %v", errno, got)
		}
	}
}
