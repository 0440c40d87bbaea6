package doctor

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/system"

	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/ways/oci"
)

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
