package runtime

import (
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestExecUmaskAndFirstProcess(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		tree := h.tree("a")
		const show = `echo $(umask) $HOME $(cat /proc/1/comm)`
		lab.Equal(t, "control", h.sh(h.idle(h.tree("control"), withoutRuntime), show), "0000 /root sleep")
		lab.Equal(t, "any other container", h.sh(h.idle(tree), show), "0022 /root sleep")
		job := h.idle(tree, asJob)
		lab.Equal(t, "a job container", h.sh(job, show), "0022 /root stepshim")
		lab.Equal(t, "an exec as another user", h.sh(job, "umask", "-u", "1234"), "0022")
		h.Must("stop", job)
		lab.Equal(t, "status after TERM", h.Must("wait", job), "143")
	})
}

// orphan leaves a process to PID 1, and prints its state once it is no longer running. A step's
// own shim would adopt it, so it dies in a later step.
func orphan(h *host, id string) string {
	pid := h.sh(id, "sleep 1d >/dev/null 2>&1 & echo $!")
	return h.sh(id, `kill -9 `+pid+`; while grep -qs '^State:.[^Z]' /proc/`+pid+`/status; do :; done`) +
		h.sh(id, `grep -so zombie /proc/`+pid+`/status || echo reaped`)
}

func TestFirstProcessReaps(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		tree := h.tree("a")
		lab.Equal(t, "control", orphan(h, h.idle(tree, withoutRuntime)), "zombie")
		lab.Equal(t, "orphan", orphan(h, h.idle(tree, asJob)), "reaped")
		id := h.idle(tree, asJob, "--init")
		lab.Equal(t, "orphan with --init", orphan(h, id), "reaped")
		lab.Equal(t, "inits with --init", h.sh(id, "cat /proc/[0-9]*/comm | grep -c docker-init || true"), "0")
	})
}

func TestStreamsAndStatusAreTheCommands(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		tree := h.tree("a")
		// The runtime has things to say here: it takes a setuid bit away, and may be unable to map.
		const script = "touch armed; chmod 4755 armed; echo out; echo err >&2; exit 7"
		want := lab.Result{Stdout: "out\n", Stderr: "err\n", Status: 7}
		lab.Equal(t, "run", h.run(tree, script, asJob), want)
		contains(t, "the runtime's log", h.runtimeLog(), "armed")

		id := h.idle(tree, asJob)
		lab.Equal(t, "exec", h.Docker("exec", id, "sh", "-c", script), want)
		lab.Equal(t, "exec with a terminal", h.Docker("exec", "-t", id, "sh", "-c", "test -t 0 && echo tty"), lab.Result{Stdout: "tty\r\n"})
		cat := h.Command("exec", "-i", id, "cat")
		cat.Stdin = strings.NewReader("input")
		lab.Equal(t, "standard input", lab.Run(t, cat), lab.Result{Stdout: "input"})
		lab.Equal(t, "logs", h.Docker("logs", id), lab.Result{})
	})
}

func TestRestartedContainer(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		tree := h.tree("a")
		id := h.idle(tree)
		h.Must("restart", "--time=0", id)
		lab.Equal(t, "umask", h.sh(id, "mkdir -m 0 shut; umask"), "0022")
		h.Must("kill", id)
		h.Must("wait", id)
		lab.WantHandedBack(t, tree)
	})
}
