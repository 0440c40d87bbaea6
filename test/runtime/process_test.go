package runtime

import (
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestUmaskAndHome(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		tree := h.tree("a")
		equal(t, "control", h.sh(h.idle(tree, withoutRuntime), "echo $(umask) $HOME"), "0000 /root")

		const show = `echo $(umask) $(stat -c '%a %u' ~) $HOME $(ls ~)`
		first := h.Start(append([]string{"run", "--rm", "--name=job"}, h.containerArgs(tree, nil, "sh", "-c", "touch ~/note; "+show+"; exec sleep 1d")...)...)
		line := first.WaitLine("note")
		contains(t, "the first process", line, "0022 700 0 /")
		equal(t, "HOME is the image's", strings.Contains(line, "/root"), false)
		equal(t, "an exec", h.sh("job", show), strings.TrimSpace(line))
		equal(t, "an exec as another user", h.sh("job", "touch ~/mine; umask", "-u", "1234"), "0022")
		equal(t, "another job's HOME", succeeds(t, h.run(tree, "ls ~")), "")
		h.Must("stop", "job")
		equal(t, "status after TERM", first.Wait().Status, 143)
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
		equal(t, "control", orphan(h, h.idle(tree, withoutRuntime)), "zombie")
		equal(t, "orphan", orphan(h, h.idle(tree)), "reaped")
		id := h.idle(tree, "--init")
		equal(t, "orphan with --init", orphan(h, id), "reaped")
		equal(t, "inits with --init", h.sh(id, "cat /proc/[0-9]*/comm | grep -c docker-init || true"), "0")
	})
}

func TestStreamsAndStatusAreTheCommands(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		tree := h.tree("a")
		// The runtime has things to say here: it takes a setuid bit away, and may be unable to map.
		const script = "touch armed; chmod 4755 armed; echo out; echo err >&2; exit 7"
		want := lab.Result{Stdout: "out\n", Stderr: "err\n", Status: 7}
		equal(t, "run", h.run(tree, script), want)
		contains(t, "the runtime's log", h.runtimeLog(), "armed")

		id := h.idle(tree)
		equal(t, "exec", h.Docker("exec", id, "sh", "-c", script), want)
		equal(t, "exec with a terminal", h.Docker("exec", "-t", id, "sh", "-c", "test -t 0 && echo tty"), lab.Result{Stdout: "tty\r\n"})
		cat := h.Command("exec", "-i", id, "cat")
		cat.Stdin = strings.NewReader("input")
		equal(t, "standard input", lab.Run(t, cat), lab.Result{Stdout: "input"})
		equal(t, "logs", h.Docker("logs", id), lab.Result{})
	})
}

func TestRestartedContainer(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		tree := h.tree("a")
		id := h.idle(tree)
		h.Must("restart", "--time=0", id)
		equal(t, "umask", h.sh(id, "mkdir -m 0 shut; umask"), "0022")
		h.Must("kill", id)
		h.Must("wait", id)
		handedBack(t, tree)
	})
}
