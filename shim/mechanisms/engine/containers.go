package engine

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"stepshim/shim/mechanisms/report"
)

// List lists all containers that pass the filters, running or not.
func (e Engine) List(filters client.Filters) ([]container.Summary, error) {
	list, err := Ask(e, func(ctx context.Context) (client.ContainerListResult, error) {
		return e.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	})
	return list.Items, err
}

// Inspect describes a container.
func (e Engine) Inspect(id string) (container.InspectResponse, error) {
	found, err := About(e, e.ContainerInspect, id, client.ContainerInspectOptions{})
	return found.Container, err
}

// Start starts a container.
func (e Engine) Start(id string) error {
	_, err := About(e, e.ContainerStart, id, client.ContainerStartOptions{})
	return err
}

// Exec runs a command as root in a container, and returns its exit status.
func (e Engine) Exec(id string, command []string, out io.Writer, env ...string) (int, error) {
	created, err := About(e, e.ExecCreate, id, client.ExecCreateOptions{User: "0:0", Cmd: command, Env: env, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return 0, err
	}
	stream, err := About(e, e.ExecAttach, created.ID, client.ExecAttachOptions{})
	if err == nil {
		err = e.copyOutput(id, stream.HijackedResponse, out, out)
	}
	if err != nil {
		return 0, err
	}
	state, err := About(e, e.ExecInspect, created.ID, client.ExecInspectOptions{})
	return state.ExitCode, err
}

// copyOutput reads the output of a process in the container id to its end. That may
// rightly take long, so the deadline is on a request that it repeats meanwhile. Listing
// the container's processes needs containerd as well as dockerd.
func (e Engine) copyOutput(id string, stream client.HijackedResponse, stdout, stderr io.Writer) error {
	const pause = 3 * time.Second
	defer stream.Close()
	copied := make(chan error, 1)
	go func() {
		_, err := stdcopy.StdCopy(stdout, stderr, stream.Reader)
		copied <- err
	}()
	for {
		select {
		case err := <-copied:
			return err
		case <-e.ctx.Done():
			stream.Close()
			<-copied
			return context.Cause(e.ctx)
		case <-time.After(pause):
			_, _ = About(e, e.ContainerTop, id, client.ContainerTopOptions{}) // a refusal is an answer too
		}
	}
}

// Remove kills and removes a container, and returns once it has stopped. One
// that is already gone is no error. withVolumes also removes its anonymous volumes.
func (e Engine) Remove(id string, withVolumes bool) error {
	_, err := About(e, e.ContainerRemove, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: withVolumes})
	if cerrdefs.IsConflict(err) { // someone else is removing it
		_, err = Ask(e, func(ctx context.Context) (any, error) {
			wait := e.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: container.WaitConditionRemoved})
			select {
			case <-wait.Result:
				return nil, nil
			case err := <-wait.Error:
				return nil, err
			}
		})
	}
	return UnlessGone(err)
}

// UnlessGone returns nil for the error that says that an object does not exist.
func UnlessGone(err error) error {
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// IsHelper reports whether these are the labels of one of stepshim's own containers.
func IsHelper(labels map[string]string) bool { return labels[helperLabel] != "" }

// Name returns what users call c.
func Name(c container.Summary) string {
	for _, name := range c.Names {
		if isOwnName := strings.Count(name, "/") == 1; isOwnName { // the others are links
			return name[1:]
		}
	}
	return c.ID[:12]
}

// Follow calls seen for each event of the given actions on containers, from since on.
// With an until it returns there. Otherwise it calls subscribed once the engine has
// accepted the request, and returns only when the engine goes away.
func (e Engine) Follow(since, until time.Time, actions []string, subscribed func(), seen func(events.Message)) error {
	options := client.EventsListOptions{Since: since.Format(time.RFC3339Nano), Filters: client.Filters{}.Add("type", "container").Add("event", actions...)}
	read := func(stream client.EventsResult) error {
		for {
			select {
			case message := <-stream.Messages:
				seen(message)
			case err := <-stream.Err:
				return err
			}
		}
	}
	if until.IsZero() {
		stream, _ := Ask(e, func(ctx context.Context) (client.EventsResult, error) { return e.Events(ctx, options), nil })
		if len(stream.Err) == 0 {
			subscribed()
		}
		return read(stream)
	}
	options.Until = until.Format(time.RFC3339Nano)
	_, err := Ask(e, func(ctx context.Context) (any, error) { return nil, read(e.Events(ctx, options)) })
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Listen attaches to a container that is about to start. await returns once that has written
// text as its first line, which costs far less than an exec.
func (e Engine) Listen(id string) (await func(text string) error, err error) {
	stream, err := About(e, e.ContainerAttach, id, client.ContainerAttachOptions{Stream: true, Stdout: true})
	return func(text string) error {
		defer stream.Close()
		line, err := Ask(e, func(ctx context.Context) (string, error) {
			defer context.AfterFunc(ctx, stream.Close)()
			return stream.Reader.ReadString('\n')
		})
		if !strings.Contains(line, text) && !errors.Is(err, report.ErrNoAnswer) {
			return errors.New("the container's first process has exited")
		}
		return err
	}, err
}
