package doctor

import (
	"cmp"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
	"stepshim/shim/version"
	"stepshim/shim/ways/installation"
)

func (d *doctor) checkVersion() {
	ctl := installation.LayoutOf(d.runner.Dir).Ctl()
	out, _ := exec.Command(ctl, "--version").Output() // Another check says if it does not run.
	d.Version = strings.TrimSpace(strings.TrimPrefix(string(out), "stepshimctl version"))
	c := Check{Topic: "install", Status: OK, Summary: "the docker wrapper is installed, version " + d.Version}
	theirs, _ := os.Stat(ctl)
	ours, _ := os.Stat("/proc/self/exe")
	if differsInSize := theirs != nil && ours != nil && theirs.Size() != ours.Size(); d.Version != version.String() || differsInSize { // Not every build knows its version.
		c.Status, c.Summary, c.Cure = Note, c.Summary+", and this program is another build, "+version.String(), d.command("install github")
	}
	d.add(c)
}

// setting returns a variable of the runner's, from .env or else from whatever has started it.
func (d *doctor) setting(name string) string {
	listener, _ := d.runner.Running(github.Listener)
	return cmp.Or(d.runner.Env.Get(name), listener.Env().Get(name))
}

func (d *doctor) hasContainerHooks() bool { return d.setting(github.ContainerHooks) != "" }

// checkSettings looks at what the operator has set for the runner.
func (d *doctor) checkSettings() {
	if off := settings.Variable("disable"); settings.IsDisabled([]string{off + "=" + d.setting(off)}) {
		d.add(Check{Topic: "install", Status: Finding, Summary: "the runner has " + off + " set, so no step gets the shim", Cure: "remove it from .env, and restart the runner"})
	}
	if d.hasContainerHooks() {
		d.add(Check{Topic: "install", Status: Note, Summary: "container hooks start the job's containers, so the wrapper gives them no shim; it still cleans up after each job"})
	}
	for _, variable := range []string{github.StartedHook, github.CompletedHook} {
		if err := d.tryHook(installation.OperatorHook(d.runner, variable)); err != nil {
			d.add(Check{
				Topic: "install", Status: Finding, Summary: "your own hook would fail every job: " + err.Error(),
				Cure: "mend that, or remove your " + variable + " line from .env and restart the runner",
			})
		}
	}
}

// tryHook does not run it.
func (d *doctor) tryHook(hook string) error {
	if hook == "" {
		return nil
	}
	command, err := d.runner.HookCommand(hook)
	if err == nil {
		_, err = exec.LookPath(command[0])
	}
	return cmp.Or(err, inode.PathError("read", hook, unix.Access(hook, unix.R_OK)))
}
