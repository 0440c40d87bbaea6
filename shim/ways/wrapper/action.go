package wrapper

import (
	"fmt"
	"os"
	"slices"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
)

// run runs a Docker action through the shim. In a job with no container of its
// own, the shim hands the action's outputs back as it exits.
func (l *launch) run() (int, error) {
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
	options := []string{"--interactive"}
	user := userFlag(image.Config.User)
	if user != nil {
		options = append(options, "--user", "0:0")
	}
	status := l.callWithLifeline(slices.Concat(l.args(options...), l.handBackFlags(j), user, []string{lifelineFlag, "--"}, command))
	if mayNeverHaveRun := status >= process.StatusFailed && status < process.StatusSignal; mayNeverHaveRun {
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
