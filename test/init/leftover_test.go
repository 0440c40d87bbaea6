package init_test

import (
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// The orphans hold a pipe, so they have all ended when the substitution has.
const makeOrphans = `pids=$(for i in $(seq 100); do (sleep 0.1 & echo $!); done)
zombies() { for pid in $pids; do [ -e /proc/$pid ] && echo $pid; done | wc -l; }
`

func TestOrphansAreReaped(t *testing.T) {
	each(t, everywhere, func(t *testing.T, p place) {
		want(t, lab.Run(t, p.script(t, makeOrphans+`until [ $(zombies) = 0 ]; do :; done; exit 4`)), lab.Result{Status: 4})
	})
	// timeout(1) waits for its own child only.
	control := place{line: "timeout 100", pid1: true}
	want(t, lab.Run(t, control.script(t, makeOrphans+"zombies")), lab.Result{Stdout: "100\n"})
}

// daemon starts a shell in a session of its own, and goes on once that has run setUp. Its sleeps
// are short because one that starts just after the TERM would not get it.
func daemon(setUp string) string {
	return `read -r pid < <(setsid bash -c '` + setUp + `; echo $$; exec >&-; while :; do sleep 0.05; done' 2>/dev/null); echo daemon $pid; `
}

func TestLeftoversGetTerm(t *testing.T) {
	each(t, wholeJobs, func(t *testing.T, p place) {
		for _, then := range []string{"", "kill -STOP $pid; "} {
			// No grace could run out within the test's patience.
			cmd := p.with("--grace 1h").script(t, daemon(`trap ": >termed; exit" TERM`)+then+"exit 6")
			if got := lab.Run(t, cmd); got.Status != 6 || got.Stderr != "" {
				t.Error(got)
			}
			_, err := os.Stat(cmd.Dir + "/termed")
			check(t, err)
		}
	})
}

func TestStubbornLeftoversAreKilledAfterTheGrace(t *testing.T) {
	const grace = 200 * time.Millisecond
	each(t, wholeJobs, func(t *testing.T, p place) {
		r, w := pipe(t)
		cmd := p.with("--grace "+grace.String()).script(t, daemon(`trap "" TERM`))
		cmd.ExtraFiles = []*os.File{w}
		began := time.Now()
		if got := lab.Run(t, cmd); got.Status != 0 || got.Stderr != "" || time.Since(began) < grace {
			t.Errorf("after %v: %v", time.Since(began), got)
		}
		w.Close()
		_, err := io.ReadAll(r) // ends when the last holder of the pipe has
		check(t, err)
	})
}

func TestDaemonOutlivesAStep(t *testing.T) {
	each(t, []place{bare, step}, func(t *testing.T, p place) {
		proc := lab.Start(t, p.script(t, daemon(":")))
		pid := pidAfter(t, proc, "daemon")
		defer end(-pid)
		if proc.Must(); !running(pid) {
			t.Error("the daemon is gone")
		}
	})
}

// withoutProc runs script where the command can unmount /proc. What it leaves running ends with
// the namespace, whose PID 1 is tini.
func withoutProc(t *testing.T, p place, script string) lab.Result {
	p = p.with("--strict").after("tini --")
	p.pid1 = true
	return lab.Run(t, p.script(t, script+"umount --lazy /proc"))
}

func TestLeftoversThatCannotBeListedAreReported(t *testing.T) {
	each(t, []place{ordinary, step.with("--job unlisted")}, func(t *testing.T, p place) {
		got := withoutProc(t, p, daemon(":"))
		if got.Status != 125 || !strings.Contains(got.Stderr, "list /proc") || !strings.Contains(got.Stderr, "Cure: mount") {
			t.Error(got)
		}
		want(t, withoutProc(t, p, ""), lab.Result{})
	})
}

func TestUnrelatedProcessIsNeverSignalled(t *testing.T) {
	// The neighbour shares the shim's parent, session and process group. It dies of the first signal it gets.
	const script = `sleep 100 & neighbour=$!; "$@"; kill -USR2 $neighbour; wait $neighbour; echo neighbour $?`
	job := ordinary.with("--grace 10ms").script(t, daemon(`trap "" TERM`)+"kill -TERM $PPID; sleep 100")
	for _, pid1 := range []bool{false, true} {
		cmd := place{pid1: pid1}.command(t, append([]string{"sh", "-c", script, "sh"}, job.Args...)...)
		if got := lab.Start(t, cmd).Must(); !strings.HasSuffix(got, "neighbour 140") {
			t.Errorf("got %q", got)
		}
	}
}

func TestCleanUpSurvivesSignalsAndAClosedStderr(t *testing.T) {
	each(t, []place{ordinary, asPID1}, func(t *testing.T, p place) {
		tree := lab.Dir(t, lab.UID)
		lab.Generate(t, tree, lab.TreeOptions{Shape: lab.NodeModules, Entries: scaled(5000), RootShare: 1})
		lab.WriteFile(t, 0, tree+"/setuid", "", os.ModeSetuid|0o755) // gives the shim something to say
		r, w := pipe(t)
		r.Close()
		cmd := p.with("--grace 50ms --output "+tree).script(t, "exec 3>&1; "+daemon(`trap "echo stopping >&3" TERM`)+"exit 3")
		cmd.Stderr = w
		proc := lab.Start(t, cmd)
		proc.WaitLine("stopping")
		signalUntilDone(proc, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, 34)
		got := proc.Wait()
		if wrong := lab.NotHandedBack(t, tree, lab.UID); len(wrong) > 0 || got.Status != 3 {
			t.Errorf("%d entries not handed back; %v", len(wrong), got)
		}
	})
}

func TestIdleShimIsSmallAndAsleep(t *testing.T) {
	// The shim inherits this. Some kernels would round its heap up to pages of 2 MB.
	check(t, unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0))
	pid := strconv.Itoa(ready(t, asPID1.script(t, "echo ready; exec sleep 100")).Cmd.Process.Pid)
	sum := func(field, files string) int {
		n, err := strconv.Atoi(lab.Start(t, exec.Command("sh", "-c", "awk '/"+field+"/ { n += $2 } END { print n }' "+files)).Must())
		check(t, err)
		return n
	}
	// The runtime's monitor takes a moment to fall asleep. A poller would never show a quiet second.
	for tries, last := 0, -1; ; tries++ {
		switches := sum("ctxt_switches", "/proc/"+pid+"/task/*/status")
		if switches == last {
			break
		}
		if last = switches; tries == 5 {
			t.Fatal("the shim keeps waking up")
		}
		time.Sleep(1100 * time.Millisecond)
	}
	if kB := sum("VmRSS", "/proc/"+pid+"/status"); kB > 6000 {
		t.Errorf("it holds %d kB", kB)
	}
}
