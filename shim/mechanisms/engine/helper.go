package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"stepshim/shim/mechanisms/process"
)

// A helper is a container that runs this very program as root, so that a user
// who can reach Docker needs no sudo. Its image is empty and is made here.
const (
	// HelperImage is that image.
	HelperImage = "stepshim-helper:empty"
	// helperLabel says which user and process made it.
	helperLabel = "stepshim.helper"
	// HelperProgram is where a helper has this program.
	HelperProgram = "/.stepshim/stepshimctl"
)

// Helper describes a helper container.
type Helper struct {
	Args   []string
	Mounts []mount.Mount
	// Runtime is an OCI runtime, or "" for the default.
	Runtime string
}

// Bind mounts path at the same path, so that messages read the same inside.
func Bind(path string, readOnly bool) mount.Mount {
	return mount.Mount{Type: mount.TypeBind, Source: path, Target: path, ReadOnly: readOnly}
}

// CreateHelper creates a helper, which is removed when it exits. It has no
// network, and only the capabilities that work on files. It runs no other program,
// so it goes without no-new-privileges, under which Docker's snap cannot start one.
func (e Engine) CreateHelper(h Helper) (id string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	program := mount.Mount{Type: mount.TypeBind, Source: self, Target: HelperProgram, ReadOnly: true}
	options := client.ContainerCreateOptions{
		Config: &container.Config{
			Image: HelperImage, Entrypoint: []string{HelperProgram}, Cmd: h.Args, User: "0:0",
			Labels: map[string]string{helperLabel: newMaker()}, NetworkDisabled: true,
		},
		HostConfig: &container.HostConfig{
			Mounts: slices.Concat(libraries(), []mount.Mount{program}, h.Mounts), Runtime: h.Runtime,
			AutoRemove: true, ReadonlyRootfs: true, NetworkMode: "none", UsernsMode: "host",
			LogConfig: container.LogConfig{Type: "none"}, SecurityOpt: []string{"label=disable"},
			// With UsernsMode, Docker 20.10.5 would ask for all groups, which a rootless engine does not have.
			Sysctls: map[string]string{"net.ipv4.ping_group_range": "0 0"},
			CapDrop: []string{"ALL"}, CapAdd: []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETFCAP"},
		},
	}
	e.removeAbandonedHelpers(h.Mounts)
	create := func(ctx context.Context) (client.ContainerCreateResult, error) {
		return e.ContainerCreate(ctx, options)
	}
	created, err := Ask(e, create)
	if cerrdefs.IsNotFound(err) {
		if err = e.importEmptyImage(); err == nil {
			created, err = Ask(e, create)
		}
	}
	if err != nil {
		return "", fmt.Errorf("create a helper container: %w", err)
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

// EmptyImage returns the name of an image with nothing in it, which it makes if need be.
func (e Engine) EmptyImage() (string, error) {
	_, err := e.InspectImage(HelperImage)
	if cerrdefs.IsNotFound(err) {
		err = e.importEmptyImage()
	}
	return HelperImage, err
}

// InspectImage describes an image.
func (e Engine) InspectImage(name string) (client.ImageInspectResult, error) {
	return Ask(e, func(ctx context.Context) (client.ImageInspectResult, error) { return e.ImageInspect(ctx, name) })
}

func (e Engine) importEmptyImage() error {
	emptyTar := client.ImageImportSource{Source: bytes.NewReader(make([]byte, 1024)), SourceName: "-"}
	_, err := Ask(e, func(ctx context.Context) (int64, error) {
		progress, err := e.ImageImport(ctx, emptyTar, HelperImage, client.ImageImportOptions{})
		if err != nil {
			return 0, err
		}
		defer progress.Close()
		return io.Copy(io.Discard, progress)
	})
	return err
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
