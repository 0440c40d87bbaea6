// Package engine is the host tool's way to the Docker engine.
//
// Each request has a deadline. Once the engine has missed one, the connection is given
// up and all later requests fail at once, so a caller loses that time only once.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/report"
)

// patience is how long the engine may take to answer. A job can wait for one clean-up
// to run out of it, and then do so itself, within half a minute.
const patience = 12 * time.Second

// Engine is a connection to a Docker engine. Its requests are made through [Ask].
type Engine struct {
	*client.Client
	ctx    context.Context
	giveUp context.CancelCauseFunc
}

// Ask makes one request of e, with its deadline.
func Ask[Answer any](e Engine, request func(context.Context) (Answer, error)) (Answer, error) {
	defer time.AfterFunc(patience, func() { e.giveUp(report.ErrNoAnswer) }).Stop()
	answer, err := request(e.ctx)
	if err != nil {
		err = cmp.Or(context.Cause(e.ctx), err)
	}
	return answer, err
}

// About is [Ask] for a request about one object, such as e.ContainerStart.
func About[Options, Answer any](e Engine, request func(context.Context, string, Options) (Answer, error), id string, options Options) (Answer, error) {
	return Ask(e, func(ctx context.Context) (Answer, error) { return request(ctx, id, options) })
}

// Connect reaches the engine at host, or with "" at $DOCKER_HOST or the default
// socket. Its error names the socket and the cure.
func Connect(host string) (Engine, error) {
	host = strings.TrimSpace(cmp.Or(host, os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost)) // as the docker client does
	options := []client.Opt{client.WithHost(host)}
	if strings.HasPrefix(host, "ssh://") {
		return Engine{}, fmt.Errorf("reach Docker at %s: it is on another machine; use an engine on this one", host)
	} else if !strings.HasPrefix(host, "unix://") { // a step may set these for some other engine
		options = append([]client.Opt{client.WithTLSClientConfigFromEnv()}, options...)
	}
	c, err := client.New(options...)
	if err != nil {
		return Engine{}, fmt.Errorf("reach Docker at %s: %w; check DOCKER_HOST", host, err)
	}
	e := Engine{Client: c}
	e.ctx, e.giveUp = context.WithCancelCause(context.Background())
	_, err = Ask(e, func(ctx context.Context) (client.PingResult, error) {
		return c.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
	})
	if errors.Is(err, report.ErrNoAnswer) {
		return Engine{}, fmt.Errorf("reach Docker at %s: %w; %s", c.DaemonHost(), err, report.ErrNoAnswer.Cure)
	} else if err != nil {
		return Engine{}, fmt.Errorf("reach Docker at %s: %s", c.DaemonHost(), e.explain(err))
	}
	return e, nil
}

// Socket returns the path of the engine's socket, or "" if it is on the network.
func (e Engine) Socket() string {
	if path, ok := strings.CutPrefix(e.DaemonHost(), "unix://"); ok {
		return path
	}
	return ""
}

func (e Engine) explain(err error) string {
	const start = "start the engine, or set DOCKER_HOST to its socket"
	if e.Socket() == "" {
		return err.Error() + "; " + start
	}
	switch access := unix.Access(e.Socket(), unix.W_OK); {
	case errors.Is(access, fs.ErrNotExist):
		return "there is no such socket; " + start
	case errors.Is(access, fs.ErrPermission):
		return "permission denied; add this user to the socket's group (usually docker) and log in again, or use sudo"
	}
	return "nothing answers; " + start
}

// Describe returns what the engine says of itself.
func (e Engine) Describe() (system.Info, error) {
	answer, err := Ask(e, func(ctx context.Context) (client.SystemInfoResult, error) { return e.Info(ctx, client.InfoOptions{}) })
	return answer.Info, err
}
