package lab

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience bounds each wait for a process, so that a hang is reported with its output.
var Patience = 5 * time.Minute

// pipeDelay is how long the runner waits for pipes that a daemon holds.
const pipeDelay = 5 * time.Second

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int // 128+n after signal n
}

func (r Result) String() string {
	return fmt.Sprintf("status %d\nstdout: %s\nstderr: %s", r.Status, r.Stdout, r.Stderr)
}

// Proc is a running command whose output is being collected.
type Proc struct {
	Cmd *exec.Cmd

	t              T
	done           chan struct{}
	status         int         // Set before done is closed.
	step           *tracedStep // Only a job's steps have one.
	mu             sync.Mutex
	stdout, stderr stream
	grew           chan struct{} // Closed and replaced at each write.
}

type stream struct {
	proc *Proc
	text strings.Builder
	seen int // How far WaitLine has read.
}

func (s *stream) Write(b []byte) (int, error) {
	s.proc.mu.Lock()
	defer s.proc.mu.Unlock()
	close(s.proc.grew)
	s.proc.grew = make(chan struct{})
	return s.text.Write(b)
}

// collect takes in all of r. It passes each line to onLine, if there is one, before WaitLine can see it.
func (s *stream) collect(r io.Reader, onLine func(string)) {
	var pending []byte
	for buffer, err := make([]byte, 32<<10), error(nil); err == nil; {
		var n int
		if n, err = r.Read(buffer); onLine != nil {
			pending = append(pending, buffer[:n]...)
			whole := bytes.LastIndexAny(pending, "\r\n") + 1
			if err != nil {
				whole = len(pending)
			}
			for _, line := range lines(string(pending[:whole])) {
				onLine(line)
			}
			pending = pending[whole:]
		}
		_, _ = s.Write(buffer[:n]) // It never fails.
	}
}

// Command prepares a program to run as uid, in the group of that number and no other.
func Command(uid int, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
	return cmd
}

// Run runs cmd to its end.
func Run(t T, cmd *exec.Cmd) Result { t.Helper(); return launch(t, cmd).Wait() }

// Start starts cmd, and kills it if it outlasts t.
func Start(t T, cmd *exec.Cmd) *Proc {
	t.Helper()
	p := launch(t, cmd)
	t.Cleanup(p.kill)
	return p
}

func newProc(t T, cmd *exec.Cmd) *Proc {
	p := &Proc{Cmd: cmd, t: t, done: make(chan struct{}), grew: make(chan struct{})}
	p.stdout.proc, p.stderr.proc = p, p
	return p
}

// failedProc stands for a command that could not be started.
func failedProc(t T, cmd *exec.Cmd, err error) *Proc {
	p := newProc(t, cmd)
	p.fail(err)
	close(p.done)
	return p
}

func (p *Proc) fail(err error) {
	fmt.Fprintln(&p.stderr, err)
	p.status = max(p.status, 1)
}

func exitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func launch(t T, cmd *exec.Cmd) *Proc {
	t.Helper()
	scratch(t)
	p := newProc(t, cmd)
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = pipeDelay
	check(t, cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // The status says it all.
		p.status = exitStatus(cmd.ProcessState.Sys().(syscall.WaitStatus))
	}()
	return p
}

// Done is closed when the command has ended.
func (p *Proc) Done() <-chan struct{} { return p.done }

// Signal signals the command alone, if it still runs.
func (p *Proc) Signal(s os.Signal) {
	if p.Cmd.Process != nil {
		_ = p.Cmd.Process.Signal(s)
	}
}

func (p *Proc) kill() { p.Signal(syscall.SIGKILL) }

// Output returns what the command has written so far.
func (p *Proc) Output() Result {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Result{Stdout: p.stdout.text.String(), Stderr: p.stderr.text.String()}
}

func (p *Proc) hasEnded() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *Proc) endsWithin(limit time.Duration) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(limit):
		return false
	}
}

