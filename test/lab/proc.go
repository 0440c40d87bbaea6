package lab

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience bounds each wait for a process, so that a hang is reported with its output.
var Patience = 5 * time.Minute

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

// Command prepares a program to run as uid, in the group of that number and no other.
func Command(uid int, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
	return cmd
}

// Run runs cmd to its end.
func Run(t T, cmd *exec.Cmd) Result { t.Helper(); return launch(t, cmd, nil).Wait() }

// Start starts cmd, and kills it if it outlasts t.
func Start(t T, cmd *exec.Cmd) *Proc {
	t.Helper()
	p := launch(t, cmd, nil)
	t.Cleanup(p.kill)
	return p
}

// launch calls exited, if there is one, before anyone learns of the command's end.
func launch(t T, cmd *exec.Cmd, exited func()) *Proc {
	t.Helper()
	scratch(t)
	p := &Proc{Cmd: cmd, t: t, done: make(chan struct{}), grew: make(chan struct{})}
	p.stdout.proc, p.stderr.proc = p, p
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = 5 * time.Second // As long as the runner waits for pipes that a daemon holds.
	check(t, cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // Wait reads the status from cmd.
		if exited != nil {
			exited()
		}
	}()
	return p
}

// Done is closed when the command has ended.
func (p *Proc) Done() <-chan struct{} { return p.done }

// Signal signals the command alone, if it still runs.
func (p *Proc) Signal(s os.Signal) { _ = p.Cmd.Process.Signal(s) }

func (p *Proc) kill() { p.Signal(syscall.SIGKILL) }

// Output returns what the command has written so far.
func (p *Proc) Output() Result {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Result{Stdout: p.stdout.text.String(), Stderr: p.stderr.text.String()}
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
	r, status := p.Output(), p.Cmd.ProcessState.Sys().(syscall.WaitStatus)
	if r.Status = status.ExitStatus(); status.Signaled() {
		r.Status = 128 + int(status.Signal())
	}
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
	if p.Signal(syscall.SIGINT); !p.endsWithin(7500 * time.Millisecond) {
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
