package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
)

// A helper is a container that runs this very program as root, so that a user who can
// reach Docker needs no sudo. The program gets there as an image, through the engine's API.
const (
	// helperLabel says which user and process made it.
	helperLabel = "stepshim.helper"
	// HelperProgram is where a helper has its program.
	HelperProgram = "/stepshim-helper"
)

// Helper describes a helper container.
type Helper struct {
	// Program is the file that its image holds, or "" for this program. Entrypoint, if set, is run instead.
	Program, Entrypoint string
	Args                []string
	Mounts              []mount.Mount
	// Runtime is an OCI runtime, or "" for the default.
	Runtime string
	// SeesProcesses lets it look at the host's processes, in place of changing files.
	SeesProcesses bool
}

// Bind mounts path at the same path, so that messages read the same inside.
func Bind(path string, readOnly bool) mount.Mount {
	return mount.Mount{Type: mount.TypeBind, Source: path, Target: path, ReadOnly: readOnly}
}

// CreateHelper creates a helper, which is removed when it exits. It has no
// network, and only the capabilities that work on files. It runs no other program,
// so it goes without no-new-privileges, under which Docker's snap cannot start one.
func (e Engine) CreateHelper(h Helper) (id string, err error) {
	program := cmp.Or(h.Program, "/proc/self/exe")
	image, err := imageOf(program)
	if err != nil {
		return "", err
	}
	options := client.ContainerCreateOptions{
		Config: &container.Config{
			Image: image, Entrypoint: []string{cmp.Or(h.Entrypoint, HelperProgram)}, Cmd: h.Args, User: "0:0",
			Labels: map[string]string{helperLabel: newMaker()}, NetworkDisabled: true,
		},
		HostConfig: &container.HostConfig{
			Mounts: append(libraries(), h.Mounts...), Runtime: h.Runtime,
			AutoRemove: true, ReadonlyRootfs: true, NetworkMode: "none", UsernsMode: "host",
			LogConfig: container.LogConfig{Type: "none"}, SecurityOpt: []string{"label=disable"},
			// With UsernsMode, Docker 20.10.5 would ask for all groups, which a rootless engine does not have.
			Sysctls: map[string]string{"net.ipv4.ping_group_range": "0 0"},
			CapDrop: []string{"ALL"}, CapAdd: []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETFCAP"},
		},
	}
	if host := options.HostConfig; h.SeesProcesses {
		host.PidMode, host.CapAdd = "host", []string{"SYS_PTRACE"}
		host.SecurityOpt = append(host.SecurityOpt, "apparmor=unconfined") // Docker's profile hides every process that has another.
	}
	e.removeAbandonedHelpers(h.Mounts)
	create := func(ctx context.Context) (client.ContainerCreateResult, error) {
		return e.ContainerCreate(ctx, options)
	}
	created, err := Ask(e, create)
	if cerrdefs.IsNotFound(err) {
		if err = e.importProgram(program, image); err == nil {
			created, err = Ask(e, create)
		}
	}
	if err != nil {
		return "", cmp.Or(missingSource(err, h.Mounts), fmt.Errorf("create a helper container: %w", err))
	}
	return created.ID, nil
}

type maker struct {
	UID int
	process.Mark
}

func newMaker() string {
	text, _ := json.Marshal(maker{os.Geteuid(), process.MarkOf(os.Getpid())}) // it always encodes
	return string(text)
}

// removeAbandonedHelpers removes this user's helpers whose maker has died. One that
// is running is left to finish, unless it works where the new one is about to.
func (e Engine) removeAbandonedHelpers(mounts []mount.Mount) {
	list, _ := e.List(client.Filters{}.Add("label", helperLabel))
	for _, c := range list {
		var made maker
		if json.Unmarshal([]byte(c.Labels[helperLabel]), &made) != nil || made.UID != os.Geteuid() || !made.HasExited() {
			continue
		}
		inTheWay := slices.ContainsFunc(c.Mounts, func(theirs container.MountPoint) bool {
			return theirs.RW && slices.ContainsFunc(mounts, func(ours mount.Mount) bool { return !ours.ReadOnly && ours.Target == theirs.Destination })
		})
		if c.State != container.StateRunning || inTheWay {
			_ = e.Remove(c.ID, false) // else the next call does
		}
	}
}

// libraries gives the host's libc to a build that needs it, as a plain
// `go install` makes one.
func libraries() (mounts []mount.Mount) {
	if build, ok := debug.ReadBuildInfo(); !ok || !slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
		return nil
	}
	for _, dir := range []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64"} {
		if _, err := os.Stat(dir); err == nil {
			mounts = append(mounts, Bind(dir, true))
		}
	}
	return mounts
}

// RunHelper runs a helper to its end, and returns its standard output. Ctrl-C removes
// the helper. If this process dies, the helper still finishes.
func (e Engine) RunHelper(h Helper, stderr io.Writer) ([]byte, error) {
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	id, err := e.CreateHelper(h)
	if err != nil {
		return nil, err
	}
	var stdout bytes.Buffer
	stream, err := About(e, e.ContainerAttach, id, client.ContainerAttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err == nil {
		defer stream.Close()
		defer context.AfterFunc(interrupted, stream.Close)()
		err = e.Start(id)
	}
	if err == nil {
		err = e.copyOutput(id, stream.HijackedResponse, &stdout, stderr)
	}
	if err = cmp.Or(interrupted.Err(), err); err != nil {
		_ = e.Remove(id, false) // else the next helper's maker does
		return nil, fmt.Errorf("run a helper container: %w", err)
	}
	return stdout.Bytes(), nil
}

// RunQuietHelper is [Engine.RunHelper] for a program that writes to standard error only when it fails.
func (e Engine) RunQuietHelper(h Helper) (out []byte, err error) {
	err = retry(func() error {
		var complaint bytes.Buffer
		if out, err = e.RunHelper(h, &complaint); err == nil && complaint.Len() > 0 {
			return errors.New(strings.TrimSpace(complaint.String()))
		}
		return err
	})
	return out, err
}

// retry is needed because a prune can remove a helper's image, or the helper itself before it has started.
func retry(attempt func() error) (err error) {
	const tries = 5
	for range tries {
		err = attempt()
		if _, notShared := errors.AsType[NotShared](err); err == nil || notShared || errors.Is(err, report.ErrNoAnswer) || errors.Is(err, context.Canceled) {
			break
		}
	}
	return err
}
