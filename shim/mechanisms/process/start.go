package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
)

// Exit statuses, as shells and docker run use them.
const (
	StatusFailed        = 125
	StatusNotExecutable = 126
	StatusNotFound      = 127
	StatusSignal        = 128
)

// Command is what to run, and how.
type Command struct {
	Args []string
	Env  Env
	// User, if set, is who the command runs as. The shim keeps its own IDs.
	User *syscall.Credential
	// ChildOnly forwards signals to the command, not to its process group.
	ChildOnly bool
	// DiesWithShim is for a caller that takes the shim for the command, and may kill it.
	DiesWithShim bool
}

// Child is a running command.
type Child struct {
	PID      int
	target   int // This is what kill(2) is given: the PID, or its group.
	signals  *Signals
	terminal terminal
	// These say that SIGINT, and that any request to end, was forwarded to it.
	sentInterrupt, askedToEnd bool
}

// StartError says why a command never ran, and which status stands for that.
type StartError struct {
	Status int
	Err    error
}

func (e *StartError) Error() string { return e.Err.Error() }
func (e *StartError) Unwrap() error { return e.Err }

// Interrupted returns a queued request to end, or 0. It discards the other
// signals, which came before there was a command to send them to.
func (s *Signals) Interrupted() unix.Signal {
	for _, sig := range s.take() {
		if Terminates(sig) {
			return sig
		}
	}
	return 0
}

// Start runs cmd, and makes the shim the parent of its orphans.
func (s *Signals) Start(cmd Command) (*Child, *StartError) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Emulators lack this, and then init reaps.
	tty := openTerminal()
	attr := &syscall.ProcAttr{
		Env:   cmd.Env,
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Credential: cmd.User, Foreground: tty.isOurs(), Ctty: int(tty)},
	}
	if cmd.DiesWithShim {
		attr.Sys.Pdeathsig = unix.SIGKILL
	}
	pid, err := spawn(cmd, func(path string, args []string) (int, error) { return syscall.ForkExec(path, args, attr) })
	s.catchIgnored()
	// The shim is in the background now, and must still be able to write.
	if tty >= 0 {
		setAction(unix.SIGTTOU, &sigaction{handler: sigIgnore})
	}
	if err != nil {
		if attr.Sys.Foreground {
			tty.giveTo(unix.Getpgrp())
		}
		return nil, startError(cmd, err)
	}
	child := &Child{PID: pid, target: -pid, signals: s, terminal: tty}
	if cmd.ChildOnly {
		child.target = pid
	}
	// The far end of a pipe must see it close when the command closes it.
	// Standard error stays, for the shim's messages.
	Release(unix.Stdin, unix.Stdout)
	return child, nil
}

// Become replaces this process by cmd, and returns only if it cannot.
func Become(cmd Command) *StartError {
	_, err := spawn(cmd, func(path string, args []string) (int, error) { return 0, syscall.Exec(path, args, cmd.Env) })
	return startError(cmd, err)
}

// An executor runs the program at path, and returns its PID.
type executor func(path string, args []string) (int, error)

// spawn follows execvp(3), from which os/exec differs in ways that scripts notice.
func spawn(cmd Command, run executor) (int, error) {
	failure := error(unix.ENOENT)
	for _, path := range candidates(cmd.Args[0], cmd.Env) {
		pid, err := tryPath(path, cmd.Args, run)
		if tryNext := isMissing(err) || errors.Is(err, unix.EACCES); !tryNext {
			return pid, err
		}
		if !errors.Is(failure, unix.EACCES) {
			failure = err
		}
	}
	return 0, failure
}

func isMissing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

func tryPath(path string, args []string, run executor) (int, error) {
	// A check is cheaper than a fork that fails.
	if err := unix.Access(path, unix.F_OK); isMissing(err) {
		return 0, err
	}
	pid, err := run(path, args)
	if errors.Is(err, unix.ENOEXEC) && isText(path) {
		return run("/bin/sh", append([]string{"sh", "--", path}, args[1:]...))
	}
	return pid, err
}

// isText keeps a program for another processor from being read as a script.
func isText(path string) bool {
	content, err := inode.ReadFile(path)
	firstLine, _, _ := strings.Cut(string(content), "\n")
	return err == nil && !strings.Contains(firstLine, "\x00")
}

// IsOnPath reports whether env's search path has one of the programs.
func IsOnPath(env Env, programs ...string) bool {
	return slices.ContainsFunc(programs, func(name string) bool {
		return slices.ContainsFunc(candidates(name, env), func(path string) bool { return unix.Access(path, unix.X_OK) == nil })
	})
}

func candidates(name string, env Env) []string {
	if name == "" || strings.Contains(name, "/") {
		return []string{name}
	}
	search, set := env.Lookup("PATH")
	if !set {
		search = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	}
	paths := strings.Split(search, ":")
	for i, dir := range paths {
		paths[i] = cmp.Or(dir, ".") + "/" + name // It is not cleaned, since ".." may follow a link.
	}
	return paths
}

func startError(cmd Command, err error) *StartError {
	status := StatusNotExecutable
	switch {
	case errors.Is(err, fs.ErrNotExist):
		status = StatusNotFound
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.ENOMEM), errors.Is(err, unix.EMFILE):
		status = StatusFailed
	case cmd.User != nil && (errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL)):
		status = StatusFailed
		err = fmt.Errorf("become %d:%d: %w; --user needs CAP_SETUID, CAP_SETGID and IDs that exist in this user namespace", cmd.User.Uid, cmd.User.Gid, err)
	}
	return &StartError{status, inode.PathError("run", cmd.Args[0], err)}
}

// Release puts /dev/null in place of the shim's own standard descriptors.
func Release(fds ...int) {
	if null, err := unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
		for _, fd := range fds {
			_ = unix.Dup3(null, fd, 0)
		}
		_ = unix.Close(null)
	}
}

// inheritedDescriptors returns those above standard error that an exec would
// pass on. Whatever the shim or its runtime opens is close-on-exec.
func inheritedDescriptors() (fds []int) {
	dir, err := inode.OpenPath("/proc/self/fd")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Names()
	for _, name := range names {
		fd, _ := strconv.Atoi(name)
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if survivesExec := err == nil && flags&unix.FD_CLOEXEC == 0; survivesExec && fd > unix.Stderr {
			fds = append(fds, fd)
		}
	}
	return fds
}

// Detach starts this program again in a session of its own, with no
// environment and no descriptor but held, which becomes its standard input.
func Detach(held int, args ...string) (int, error) {
	closed := ^uintptr(0)
	files := []uintptr{uintptr(held), closed, closed}
	for _, fd := range inheritedDescriptors() {
		for len(files) <= fd {
			files = append(files, closed)
		}
	}
	pid, err := syscall.ForkExec("/proc/self/exe", args, &syscall.ProcAttr{Dir: "/", Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
	return pid, inode.PathError("run", "/proc/self/exe", err)
}
