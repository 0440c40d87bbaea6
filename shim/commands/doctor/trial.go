package doctor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/mount"
	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/settings"
	"stepshim/shim/ways/installation"
	"stepshim/shim/ways/oci"
)

// ProbeCommand is the hidden subcommand that calls [Probe].
const ProbeCommand = "probe"

// Probe answers, inside a helper container, one of the doctor's questions.
func Probe(args []string, out io.Writer) (err error) {
	switch {
	case slices.Equal(args, []string{"wait"}):
		time.Sleep(time.Minute) // the doctor removes it sooner, unless it is killed
	case len(args) == 2 && args[0] == "measure":
		var seen engine.Sightings
		if err = json.Unmarshal([]byte(args[1]), &seen); err == nil {
			err = json.NewEncoder(out).Encode(measurement{fmt.Sprintf("%04o", unix.Umask(0)), diskOf("/"), seen.FirstUnshared()})
		}
	case len(args) == 2 && args[0] == oci.ProbeArgument:
		var info inode.Info
		if info, err = inode.StatPath(args[1]); err == nil {
			_, err = fmt.Fprint(out, info.Owner.UID)
		}
	}
	return err
}

// A measurement is what an exec finds in a container.
type measurement struct {
	Umask    string
	Disk     disk
	Unshared engine.NotShared
}

// startTrial has one container do all that jobs and clean-ups will need of the engine, while the files
// are examined. shim is the installation whose shim it is to run, or "". check waits, and adds the result.
func (d *doctor) startTrial(shim installation.Layout, shared ...mount.Mount) (check func() (ok bool)) {
	if d.engine.Client == nil {
		return func() bool { return false }
	}
	var found measurement
	failure := make(chan error, 1)
	go func() { failure <- d.try(shim, shared, &found) }()
	return func() bool {
		err := <-failure
		c := Check{Topic: "engine", Status: OK, Summary: "a container sees the jobs' directory"}
		if obstacle, known := errors.AsType[*report.Obstacle](err); known {
			c.Status, c.Summary, c.Cure = Finding, err.Error(), obstacle.Cure
		} else if err != nil {
			c.Status, c.Summary, c.Cure = Finding, "a trial has failed: "+err.Error(), "check that `docker run` works, also with a program from a volume"
		} else if shim != "" {
			c.Summary += ", and runs the shim"
		}
		d.add(c)
		d.ExecUmask, d.engineDisk = found.Umask, found.Disk
		return found.Umask != ""
	}
}

func (d *doctor) try(shim installation.Layout, shared []mount.Mount, found *measurement) (err error) {
	seen, mounts := engine.Sight(shared...)
	helper := engine.Helper{Args: []string{ProbeCommand, "wait"}, Mounts: mounts}
	if shim != "" {
		volume := installation.DeliveredVolume(d.engine, shim)
		if volume == "" {
			if volume, err = installation.DeliverShim(d.engine, shim); err != nil {
				return err
			}
		}
		helper.Entrypoint, helper.Mounts = settings.MountedShim, append(mounts, installation.ShimMount(volume))
		helper.Args = append([]string{"--disable", "--", engine.HelperProgram}, helper.Args...)
	}
	if err := d.measure(helper, seen, found); err != nil || found.Unshared == "" {
		return err
	}
	return found.Unshared
}

func (d *doctor) measure(helper engine.Helper, seen engine.Sightings, found *measurement) error {
	id, err := d.engine.CreateHelper(helper)
	if err != nil {
		return err
	}
	defer func() { _ = d.engine.Remove(id, false) }() // else it exits, and goes by itself
	if err := d.engine.Start(id); err != nil {
		return err
	}
	var out bytes.Buffer
	sightings, _ := json.Marshal(seen) // It has only strings and numbers.
	_, err = d.engine.Exec(id, []string{engine.HelperProgram, ProbeCommand, "measure", string(sightings)}, &out)
	if err == nil && json.Unmarshal(out.Bytes(), found) != nil {
		err = fmt.Errorf("the probe said %q", out.String())
	}
	return err
}

func (d *doctor) checkUmask() {
	c := Check{Topic: "umask", Status: OK, Summary: "docker exec has umask " + d.ExecUmask}
	switch letsOthersWrite := strings.ContainsAny(d.ExecUmask[2:], "0145"); {
	case !letsOthersWrite:
	case d.covered:
		c.Summary += ", which stepshim resets to 0022"
	case d.hasContainerHooks():
		c.Status, c.Cure = Note, "install the OCI runtime too, or set the umask in each step"
		c.Summary += ", and so have the steps that container hooks start"
	default:
		c.Status, c.Cure = Finding, d.command("install github")
		c.Summary += ", so the wipe can delete half of a tree that a step made"
	}
	d.add(c)
}
