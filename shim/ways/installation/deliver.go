package installation

import (
	"errors"
	"os"
	"strings"

	"github.com/moby/moby/api/types/mount"

	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/installed"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
)

// DeliverShim puts the installed shim into a volume of the engine, and returns that volume's
// name. So the engine need not see the runner's directory, and no container can write to it.
func DeliverShim(e engine.Engine, l Layout) (volume string, err error) {
	if err := installed.CheckShim(l.Shim()); err != nil {
		return "", err
	}
	if volume, err = e.VolumeFor(l.Shim()); err != nil {
		return "", err
	}
	_, err = e.RunQuietHelper(engine.Helper{
		Program: l.Shim(), Args: []string{string(settings.Copy), settings.MountedDir},
		Mounts: []mount.Mount{
			{Type: mount.TypeVolume, Source: volume, Target: settings.MountedDir},
			{Type: mount.TypeTmpfs, Target: settings.MountedCache}, // It leaves a mount point, which a read-only volume could not gain.
		},
	})
	return volume, inode.PathError("fill the volume", volume, err)
}

// TryShim runs the shim from its volume, as a job's container does.
func TryShim(e engine.Engine, volume string) error {
	out, err := e.RunQuietHelper(engine.Helper{
		Entrypoint: settings.MountedShim, Args: []string{"--version"},
		Mounts: []mount.Mount{ShimMount(volume)},
	})
	if err == nil && len(out) == 0 {
		err = errors.New("it printed nothing")
	}
	return inode.PathError("run the shim from the volume", volume, err)
}

// ShimMount mounts the shim's volume as a job's container has it.
func ShimMount(volume string) mount.Mount {
	return mount.Mount{Type: mount.TypeVolume, Source: volume, Target: settings.MountedDir, ReadOnly: true}
}

// DeliveredVolume returns the volume that was last given the shim, or "" if the engine no longer has that one.
func DeliveredVolume(e engine.Engine, l Layout) string {
	last, _ := os.ReadFile(l.Delivered()) // There is none before the first container.
	if name, _, _ := strings.Cut(string(last), " "); name != "" && e.VolumeStamp(name) == string(last) {
		return name
	}
	return ""
}

// SharedMounts are the directories that the engine must have at the runner's paths.
func SharedMounts(r *github.Runner, config Config) []mount.Mount {
	return []mount.Mount{engine.Bind(r.Work, true), engine.Bind(config.Cache, true)}
}
