package wrapper

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
)

// run runs a Docker action through the shim. In a job with no container of its
// own, the shim hands the action's outputs back as it exits.
func (l *launch) run() (int, error) {
	if err := l.checkShimRuns(); err != nil {
		return 0, err
	}
	image, err := l.engine.InspectImage(l.Image)
	if err != nil || image.Config == nil {
		return 0, fmt.Errorf("inspect image %s: %w", l.Image, err)
	}
	command := actionCommand(l.Launch, image.Config.Entrypoint, image.Config.Cmd)
	if len(command) == 0 {
		return 0, fmt.Errorf("image %s has no command", l.Image)
	}
	mounts := l.Mounts()
	facts := l.facts(mounts[github.ActionWorkspace], "")
	facts.Containers = map[string]job.Member{l.Name: {Role: job.Action, Creator: process.MarkOf(os.Getpid())}}
	facts.Exclude(settings.Excludes(l.env(), github.ActionWorkspace, mounts.OnHost)...)
	began := inode.Now()
	j, err := l.step(facts)
	if err != nil {
		return 0, err
	}
	showEarlierWarnings(j)
	lifeline, release := l.openLifeline()
	defer release()
	var asRoot []string
	user := userFlag(image.Config.User)
	if user != nil {
		asRoot = []string{"--user", "0:0"}
	}
	status := l.real.Call(slices.Concat(l.args(asRoot...), l.handBackFlags(j), user, lifeline, []string{"--"}, command), os.Stdout)
	if mayNeverHaveRun := status >= process.StatusFailed && status < process.StatusSignal; mayNeverHaveRun {
		_ = os.Remove(l.layout.Path(shimProof)) // the host may have changed since
		if err := l.checkShimRuns(); err != nil {
			return 0, err
		}
	}
	if shimMayHaveDied := status >= process.StatusFailed; shimMayHaveDied && !j.Facts().HasJobContainer() {
		j.Outcome().AddPath("hand back the action's outputs", "", j.ActionDied(l.Name, began))
		j.Outcome().Report(facts.Workspace, l.log)
	} else if status == 0 {
		j.NoteDeleted(l.Name)
	}
	return status, nil
}

// shimProof is a file that says that checkShimRuns has succeeded.
const shimProof = "containers-run-the-shim"

// checkShimRuns makes sure, once, that a container can run the shim. The engine may
// not see the file, or a policy may forbid it. A failed run could not be told from a
// failed action.
func (l *launch) checkShimRuns() error {
	if _, err := os.Stat(l.layout.Path(shimProof)); err == nil {
		return nil
	}
	id, err := l.engine.CreateHelper(engine.Helper{}) // unlike -v, this refuses a path that the engine lacks
	if err != nil {
		return err
	}
	image, err := l.engine.EmptyImage()
	if err = errors.Join(err, l.engine.Remove(id, false)); err != nil {
		return err
	}
	probe := exec.Command(l.real.Path, "run", "--rm", "--network=none", "-v", l.shimMount(), "--entrypoint", settings.MountedShim, image, "--version")
	if out, err := probe.CombinedOutput(); err != nil {
		return fmt.Errorf("run %s in a container: %w: %s", l.layout.Shim(), err, bytes.TrimSpace(out))
	}
	_ = os.WriteFile(l.layout.Path(shimProof), nil, 0o600) // else it is checked again
	return nil
}

// handBackFlags tells an action's shim whether to hand back, and what to leave.
func (l *launch) handBackFlags(j *job.Job) []string {
	ender := settings.ByHostLater
	if j.Facts().HasJobContainer() {
		ender = settings.ByHost
	}
	return append(l.excludeFlags(j.KeptRules()), "--ended-by", string(ender))
}

// excludeFlags has a shim leave the paths of rules alone, whatever their conditions.
func (l *launch) excludeFlags(rules []keep.Rule) (flags []string) {
	mounts := l.Mounts()
	for target, source := range mounts {
		mounts[target] = inode.Resolved(source)
	}
	for _, rule := range rules {
		for _, inContainer := range mounts.InContainer(rule.Path) {
			flags = append(flags, "--exclude", inContainer)
		}
	}
	return flags
}

// actionCommand returns what Docker would have run.
func actionCommand(l github.Launch, entrypoint, command []string) []string {
	if l.Entrypoint != "" {
		entrypoint, command = []string{l.Entrypoint}, nil
	}
	if len(l.Command) > 0 {
		command = l.Command
	}
	if slices.Equal(entrypoint, []string{""}) { // how an image clears the one that it inherits
		return command
	}
	return slices.Concat(entrypoint, command)
}
