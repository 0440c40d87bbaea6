package client

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// ForStep makes a call of a step's, and returns its status. findJob returns the job
// that the step is part of, or nil. bySystem says that the CI system itself is calling.
func (c Client) ForStep(args []string, bySystem bool, findJob func() *job.Job) int {
	call, optionsAt := creation(args)
	if call == "" || c.Path == "" {
		return c.Become(args)
	}
	if bySystem {
		call = job.SystemsCall
	} else if _, isNamed := process.FlagValue(args, "--name"); isNamed && call == job.StepsRun {
		call = job.StepsNamedRun
	}
	args = c.withRealClientMounted(args)
	return c.Become(slices.Insert(args, optionsAt, LabelFlag(findJob(), call)...))
}

// LabelFlag returns the option that marks a container as made in j, which may be nil.
func LabelFlag(j *job.Job, call job.Call) []string {
	if j == nil {
		return nil
	}
	return []string{"--label", job.Label + "=" + j.LabelFor(call)}
}

// creation recognises a line that makes a container, and returns where its options begin.
// One that starts with an option may be for another engine, and is not recognised.
func creation(args []string) (call job.Call, optionsAt int) {
	if len(args) > 0 && args[0] == "container" {
		optionsAt++
	}
	if optionsAt < len(args) {
		call = map[string]job.Call{"run": job.StepsRun, "create": job.StepsCreate}[args[optionsAt]]
	}
	return call, optionsAt + 1
}

// withRealClientMounted mends a mount of $(which docker), which would be this program.
// It looks at no other source, since that may lie on a share that has stalled.
func (c Client) withRealClientMounted(args []string) []string {
	self, _ := os.Executable() // then nothing is replaced
	args = slices.Clone(args)
	for i, arg := range args {
		for _, source := range mountSources(arg) {
			mayBeOurs := filepath.IsAbs(source) && slices.Contains([]string{Docker, filepath.Base(self)}, filepath.Base(source))
			if mayBeOurs && inode.Resolved(source) == self {
				args[i] = strings.Replace(arg, source, c.Path, 1)
			}
		}
	}
	return args
}

// mountSources returns what could be the source, if arg is the value of -v or --mount.
func mountSources(arg string) (sources []string) {
	if source, _, found := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(arg, "--volume="), "-v"), ":/"); found {
		sources = append(sources, source)
	}
	for field := range strings.SplitSeq(strings.TrimPrefix(arg, "--mount="), ",") {
		if key, source, _ := strings.Cut(field, "="); key == "src" || key == "source" {
			sources = append(sources, source)
		}
	}
	return sources
}
