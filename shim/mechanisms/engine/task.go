package engine

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"stepshim/shim/mechanisms/report"

	"github.com/moby/moby/api/types/mount"
)

// A Task is work that needs root. It is done in this process if that is root, and
// otherwise by the same code in a helper that has only the directories it needs.
type Task[Request, Result any] struct {
	// Name is the hidden subcommand that calls [Task.Serve].
	Name string
	Run  func(Request) (Result, error)
}

type answer[Result any] struct {
	Result Result
	Error  string
}

// AsRoot carries the request out with root's rights, through the engine at host if need be.
func (t Task[Request, Result]) AsRoot(host string, request Request, mounts ...mount.Mount) (result Result, err error) {
	if os.Geteuid() == 0 {
		return t.Run(request)
	}
	e, err := Connect(host)
	if err != nil {
		return result, err
	}
	defer e.Close()
	return t.InHelper(e, request, mounts...)
}

// A prune can remove the helper's image, or the helper itself before it has started.
const helperTries = 5

// InHelper carries the request out in a helper. Mounts whose source does not exist are left out.
func (t Task[Request, Result]) InHelper(e Engine, request Request, mounts ...mount.Mount) (result Result, err error) {
	text, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	helper := Helper{Args: []string{t.Name, string(text)}}
	for _, m := range mounts {
		if _, err := os.Stat(m.Source); err == nil {
			helper.Mounts = append(helper.Mounts, m)
		}
	}
	var out []byte
	for range helperTries {
		if out, err = e.RunHelper(helper, os.Stderr); err == nil || errors.Is(err, report.ErrNoAnswer) || errors.Is(err, context.Canceled) {
			break
		}
	}
	var got answer[Result]
	switch {
	case err != nil:
	case json.Unmarshal(out, &got) != nil:
		err = errors.New("the helper container ended before its work did")
	case got.Error != "":
		err = errors.New(got.Error)
	}
	return got.Result, err
}

// Serve is a helper's side of [Task.AsRoot].
func (t Task[Request, Result]) Serve(args []string, out io.Writer) error {
	signal.Ignore(syscall.SIGPIPE) // the caller may be killed; the work goes on
	var request Request
	if err := json.Unmarshal([]byte(args[0]), &request); err != nil {
		return err
	}
	result, err := t.Run(request)
	got := answer[Result]{Result: result}
	if err != nil {
		got.Error = err.Error()
	}
	return json.NewEncoder(out).Encode(got)
}
