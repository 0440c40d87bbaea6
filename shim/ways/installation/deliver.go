package installation

import (
	"errors"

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
		Mounts: []mount.Mount{{Type: mount.TypeVolume, Source: volume, Target: settings.MountedDir, ReadOnly: true}},
	})
	if err == nil && len(out) == 0 {
		err = errors.New("it printed nothing")
	}
	return inode.PathError("run the shim from the volume", volume, err)
}

// TryEngine has a helper container look at the directories that the engine must share with the runner.
func TryEngine(e engine.Engine, r *github.Runner, config Config) error {
	_, err := engine.TrialTask.InHelper(e, struct{}{}, engine.Bind(r.Work, true), engine.Bind(config.Cache, true))
	return err
}
