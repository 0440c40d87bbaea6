// Package client runs the real Docker client for a step.
//
// The containers are made exactly as they would be without it, but for one label that
// says which job made them. If it cannot do its part it says nothing, and makes the
// call as it was given.
package client

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
)

// Docker is the name of the program that this one stands in for.
const Docker = "docker"

// Client is the real client. Path is "" if there is none.
type Client struct{ Path string }

// Find returns the first client on the search path that is not a link to stepshimctl.
func Find(search string) Client {
	for dir := range strings.SplitSeq(search, ":") {
		candidate := filepath.Join(dir, Docker)
		target, err := filepath.EvalSymlinks(candidate)
		if err != nil || !filepath.IsAbs(dir) || isThisProgram(target) {
			continue
		}
		if _, err := exec.LookPath(candidate); err == nil {
			return Client{candidate}
		}
	}
	return Client{}
}

// isThisProgram recognises any copy of it, and this one under any name.
func isThisProgram(path string) bool {
	self, _ := os.Executable() // then the name must tell
	return path == self || filepath.Base(path) == "stepshimctl"
}

// Engine returns the address of the engine that the client talks to.
func (c Client) Engine() string {
	if host := os.Getenv("DOCKER_HOST"); host != "" {
		return host
	}
	// Rootless engines are often chosen by a context.
	out, _ := exec.Command(c.Path, "context", "inspect", "--format", "{{.Endpoints.docker.Host}}").Output()
	return cmp.Or(strings.TrimSpace(string(out)), "unix:///var/run/docker.sock")
}

// Become replaces this process by the client.
func (c Client) Become(args []string) int {
	err := fs.ErrNotExist
	if c.Path != "" {
		err = syscall.Exec(c.Path, append([]string{Docker}, args...), os.Environ())
	}
	report.Log{}.Printf("this is stepshim's stand-in for docker, and it cannot run the real one: %v; put that on the PATH too", err)
	return process.StatusNotFound
}

// Call runs the client to its end, and returns its status. It dies with this process.
func (c Client) Call(args []string, stdin *os.File, stdout io.Writer) int {
	cmd := c.Command(args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		report.Log{}.Printf("%v", err)
		return process.StatusNotFound
	}
	_ = cmd.Wait() // the state tells
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return process.StatusSignal + int(status.Signal())
	}
	return cmd.ProcessState.ExitCode()
}

// Command returns a call of the client, which dies with this process.
func (c Client) Command(args []string) *exec.Cmd {
	runtime.LockOSThread() // the death signal is tied to the thread
	cmd := exec.Command(c.Path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
