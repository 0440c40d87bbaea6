package job_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// The system calls by which the shim changes files.
var changingCalls = strings.Fields("mkdirat write setxattr removexattr fchownat fchmod symlinkat renameat renameat2 unlinkat")

// killAt runs the shim in a container, and kills it as it enters call for the nth time. It reports
// whether the shim got that far.
func killAt(r *rig, pid, call string, n int, args string) bool {
	cmd := exec.Command("strace", "-f", "-o", "/dev/null", "-e", "trace=?"+call, "-e", fmt.Sprintf("inject=?%s:signal=KILL:when=%d", call, n))
	cmd.Args = append(cmd.Args, strings.Fields("nsenter -t "+pid+" -m -p -i -w "+lab.ShimPath+" "+args)...)
	cmd.Env = []string{"HOME=/github/home", "PATH=/usr/bin:/bin"}
	got := lab.Run(r, cmd)
	if got.Status != 0 && got.Status != 137 {
		r.Fatalf("%s, killed at %s %d: %v", args, call, n, got)
	}
	return got.Status == 137
}

// survivors returns what the runner's wipe would leave of temp. It wipes a copy, since the
// container has parts of the original mounted.
func survivors(r *rig, temp string) []string {
	dir := lab.Dir(r, lab.UID)
	r.quiet(r.host(0, dir, "cp -a "+temp+"/. ."))
	_ = lab.Wipe(r, dir, lab.WipeOptions{}) // What it leaves tells more than its error.
	return lab.List(r, dir)
}

// Without the shim, a job that writes nothing leaves nothing. So must one whose shim is killed.
func TestKilledAtAnyInstantLeavesNothingInTheWipesWay(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend(`RUN cd; mkdir -p .ssh/keys; echo k >.ssh/keys/id; chmod 400 .ssh/keys/id; chmod 700 .ssh; touch tool; chmod 555 tool`)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: r.image})
	pid := r.e.Must("inspect", "--format", "{{.State.Pid}}", j.Container)
	whole := func(args string) { killAt(r, pid, "reboot", 1, args) }
	kills := 0
	for _, args := range []string{"exec --seed-home -- true", "finish"} {
		for _, call := range changingCalls {
			for n, killed := 1, true; killed; n, kills = n+1, kills+1 {
				if args == "finish" {
					whole("exec --seed-home -- true")
				}
				killed = killAt(r, pid, call, n, args)
				if left := survivors(r, runner.Temp); len(left) > 0 {
					t.Errorf("%s, killed at %s %d, leaves %q", args, call, n, left)
				}
				whole("finish")
			}
		}
	}
	if spared := 2 * len(changingCalls); kills-spared < 20 {
		t.Errorf("the shim was killed only %d times", kills-spared)
	}
	r.prints(j.Run(passwdHome+"ls -A ~"), "/root")

	// The control: what the shim would leave if it simply made HOME root's and 0700.
	j.Must("chown 0 ~; chmod 700 ~")
	if len(survivors(r, runner.Temp)) == 0 {
		t.Error("the wipe removed root's 0700 directory")
	}
	r.check(j.End())
}

// pytorch/pytorch#123588, de-vri-es/setup-git-credentials#31
func TestNextJobRecoversFromAKilledOne(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner, options := r.runner(), lab.JobOptions{Image: r.image, Shell: wrapped}
	j := runner.StartJob(options)
	j.Start(lab.Step{Run: litter + "cd; " + litter + "touch .git-credentials; echo ready; sleep 1d"}).WaitLine("ready")
	j.KillWorker()
	r.littered(j.Workspace)

	j = runner.StartJob(options)
	r.prints(unwrapped(j, "ls ~"), "out")
	got := j.Run("ls -A ~")
	if r.says(got, 0, "removed", "earlier job"); got.Stdout != "" {
		t.Errorf("HOME still has %q", got.Stdout)
	}
	lab.WantHandedBack(r, j.Workspace)
	r.check(j.End())
	r.holds(runner.Temp)
}
