package doctor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/system"
	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/ways/oci"
)

// ProbeCommand is the hidden subcommand that calls [Probe].
const ProbeCommand = "probe"

// Probe answers, inside a helper container, one of the doctor's questions.
func Probe(args []string, out io.Writer) (err error) {
	switch {
	case slices.Equal(args, []string{"wait"}):
		time.Sleep(time.Minute) // the doctor removes it sooner, unless it is killed
	case slices.Equal(args, []string{"measure"}):
		err = json.NewEncoder(out).Encode(measurement{fmt.Sprintf("%04o", unix.Umask(0)), diskOf("/")})
	case len(args) == 2 && args[0] == oci.ProbeArgument:
		var info inode.Info
		if info, err = inode.StatPath(args[1]); err == nil {
			_, err = fmt.Fprint(out, info.Owner.UID)
		}
	}
	return err
}

func (d *doctor) checkEngine() (info system.Info, ok bool) {
	e, err := engine.Connect(d.host)
	if err == nil {
		info, err = e.Describe()
	}
	if err != nil {
		summary, cure, _ := strings.Cut(err.Error(), "; ")
		d.add(Check{Topic: "engine", Status: Finding, Summary: summary, Cure: cure})
		return info, false
	}
	d.engine = e
	d.add(Check{Topic: "engine", Status: OK, Summary: "Docker " + info.ServerVersion + " at " + e.DaemonHost()})
	return info, true
}

// The security options of engines whose containers have a user namespace.
const rootless, usernsRemap = "name=rootless", "name=userns"

func isRemapped(info system.Info) bool {
	return slices.Contains(info.SecurityOptions, rootless) || slices.Contains(info.SecurityOptions, usernsRemap)
}

func (d *doctor) checkMapping(info system.Info) {
	summary := "root in a container is the host's root"
	switch {
	case slices.Contains(info.SecurityOptions, rootless):
		summary = "rootless: root in a container is the engine's user, and other users are its subordinate IDs"
	case slices.Contains(info.SecurityOptions, usernsRemap):
		summary = "userns-remap: the runner has no ID in a container, so only the host side can hand files back"
	}
	d.add(Check{Topic: "mapping", Status: OK, Summary: fmt.Sprintf("the runner is %s; %s", d.runner.Owner, summary)})
}

func (d *doctor) checkUmask() {
	err := d.measure()
	mask := d.ExecUmask
	c := Check{Topic: "umask", Status: OK, Summary: "docker exec has umask " + mask}
	switch {
	case err != nil:
		c.Status, c.Summary, c.Cure = Finding, "could not be measured: "+err.Error(), "check that `docker run` works"
	case strings.ContainsAny(mask[2:], "0145") && d.covered:
		c.Summary += ", which stepshim resets to 0022"
	case strings.ContainsAny(mask[2:], "0145") && d.hasContainerHooks():
		c.Status, c.Summary, c.Cure = Note, c.Summary+", and so have the steps that container hooks start", "install the OCI runtime too, or set the umask in each step"
	case strings.ContainsAny(mask[2:], "0145"):
		c.Status, c.Cure = Finding, d.command("install github")
		c.Summary += ", so the wipe can delete half of a tree that a step made"
	}
	d.add(c)
}

// A measurement is what an exec finds in a container.
type measurement struct {
	Umask string
	Disk  disk
}

func (d *doctor) measure() error {
	id, err := d.engine.CreateHelper(engine.Helper{Args: []string{ProbeCommand, "wait"}})
	if err != nil {
		return err
	}
	defer func() { _ = d.engine.Remove(id, false) }() // else it exits, and goes by itself
	if err := d.engine.Start(id); err != nil {
		return err
	}
	var out bytes.Buffer
	var found measurement
	if _, err = d.engine.Exec(id, []string{engine.HelperProgram, ProbeCommand, "measure"}, &out); err == nil && json.Unmarshal(out.Bytes(), &found) != nil {
		err = fmt.Errorf("the probe said %q", out.String())
	}
	d.ExecUmask, d.engineDisk = found.Umask, found.Disk
	return err
}

func (d *doctor) checkRuntime(info system.Info) {
	registered, ok := info.Runtimes[oci.Name]
	if !ok {
		return
	}
	layout := oci.Layout(filepath.Dir(registered.Path))
	config, err := layout.Config()
	if err != nil {
		d.add(Check{Topic: "runtime", Status: Finding, Summary: err.Error(), Cure: "run `stepshimctl install runtime` again"})
		return
	}
	if !slices.ContainsFunc(config.WorkDirs, func(dir string) bool { return inode.Within(d.runner.Work, dir) }) {
		d.add(Check{Topic: "runtime", Status: Note, Summary: "installed, but not for " + d.runner.Work, Cure: "add it to `stepshimctl install runtime` with --work-dir"})
		return
	}
	d.cache, d.covered = cmp.Or(d.cache, config.Cache), info.DefaultRuntime == oci.Name
	if !d.covered {
		d.add(Check{Topic: "runtime", Status: Note, Summary: "not the default, so it reaches only containers with --runtime stepshim", Cure: "install it with --default"})
	}
	d.checkMapped(config, info)
	d.checkRecentJobs(layout.JobLog(), string(layout))
	if log, err := os.Stat(layout.Log()); err == nil {
		d.add(Check{Topic: "runtime", Status: Note, Summary: "its log, " + layout.Log() + ", was last written " + log.ModTime().Format(time.DateTime)})
	}
}

// checkMapped asks a container who owns the work directory.
func (d *doctor) checkMapped(config oci.Config, info system.Info) {
	work := d.runner.Work
	helper := engine.Helper{Args: []string{ProbeCommand, oci.ProbeArgument, work}, Mounts: []mount.Mount{engine.Bind(work, true)}, Runtime: oci.Name}
	seen, err := d.engine.RunHelper(helper, io.Discard)
	c := Check{Topic: "runtime", Status: OK, Summary: "ID mapping is in effect: root's files are the runner's as they are written"}
	if d.Mapped = string(seen) == "0" && !isRemapped(info); err != nil {
		c.Status, c.Summary = Note, "could not tell whether ID mapping is in effect: "+err.Error()
	} else if !d.Mapped {
		c.Summary = "ID mapping is not in effect, so files are handed back when a container is deleted"
		if why := oci.CheckRunc(config.Runc); why != nil && config.MapRoot {
			c.Summary += " (" + why.Error() + ")"
		}
	}
	d.add(c)
}
