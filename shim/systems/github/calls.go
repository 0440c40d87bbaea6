package github

import (
	"slices"
	"strings"
)

// The runner builds each of its docker command lines in one fixed way, in
// https://github.com/actions/runner/blob/main/src/Runner.Worker/Container/DockerCommandManager.cs
// and https://github.com/actions/runner/blob/main/src/Runner.Worker/Handlers/StepHost.cs. These functions recognise exactly
// those, so a line that a workflow wrote passes through, and no table of
// docker's flags has to be kept up to date.

// A Launch is the runner's create or run of one of a job's containers.
type Launch struct {
	Name string
	// Head runs up to the label, and Options from there to the image, without
	// the runner's --entrypoint.
	Head, Options []string
	Entrypoint    string
	Image         string
	Command       []string
}

const headLength = 5 // VERB --name NAME --label LABEL

func parseHead(args []string, verb string) (Launch, bool) {
	if len(args) <= headLength || args[0] != verb || args[1] != "--name" || args[3] != "--label" {
		return Launch{}, false
	}
	return Launch{Name: args[2], Head: args[:headLength]}, isHex(args[4], 6)
}

// IsRunnersLaunch recognises the runner's create or run of any container, whatever its options.
func IsRunnersLaunch(args []string) bool {
	_, creates := parseHead(args, "create")
	_, runs := parseHead(args, "run")
	return creates || runs
}

// ParseCreate recognises a job container. The workflow's options, which can be
// anything, lie between a fixed head and a fixed tail.
func ParseCreate(args []string) (Launch, bool) {
	const tailLength = 5 // --entrypoint tail IMAGE -f /dev/null
	l, ok := parseHead(args, "create")
	if !ok || len(args) < headLength+tailLength {
		return Launch{}, false
	}
	tail := args[len(args)-tailLength:]
	l.Options, l.Entrypoint, l.Image, l.Command = args[headLength:len(args)-tailLength], tail[1], tail[2], tail[3:]
	return l, tail[0] == "--entrypoint" && IsIdleCommand(append([]string{l.Entrypoint}, l.Command...))
}

// ParseRun recognises a Docker action.
func ParseRun(args []string) (Launch, bool) {
	l, ok := parseHead(args, "run")
	if !ok {
		return Launch{}, false
	}
	rest := args[headLength:]
	for len(rest) > 0 && strings.HasPrefix(rest[0], "-") {
		n := 2
		switch {
		case rest[0] == "--rm":
			n = 1
		case len(rest) < n || !slices.Contains([]string{"--workdir", "-e", "--entrypoint", "--network", "-v"}, rest[0]):
			return Launch{}, false
		}
		if rest[0] == "--entrypoint" {
			l.Entrypoint = rest[1]
		} else {
			l.Options = append(l.Options, rest[:n]...)
		}
		rest = rest[n:]
	}
	if len(rest) == 0 {
		return Launch{}, false
	}
	l.Image, l.Command = rest[0], rest[1:]
	return l, true
}

// Mounts returns the bind mounts that the options give with -v.
func (l Launch) Mounts() Mounts {
	mounts := Mounts{}
	for i := 1; i < len(l.Options); i++ {
		if fields := strings.Split(l.Options[i], ":"); l.Options[i-1] == "-v" && len(fields) > 1 && strings.HasPrefix(fields[0], "/") {
			mounts[fields[1]] = fields[0]
		}
	}
	return mounts
}

// An Exec is the runner's docker exec of a step.
type Exec struct {
	// Head runs through the container's ID.
	Head, Command []string
}

// Container returns the ID of the container that the step runs in.
func (e Exec) Container() string { return e.Head[len(e.Head)-1] }

// ParseExec recognises a step. The runner's one exec without -i is a probe
// whose output it parses.
func ParseExec(args []string) (Exec, bool) {
	at := 4
	if len(args) < at || !slices.Equal(args[:3], []string{"exec", "-i", "--workdir"}) {
		return Exec{}, false
	}
	for at < len(args) && args[at] == "-e" {
		at += 2
	}
	if at+1 >= len(args) || !isContainerID(args[at]) {
		return Exec{}, false
	}
	return Exec{args[:at+1], args[at+1:]}, true
}

// ParseRemove recognises the removal of a container.
func ParseRemove(args []string) (id string, ok bool) {
	if len(args) != 3 || args[0] != "rm" || args[1] != "--force" {
		return "", false
	}
	return args[2], isContainerID(args[2])
}

func isContainerID(s string) bool { return isHex(s, 64) }

func isHex(s string, length int) bool {
	return len(s) == length && strings.Trim(s, "0123456789abcdef") == ""
}
