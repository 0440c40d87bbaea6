package engine

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/mount"
)

// A Task is work that needs root. It is done in this process if that is root, and
// otherwise by the same code in a helper that has only the directories it needs.
type Task[Request, Result any] struct {
	// Name is the hidden subcommand that calls [Task.Serve].
	Name string
	Run  func(Request) (Result, error)
	// SeesProcesses is as in [Helper].
	SeesProcesses bool
}

type order[Request any] struct {
	Request Request
	// StartBy is before the caller can have given up. An engine that was hung may start the
	// helper long afterwards, when the directories are another job's.
	StartBy time.Time
	// Seen holds the mounts, so that the helper works in no other directory of the same path.
	Seen Sightings
}

type answer[Result any] struct {
	Result    Result
	Error     string
	NotShared NotShared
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

// InHelper carries the request out in a helper. Mounts whose source does not exist are left out.
// If the engine does not have one of the others, it does nothing, and fails with [NotShared].
func (t Task[Request, Result]) InHelper(e Engine, request Request, mounts ...mount.Mount) (Result, error) {
	var got answer[Result]
	err := retry(func() (err error) {
		got, err = t.try(e, request, mounts)
		return err
	})
	switch {
	case err != nil:
	case got.NotShared != "":
		err = got.NotShared
	case got.Error != "":
		err = errors.New(got.Error)
	}
	return got.Result, err
}

func (t Task[Request, Result]) try(e Engine, request Request, mounts []mount.Mount) (got answer[Result], err error) {
	helper := Helper{SeesProcesses: t.SeesProcesses}
	given := order[Request]{Request: request, StartBy: time.Now().Add(patience)}
	given.Seen, helper.Mounts = Sight(mounts...)
	text, err := json.Marshal(given)
	if err != nil {
		return got, err
	}
	helper.Args = []string{t.Name, string(text)}
	out, err := e.RunHelper(helper, os.Stderr)
	if err == nil && json.Unmarshal(out, &got) != nil {
		err = errors.New("the helper container ended before its work did")
	}
	return got, err
}

// Serve is a helper's side of [Task.InHelper].
func (t Task[Request, Result]) Serve(args []string, out io.Writer) error {
	signal.Ignore(syscall.SIGPIPE) // the caller may be killed; the work goes on
	var given order[Request]
	if err := json.Unmarshal([]byte(args[0]), &given); err != nil {
		return err
	}
	if time.Now().After(given.StartBy) {
		return errors.New("the engine has started the helper container too late")
	}
	if path := given.Seen.FirstUnshared(); path != "" {
		return json.NewEncoder(out).Encode(answer[Result]{NotShared: path})
	}
	result, err := t.Run(given.Request)
	got := answer[Result]{Result: result}
	if err != nil {
		got.Error = err.Error()
	}
	return json.NewEncoder(out).Encode(got)
}