// Wait waits for the command's end.
func (p *Proc) Wait() Result {
	p.t.Helper()
	if !p.endsWithin(Patience) {
		p.kill()
		p.t.Fatalf("run %s: no end after %v\n%v", p.Cmd, Patience, p.Output())
	}
	r := p.Output()
	r.Status = p.status
	return r
}

// Must waits for the command to succeed, and returns its standard output, trimmed.
func (p *Proc) Must() string {
	p.t.Helper()
	r := p.Wait()
	if r.Status != 0 {
		p.t.Fatalf("run %s: %v", p.Cmd, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// Cancel ends the command as the runner ends a step: INT, TERM and KILL, to that one process.
func (p *Proc) Cancel() Result {
	p.t.Helper()
	p.interrupt()
	return p.escalate()
}

func (p *Proc) interrupt() {
	if p.step != nil && p.Cmd.Process != nil {
		p.step.interrupted(p.Cmd.Process.Pid)
	}
	p.Signal(syscall.SIGINT)
}

// CancelAtOnce is [Proc.Cancel] for a host step whose shell waits for a child, without the 12 seconds
// in which nothing happens: the shell sits out the INT and dies of the TERM, and the child, which gets
// neither, keeps the pipes.
func (p *Proc) CancelAtOnce() {
	p.t.Helper()
	p.interrupt()
	p.Signal(syscall.SIGTERM)
	p.AwaitExit()
	if p.step != nil {
		p.step.ended(128 + int(syscall.SIGTERM))
	}
}

// TimeOut is [Proc.CancelAtOnce] for a step that has used up its timeout-minutes. That fails the step,
// and does not cancel the job.
func (p *Proc) TimeOut() {
	p.t.Helper()
	p.step.timedOut.Store(true)
	p.CancelAtOnce()
}

// AwaitExit waits for the command alone, where [Proc.Wait] also waits a while for the pipes that its
// orphans hold.
func (p *Proc) AwaitExit() {
	p.t.Helper()
	if p.Cmd.Process == nil {
		return
	}
	_ = p.Cmd.Process.WithHandle(func(pidfd uintptr) { // It fails only if the process has been reaped.
		if !exitsWithin(int(pidfd), Patience) {
			p.t.Fatalf("run %s: no end after %v\n%v", p.Cmd, Patience, p.Output())
		}
	})
}

// escalate is what follows the INT of a cancel.
func (p *Proc) escalate() Result {
	p.t.Helper()
	if !p.endsWithin(7500 * time.Millisecond) {
		if p.Signal(syscall.SIGTERM); !p.endsWithin(2500 * time.Millisecond) {
			p.kill()
		}
	}
	return p.Wait()
}

// WaitLine returns the next whole line, on either stream, that contains text.
func (p *Proc) WaitLine(text string) string {
	p.t.Helper()
	line, err := p.awaitLine(text)
	check(p.t, err)
	return line
}

func (p *Proc) awaitLine(texts ...string) (string, error) {
	limit := time.After(Patience)
	for over := false; ; {
		p.mu.Lock()
		line, found := p.stdout.next(texts)
		if !found {
			line, found = p.stderr.next(texts)
		}
		grew := p.grew
		p.mu.Unlock()
		if found {
			return line, nil
		}
		if over {
			return "", fmt.Errorf("run %s: no line with %q\n%v", p.Cmd, texts, p.Output())
		}
		select {
		case <-grew:
		case <-p.done:
			over = true
		case <-limit:
			over = true
		}
	}
}

func (s *stream) next(texts []string) (string, bool) {
	end := s.seen
	for line := range strings.Lines(s.text.String()[s.seen:]) {
		end += len(line)
		for _, text := range texts {
			if strings.HasSuffix(line, "\n") && strings.Contains(line, text) {
				s.seen = end
				return strings.TrimRight(line, "\r\n"), true
			}
		}
	}
	return "", false
}
