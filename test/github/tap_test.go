package github_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"stepshim/test/lab"
)

// A tap passes a runner's calls on to its engine unchanged. It counts them, and can hold one back at
// an instant that no timing could be sure to hit.
type tap struct {
	requests atomic.Int64

	mu     sync.Mutex
	text   string
	action func()
}

func newTap(t *testing.T, r *lab.Runner) *tap {
	socket := lab.Dir(t, 0) + "/docker.sock"
	listener, err := net.Listen("unix", socket)
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	must(t, os.Chown(socket, lab.UID, lab.UID))
	addEnv(t, r, "DOCKER_HOST=unix://"+socket)
	tap := &tap{}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go tap.serve(client, r.Engine.Socket)
		}
	}()
	return tap
}

// once holds back the next request or answer whose first line has text, until action has returned.
func (tap *tap) once(text string, action func()) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	tap.text, tap.action = text, action
}

// serve leaves it to the client to report a broken connection.
func (tap *tap) serve(client net.Conn, socket string) {
	defer client.Close()
	engine, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return
	}
	defer engine.Close()
	go func() {
		_, _ = io.Copy(engine, io.TeeReader(client, tap))
		_ = engine.CloseWrite()
	}()
	_, _ = io.Copy(client, io.TeeReader(engine, tap))
}

// Write sees each part of a request or an answer before its receiver does.
func (tap *tap) Write(part []byte) (int, error) {
	line, _, _ := bytes.Cut(part, []byte("\r\n"))
	if bytes.HasSuffix(line, []byte(" HTTP/1.1")) {
		tap.requests.Add(1)
	}
	if action := tap.take(line); action != nil {
		action()
	}
	return len(part), nil
}

func (tap *tap) take(line []byte) (action func()) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	if bytes.Contains(line, []byte(tap.text)) {
		action, tap.action = tap.action, nil
	}
	return action
}
