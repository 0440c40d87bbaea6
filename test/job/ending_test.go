package job_test

import (
	"testing"

	"stepshim/test/lab"
)

// Not parallel, since it must beat a clock.
func TestDockerStopOnALargeTree(t *testing.T) {
	r := rigOn(t, lab.Default(t), lab.Busybox)
	lab.Generate(t, r.ws, lab.TreeOptions{Shape: lab.NodeModules, Entries: 200_000, RootShare: 1})
	b := r.readyBox("", "stepshim --output /src --", `(trap '' TERM; echo ready; exec sleep 1d) & wait`)
	r.e.Must("stop", b.id)
	r.prints(r.e.Docker("wait", b.id), "143") // After docker's ten seconds it would be 137.
	lab.WantHandedBack(r, r.ws)
}

func TestSignalsDoNotInterruptTheCleanUp(t *testing.T) {
	r := newRig(t, lab.Busybox)
	// The leftover learns from its TERM that the clean-up has begun, and signals the shim from then on.
	lab.Generate(t, r.ws+"/tree", lab.TreeOptions{Shape: lab.NodeModules, Entries: 5000, RootShare: 1})
	got := r.box("").exec("stepshim --output /src --grace 300ms --", `shim=$PPID; mkfifo /tmp/armed
		(trap 'while :; do kill -TERM $shim; kill -INT $shim; kill -HUP $shim; kill -QUIT $shim; touch signalled; done' TERM
		echo >/tmp/armed; while :; do sleep 1d & wait || :; done) >/dev/null 2>&1 &
		read -r _ </tmp/armed; exit 3`)
	if got != (lab.Result{Status: 3}) {
		t.Errorf("want a silent status 3, got %v", got)
	}
	r.exists(r.ws+"/signalled", true)
	lab.WantHandedBack(r, r.ws)
}

func TestClosedStderrDoesNotInterruptTheCleanUp(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.box("")
	// The setuid file makes the shim speak before it removes HOME.
	const job = `stepshim -- sh -c 'rm -rf out; ` + litter + `touch ~/token out/suid; chmod 4755 out/suid; exit 3'`
	r.says(b.exec("", job), 3, "suid")
	for _, stderr := range []string{"2>&-", "2>&4"} {
		r.prints(b.exec("", `rm -f /tmp/p; mkfifo /tmp/p; exec 3<>/tmp/p 4>/tmp/p 3<&-; `+job+" "+stderr+` || echo $?; find /var/tmp -name token`), "3")
		lab.WantHandedBack(r, r.ws)
	}
}
