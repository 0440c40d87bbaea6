// Package docker is a Docker engine as jobs see it, and the watcher that follows one. It
// needs no root: a helper container does what the runner cannot.
package docker

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	types "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
)

// stopSeconds is how long a container has between SIGTERM and SIGKILL. The next job waits for it.
const stopSeconds = 2

// projectLabel is set by Compose on each of its containers. See
// https://github.com/docker/compose/blob/main/pkg/api/labels.go.
const projectLabel = "com.docker.compose.project.working_dir"

// Engine is a [job.Controller]. Once it has failed to list the containers, it starts no
// helper, since nothing would say what that must leave alone.
type Engine struct {
	// Host is the engine's address, or "" for the default.
	Host string

	api    engine.Engine
	failed error
}

// unreachable is a failure to connect, whose text ends in its cure.
type unreachable struct{ error }

func (unreachable) Is(target error) bool { return target == job.ErrNoEngine }

func (u unreachable) Unwrap() error {
	cause, cure, _ := strings.Cut(u.Error(), "; ")
	return &report.Obstacle{Cause: cause, Cure: cure}
}

// Connection returns the connection to the engine, which it tries to make only once.
func (d *Engine) Connection() (engine.Engine, error) {
	if d.api.Client == nil && d.failed == nil {
		if d.api, d.failed = engine.Connect(d.Host); d.failed != nil && !errors.Is(d.failed, report.ErrNoAnswer) {
			d.failed = unreachable{d.failed}
		}
	}
	return d.api, d.failed
}

// List is part of [job.Engine].
func (d *Engine) List(near string) (all []job.Container, err error) {
	api, err := d.Connection()
	if err != nil {
		return nil, err
	}
	list, err := api.List(nil)
	backing := map[string]string{}
	if err == nil && slices.ContainsFunc(list, hasVolume) {
		backing, err = backingDirectories(api)
	}
	if d.failed = err; err != nil {
		return nil, err
	}
	resolve := container.ResolverNear(near)
	for _, c := range list {
		if !engine.IsHelper(c.Labels) && !container.IsThisOne(c.ID) {
			all = append(all, describe(c, backing, resolve))
		}
	}
	return all, nil
}

func hasVolume(c types.Summary) bool {
	return slices.ContainsFunc(c.Mounts, func(m types.MountPoint) bool { return m.Type == mount.TypeVolume })
}

// backingDirectories returns, by name, the volumes that are binds of a directory. See
// https://docs.docker.com/reference/cli/docker/volume/create/#opt.
func backingDirectories(api engine.Engine) (map[string]string, error) {
	volumes, err := engine.Ask(api, func(ctx context.Context) (client.VolumeListResult, error) {
		return api.VolumeList(ctx, client.VolumeListOptions{})
	})
	backing := map[string]string{}
	for _, v := range volumes.Items {
		if device := v.Options["device"]; filepath.IsAbs(device) && strings.Contains(v.Options["o"], "bind") {
			backing[v.Name] = device
		}
	}
	return backing, err
}

func describe(c types.Summary, backing map[string]string, resolve func(string) string) job.Container {
	facts := job.Container{
		ID: c.ID, Name: engine.Name(c), Created: inode.Time(time.Unix(c.Created, 0).UnixNano()), MadeBy: c.Labels[job.Label],
		Running: slices.Contains([]types.ContainerState{types.StateRunning, types.StatePaused, types.StateRestarting}, c.State),
	}
	if dir := c.Labels[projectLabel]; filepath.IsAbs(dir) {
		facts.Project = resolve(dir)
	}
	for _, m := range c.Mounts {
		source := m.Source
		if m.Type == mount.TypeVolume {
			source = backing[m.Name]
		}
		if filepath.IsAbs(source) {
			facts.Mounts = append(facts.Mounts, job.Mount{Source: resolve(source), ReadOnly: !m.RW})
		}
	}
	slices.SortFunc(facts.Mounts, func(a, b job.Mount) int { return cmp.Compare(a.Source, b.Source) }) // The engine's order varies.
	if c.NetworkSettings != nil {
		facts.Networks = slices.Collect(maps.Keys(c.NetworkSettings.Networks))
	}
	return facts
}

// Inspect is part of [job.Controller].
func (d *Engine) Inspect(c *job.Container) error {
	found, err := d.api.Inspect(c.ID)
	if err != nil {
		return cmp.Or(engine.UnlessGone(err), fs.ErrNotExist)
	}
	c.Created, c.Finished = parseTime(found.Created), parseTime(found.State.FinishedAt)
	c.Running, c.AutoRemove = found.State.Running, found.HostConfig.AutoRemove
	return nil
}

// parseTime returns 0 for what has never happened.
func parseTime(text string) inode.Time {
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil && !t.IsZero() {
		return inode.Time(t.UnixNano())
	}
	return 0
}

// Attaches is part of [job.Controller].
func (d *Engine) Attaches(since inode.Time) (map[string]inode.Time, error) {
	attaches := map[string]inode.Time{}
	err := d.api.Follow(time.Unix(0, int64(since)), time.Now(), []string{string(events.ActionAttach)}, nil, func(event events.Message) {
		attaches[event.Actor.ID] = inode.Time(event.TimeNano)
	})
	return attaches, err
}

// Stop is part of [job.Controller].
func (d *Engine) Stop(id string) error {
	_, err := engine.About(d.api, d.api.ContainerStop, id, client.ContainerStopOptions{Timeout: new(stopSeconds)})
	if err == nil { // Docker 26 answers before its list shows the change, and an inspect waits for that.
		_, err = d.api.Inspect(id)
	}
	return engine.UnlessGone(err)
}

// Remove is part of [job.Controller].
func (d *Engine) Remove(id string, withVolumes bool) error { return d.api.Remove(id, withVolumes) }

// RemoveNetworks is part of [job.Controller].
func (d *Engine) RemoveNetworks(names []string, since inode.Time) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		found, err := engine.About(d.api, d.api.NetworkInspect, name, client.NetworkInspectOptions{})
		if err == nil && inode.Time(found.Network.Created.UnixNano()) >= since {
			_, _ = engine.About(d.api, d.api.NetworkRemove, found.Network.ID, client.NetworkRemoveOptions{}) // the engine refuses if it is in use
		}
	}
}
