package job_test

import (
	"fmt"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// sleepers lists the arguments of the sleep processes that are alive.
const sleepers = `ps -o stat,args | awk '$1 !~ /Z/ && $2 == "sleep" { print $3 }' | sort`

// daemon starts sleep in a session of its own, with no environment, and waits until it runs.
func daemon(name string) string {
	return "setsid env -i sleep " + name + ` >/dev/null 2>&1 & until grep -qx sleep /proc/$!/comm; do :; done`
}

func TestConcurrentFirstStepsShareOneHome(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend("", lab.File{Path: "/root/seed"})
	b := r.box("")
	r.quiet(b.exec("", `for i in $(seq 20); do stepshim exec -- sh -ec "test -f ~/seed; touch ~/$i $i" & done; wait`))
	r.prints(b.exec("stepshim exec --", "ls ~ | wc -l; grep -c ^root: /etc/passwd"), "21 1")
	lab.WantHandedBack(r, r.ws)
}

// docker/login-action#173
func TestFinishEndsOnlyItsOwnJob(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.box("")
	const places = "echo ~ $TMPDIR $XDG_RUNTIME_DIR; "
	first := r.quiet(b.exec("stepshim exec --job a --", places+"touch ~/login; "+daemon("1d")))
	r.quiet(b.exec("stepshim exec --job b --", "test ! -e ~/login; touch ~/login; "+daemon("2d")))
	r.quiet(b.exec("stepshim exec --", daemon("3d")))
	r.quiet(b.exec("", daemon("4d")))
	r.prints(b.exec("", "stat -c %a "+first+"; "+sleepers), "700 700 700 1d 2d 3d 4d")

	r.quiet(b.exec("stepshim finish --job a", ""))
	r.prints(b.exec("", "ls -d "+first+" 2>/dev/null || true; "+sleepers), "2d 3d 4d")
	r.quiet(b.exec("stepshim finish", ""))
	r.prints(b.exec("stepshim exec --job b --", "ls ~; "+sleepers), "login 2d 4d")
	r.says(b.exec("stepshim finish --job a", ""), 0, `no job "a"`)
}

// moby/moby#35703
func TestFinishStopsAStepWhoseClientIsGone(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.box("-e STEPSHIM_GRACE=100ms -e STEPSHIM_ENDED_BY=finish")
	step := b.start("", "stepshim exec --", `trap '' TERM; echo $$ >/tmp/pid; echo ready; while :; do i=$((i+1)); : >$i; usleep 1000; done`)
	step.WaitLine("ready")
	step.Cancel()
	const writer = "if grep -qs '^State:.[^Z]' /proc/$(cat /tmp/pid)/status; then echo alive; fi"
	r.prints(b.exec("", writer), "alive")
	r.quiet(b.exec("stepshim finish", ""))
	r.prints(b.exec("", writer), "")
	lab.WantHandedBack(r, r.ws)
}

func TestFinishFindsADaemonWhoseShimWasKilled(t *testing.T) {
	r := newRig(t, lab.Busybox)
	for _, init := range []string{"tail -f /dev/null", "stepshim idle"} {
		b := r.boxOf("", init, "")
		if init == "stepshim idle" {
			r.quiet(b.exec("", "until grep -qs idle /var/tmp/.stepshim-0/job/processes; do :; done"))
		}
		b.exec("stepshim exec --", `sleep 1d >/dev/null 2>&1 & until grep -qx sleep /proc/$!/comm; do :; done; kill -KILL $PPID`)
		r.prints(b.exec("", sleepers), "1d")
		r.quiet(b.exec("stepshim finish", ""))
		r.prints(b.exec("", sleepers), "")
	}
}

// With defaults.run.shell, a last step that says `stepshim finish` is itself wrapped.
func TestFinishInsideAWrappedStep(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, Env: endedByFinish})
	r.quiet(j.Run(litter + "cd; " + litter + daemon("1d")))
	r.prints(j.Run("stepshim finish; "+sleepers), "")
	lab.WantHandedBack(r, runner.Work)
	r.check(j.End())
	r.holds(runner.Temp)
}

// krallin/tini#141
func TestNestedShimLeavesTheJobToTheOuterOne(t *testing.T) {
	r := newRig(t, lab.Busybox)
	for _, inner := range []string{"stepshim --", "stepshim exec --"} {
		script := fmt.Sprintf(`rm -f file; touch ~/outer; %s; %s sh -c 'touch file ~/inner'; ls ~; stat -c %%u file; %s`, daemon("1d"), inner, sleepers)
		r.prints(r.run("", "stepshim --", script), "inner outer 0 1d")
		lab.WantHandedBack(r, r.ws)
	}
}

func TestStepsJoinTheEntrypointsJob(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.readyBox("", "stepshim --", "touch ~/first; echo ready; exec sleep 1d")
	r.prints(b.exec("stepshim exec --", "ls ~"), "first")
	r.prints(b.exec("", "ls ~"), "first") // Docker's HOME leads there.
	r.prints(b.exec("stepshim --", "ls -A ~"), "")
	r.prints(b.exec("stepshim exec --", "ls ~; "+sleepers), "first 1d")
}

func TestWholeJobsSideBySide(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.box("")
	const script = `touch ~/mine; echo "ready $HOME"; read -r _ </tmp/go$0; ls ~`
	r.quiet(b.exec("mkfifo /tmp/go1 /tmp/go2", ""))
	first := r.e.Start("exec", b.id, "stepshim", "--", "sh", "-ec", script, "1")
	one := first.WaitLine("ready")
	second := r.e.Start("exec", b.id, "stepshim", "--", "sh", "-ec", script, "2")
	if two := second.WaitLine("ready"); one == two {
		t.Errorf("two jobs share a HOME: %s", two)
	}
	for i, job := range []*lab.Proc{first, second} {
		r.quiet(b.exec("", fmt.Sprint("echo >/tmp/go", i+1)))
		if got := r.quiet(job.Wait()); !strings.HasSuffix(got, "mine") {
			t.Errorf("job %d lost its HOME: %q", i+1, got)
		}
	}
	r.prints(b.exec("", "find /var/tmp -name mine; "+passwdHome), "/root")
}

func TestFinishSparesTheEntrypointsCommand(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.readyBox("", "stepshim --", daemon("1d")+"; echo ready; wait")
	r.quiet(b.exec("stepshim exec --", daemon("2d")))
	r.quiet(b.exec("stepshim finish", ""))
	r.prints(b.exec("", sleepers), "1d")
}

// Both jobs' directories have the same path.
func TestFinishSparesAContainerThatSharesItsPIDs(t *testing.T) {
	r := newRig(t, lab.Busybox)
	a := r.box("")
	b := r.box("--pid container:" + a.id)
	r.quiet(a.exec("stepshim exec --", "sleep 1d >/dev/null 2>&1 &"))
	r.quiet(b.exec("stepshim exec --", "sleep 2d >/dev/null 2>&1 &"))
	r.prints(b.exec("", sleepers), "1d 2d")
	r.quiet(b.exec("stepshim finish", ""))
	r.prints(b.exec("", sleepers), "1d")
}
