package process

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// CancelTimeout is how long a cancelled command has before it is killed.
// GitHub's runner waits ten seconds for a step, and the clean-up needs some.
const CancelTimeout = 5 * time.Second

// A Lifeline ties a command to a client on the host, which docker exec does
// not. It is the read end of a pipe. A byte is a signal that cancels the
// command; the end of the stream means that the client is gone.
type Lifeline int

// NoLifeline is the Lifeline of a command that has none.
const NoLifeline Lifeline = -1

// TakeLifeline takes standard input as the lifeline. In its place the command gets what Docker
// gives for no input: an empty pipe after exec -i, and otherwise /dev/null.
func TakeLifeline(emptyPipe bool) (Lifeline, error) {
	fd, err := unix.FcntlInt(uintptr(unix.Stdin), unix.F_DUPFD_CLOEXEC, unix.Stderr+1)
	var pipe [2]int
	if emptyPipe && unix.Pipe2(pipe[:], unix.O_CLOEXEC) == nil {
		_ = unix.Dup3(pipe[0], unix.Stdin, 0) // Both descriptors are open.
		_, _ = unix.Close(pipe[0]), unix.Close(pipe[1])
	} else {
		Release(unix.Stdin)
	}
	if err = cmp.Or(err, unix.SetNonblock(fd, true)); err != nil {
		return NoLifeline, err
	}
	return Lifeline(fd), nil
}

// read returns the signals that the client has sent. If the client is gone it
// adds TERM, and l becomes NoLifeline.
func (l *Lifeline) read() []unix.Signal {
	signals, closed := readSignals(int(*l))
	if closed {
		signals, *l = append(signals, unix.SIGTERM), NoLifeline
	}
	return signals
}

// Outcome is how a command ended.
type Outcome struct {
	// Status is the exit code, or 128 plus the fatal signal.
	Status int
	// Cancelled is set if the lifeline asked for the end.
	Cancelled bool
	// AskedToEnd is set if any signal that [Terminates] was passed on to it.
	AskedToEnd bool
}

// Wait forwards signals and reaps orphans until the command ends.
func (c *Child) Wait(lifeline Lifeline) Outcome {
	var killAt time.Time
	closeAt := time.Now().Add(closeInheritedAfter)
	var cancelled bool
	var lifelineReady bool
	for {
		if lifelineReady {
			signals := lifeline.read()
			c.forward(signals)
			if len(signals) > 0 && !cancelled {
				cancelled, killAt = true, time.Now().Add(CancelTimeout)
			}
		}
		c.forward(c.signals.take())
		if status, ended := c.reap(); ended {
			if c.terminal.heldBy(c.PID) {
				c.terminal.giveTo(unix.Getpgrp())
			}
			return Outcome{status, cancelled, c.askedToEnd}
		}
		if isDue(killAt) {
			c.forward([]unix.Signal{unix.SIGKILL})
			killAt = time.Time{}
		}
		if isDue(closeAt) {
			closeInherited()
			closeAt = time.Time{}
		}
		lifelineReady = c.signals.await(int(lifeline), cmp.Or(closeAt, killAt))
	}
}

func isDue(deadline time.Time) bool { return !deadline.IsZero() && time.Now().After(deadline) }

// closeInheritedAfter spares the shortest commands the cost of listing /proc/self/fd.
const closeInheritedAfter = 5 * time.Millisecond

// closeInherited closes the shim's copies of the command's extra descriptors, so
// that the far end of a pipe sees it close when the command closes it.
func closeInherited() {
	for _, fd := range inheritedDescriptors() {
		_ = unix.Close(fd)
	}
}

func (c *Child) forward(signals []unix.Signal) {
	for _, sig := range signals {
		if sig == unix.SIGCHLD {
			continue
		}
		if sig == unix.SIGCONT && c.terminal.isOurs() { // The shell's fg has given the shim the terminal.
			c.terminal.giveTo(c.PID)
		}
		c.askedToEnd = c.askedToEnd || Terminates(sig)
		c.sentInterrupt = c.sentInterrupt || sig == unix.SIGINT
		// A command that has joined another group still gets its signals.
		if errors.Is(unix.Kill(c.target, sig), unix.ESRCH) {
			_ = unix.Kill(c.PID, sig)
		}
	}
}

// reap collects every child that has changed state, since SIGCHLDs merge.
func (c *Child) reap() (status int, ended bool) {
	for {
		var ws unix.WaitStatus
		pid, err := unix.Wait4(-1, &ws, unix.WNOHANG|unix.WUNTRACED|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case pid <= 0:
			return 0, false
		case pid != c.PID:
		case ws.Stopped():
			c.stopWithCommand(ws.StopSignal())
		case ws.Signaled():
			return StatusSignal + int(ws.Signal()), true
		default:
			return ws.ExitStatus(), true
		}
	}
}

// stoppedByTerminal reports whether sig is likely the terminal's: Ctrl-Z in the
// foreground, or its answer to a use from the background.
func (c *Child) stoppedByTerminal(sig unix.Signal) bool {
	if sig == unix.SIGTSTP {
		return c.terminal.heldBy(c.PID)
	}
	return c.terminal >= 0 && !c.terminal.heldBy(c.PID) && !c.terminal.isOurs()
}

// stopWithCommand shows the shell above that its job has stopped. Where there is no
// such shell the kernel discards the signal, as it would have for the bare
// command, and the command goes on.
func (c *Child) stopWithCommand(sig unix.Signal) {
	if sig == unix.SIGSTOP {
		return
	}
	// Sent to this thread, the signal takes effect before the call returns.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	old := setAction(sig, &sigaction{handler: sigIgnore})
	if c.stoppedByTerminal(sig) { // The signal was meant for the rest of the shim's pipeline too.
		_ = unix.Kill(0, sig)
	}
	setAction(sig, &sigaction{handler: sigDefault})
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), sig)
	setAction(sig, &old)

	pending := c.signals.take()
	// After TTIN or TTOU, going on in the background would only stop it again.
	if sig == unix.SIGTSTP && !slices.Contains(pending, unix.SIGCONT) {
		pending = append(pending, unix.SIGCONT)
	}
	c.forward(pending)
}
