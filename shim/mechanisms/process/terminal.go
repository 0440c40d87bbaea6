package process

import "golang.org/x/sys/unix"

// A terminal is a descriptor for the controlling terminal, or -1.
type terminal int

func openTerminal() terminal {
	if fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NOCTTY, 0); err == nil {
		return terminal(fd)
	}
	return -1
}

func (t terminal) heldBy(group int) bool {
	if t < 0 {
		return false
	}
	foreground, err := unix.IoctlGetUint32(int(t), unix.TIOCGPGRP)
	return err == nil && int(foreground) == group
}

func (t terminal) isOurs() bool { return t.heldBy(unix.Getpgrp()) }

func (t terminal) giveTo(group int) {
	_ = unix.IoctlSetPointerInt(int(t), unix.TIOCSPGRP, group) // A terminal that has hung up needs no owner.
}

// TookCtrlC reports whether a command that has ended with status was interrupted from
// the terminal, which then signalled its group alone.
func (c *Child) TookCtrlC(status int) bool {
	return status == StatusSignal+int(unix.SIGINT) && !c.sentInterrupt && c.terminal.isOurs()
}

// InterruptGroup does what Ctrl-C does to this process and its group.
func InterruptGroup() {
	setAction(unix.SIGINT, &sigaction{handler: sigDefault})
	_ = unix.Kill(0, unix.SIGINT) // a process may always signal itself
}
