package doctor

import (
	"errors"

	"stepshim/shim/mechanisms/installed"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/ways/installation"
)

// checkSharing tries what every clean-up and every job container will need of the engine.
func (d *doctor) checkSharing() {
	layout := installation.LayoutOf(d.runner.Dir)
	config, notInstalled := layout.Config()
	err := installation.TryEngine(d.engine, d.runner, config)
	summary := "a helper container sees the work folder"
	if err == nil && notInstalled == nil && installed.CheckShim(layout.Shim()) == nil { // A broken shim has its own check.
		summary += ", and a container runs the shim"
		var volume string
		if volume, err = installation.DeliverShim(d.engine, layout); err == nil {
			err = installation.TryShim(d.engine, volume)
		}
	}
	if err == nil {
		d.add(Check{Topic: "engine", Status: OK, Summary: summary})
		return
	}
	cure := "check that `docker run` works, and that containers may run programs from a volume"
	if obstacle, ok := errors.AsType[*report.Obstacle](err); ok {
		cure = obstacle.Cure
	}
	d.add(Check{Topic: "engine", Status: Finding, Summary: err.Error(), Cure: cure})
}
