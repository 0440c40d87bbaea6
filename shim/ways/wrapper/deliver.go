package wrapper

import (
	"os"

	"stepshim/shim/settings"
	"stepshim/shim/ways/installation"
)

// deliverShim gives the engine the shim, unless its volume is still the one that was last filled.
func (l *launch) deliverShim() (err error) {
	if l.volume = installation.DeliveredVolume(l.engine, l.layout); l.volume != "" {
		return nil
	}
	if l.volume, err = installation.DeliverShim(l.engine, l.layout); err == nil {
		_ = os.WriteFile(l.layout.Delivered(), []byte(l.engine.VolumeStamp(l.volume)), 0o600) // else it is filled again
	}
	return err
}

// doubtDelivery has the next container's volume filled again.
func (l *launch) doubtDelivery() { _ = os.Remove(l.layout.Delivered()) }

func (l *launch) shimMount() string { return l.volume + ":" + settings.MountedDir + ":ro,nocopy" }

// checkShimRuns tells an action that has failed from a shim that a container could not run.
func (l *launch) checkShimRuns() error {
	err := installation.TryShim(l.engine, l.volume)
	if err != nil {
		l.doubtDelivery()
	}
	return err
}
