// Armguest runs as root in the arm64 machine of test/hosts. It tries a container job under runc beside
// a control, and then runs the tests of test/init. Its arguments are their program and, to run only
// some of them and no container, a pattern.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"stepshim/test/hosts/cues"
	"stepshim/test/lab"
)

func main() {
	lab.Program(func(t lab.T) {
		fmt.Println(sh(t, "/", "echo $(uname -srm), $(runc --version | head -1)"))
		program, pattern := os.Args[1], os.Args[2]
		if pattern == "" {
			tryContainer(t)
			fmt.Println("ok: a container job with the shim as PID 1, and its control")
		}
		tests := exec.Command(program, "-test.v", "-test.short", "-test.run", pattern)
		tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
		lab.Check(t, tests.Run())
		fmt.Println(cues.Passed)
		time.Sleep(time.Hour) // The machine is about to be killed.
	})
}

// job leaves what the runner can neither list nor delete, and a daemon. It ends by a signal that
// it sends to PID 1, if that passes it on.
const job = `echo umask=$(umask) home=$HOME leftover=$(ls ~); touch ~/note
	shut=$(mktemp -dp .); echo secret >$shut/file; chmod 0 $shut
	setsid sleep 1d &
	trap 'exit 7' USR1; kill -USR1 1; wait`

func tryContainer(t lab.T) {
	control := newContainer(t, "sh", "-c", job)
	control.wantRun("umask=0000 home=/root leftover=")
	control.wantRun("umask=0000 home=/root leftover=note")
	if len(lab.NotHandedBack(t, control.workspace, lab.UID)) == 0 {
		t.Fatalf("the control has left nothing of root's, so there is nothing to cure")
	}

	shimmed := newContainer(t, lab.ShimPath, "--strict", "--", "sh", "-c", job)
	for range 2 {
		shimmed.wantRun("umask=0022 home=/var/tmp/.stepshim-0/job/home leftover=")
		if left := lab.NotHandedBack(t, shimmed.workspace, lab.UID); len(left) > 0 {
			t.Fatalf("these are not the runner's: %q", left)
		}
	}
}

func (c container) wantRun(output string) {
	if got := c.run(); got.Status != 7 || got.Stderr != "" || strings.TrimSpace(got.Stdout) != output {
		c.Fatalf("want status 7 and %q, got %v", output, got)
	}
}

// sh runs a script in dir, which must succeed.
func sh(t lab.T, dir, script string) string {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	return lab.Start(t, cmd).Must()
}
