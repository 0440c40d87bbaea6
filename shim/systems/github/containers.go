package github

import (
	"path/filepath"
	"slices"
	"strings"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/process"
)

// Where the runner mounts its directories.
const (
	// ContainerHome and ContainerWorkflow are in every container of a job.
	ContainerHome     = "/github/home"
	ContainerWorkflow = "/github/workflow"

	// ContainerWork is the work folder, in a job container. ContainerTools is a
	// tool cache that lies outside it.
	ContainerWork  = "/__w"
	ContainerTools = "/__t"

	// These are in a Docker action.
	ActionWorkspace = "/github/workspace"
	ActionTemp      = "/github/runner_temp"
	ActionCommands  = "/github/file_commands"
)

// The variables that the runner gives to hooks and steps.
const (
	WorkspaceVariable  = "GITHUB_WORKSPACE"
	RepositoryVariable = "GITHUB_REPOSITORY"
	RunVariable        = "GITHUB_RUN_ID"
	JobVariable        = "GITHUB_JOB"
	TempVariable       = "RUNNER_TEMP"
	ToolsVariable      = "RUNNER_TOOL_CACHE"
)

// IdleCommand is what the runner starts in a job container, in place of the image's own.
var IdleCommand = []string{"tail", "-f", "/dev/null"}

// IsIdleCommand reports whether args end in [IdleCommand], as they do behind an init.
func IsIdleCommand(args []string) bool {
	return slices.Equal(args[max(len(args)-len(IdleCommand), 0):], IdleCommand)
}

// InWorkflow reports whether env is that of a process which the runner started.
func InWorkflow(env process.Env) bool { return env.Get("GITHUB_ACTIONS") == "true" }

// StartedByRunner tells the runner's containers from one that a step has given
// the same mounts, as with --volumes-from. That flag brings no variable along.
func StartedByRunner(env process.Env) bool { return env.Get("HOME") == ContainerHome }

// Mounts maps each path in a container to the host directory that is mounted there.
type Mounts map[string]string

// Work returns the work folder whose HOME the container has, or "".
func (m Mounts) Work() string {
	if work, ok := strings.CutSuffix(m[ContainerHome], HomeIn("")); ok {
		return work
	}
	return ""
}

// IsJobContainer reports whether the mounts are those of a job container.
func (m Mounts) IsJobContainer() bool { return m.Work() != "" && m[ContainerWork] == m.Work() }

// IsAction reports whether the mounts are those of a Docker action.
func (m Mounts) IsAction() bool { return m.Work() != "" && m[ActionWorkspace] != "" }

// Tools returns the host's tool cache, or "". Inside the work folder it can have any name.
func (m Mounts) Tools() string {
	for target, source := range m {
		rel, inWork := strings.CutPrefix(target, ContainerWork+"/")
		if target == ContainerTools || rel == Tools || inWork && source == m.Work()+"/"+rel && rel != Temp && rel != Actions {
			return source
		}
	}
	return ""
}

// OnHost returns the host's path for one in the container, or "" if no mount holds it.
func (m Mounts) OnHost(path string) (onHost string) {
	var deepest string
	for target, source := range m {
		if rel, ok := strings.CutPrefix(path+"/", target+"/"); ok && len(target) > len(deepest) {
			deepest, onHost = target, strings.TrimSuffix(source+"/"+rel, "/")
		}
	}
	return onHost
}

// InContainer returns the container's paths for one on the host. For a directory
// that holds whole mounts, they are those mounts.
func (m Mounts) InContainer(path string) (paths []string) {
	for target, source := range m {
		if rel, ok := strings.CutPrefix(path, source+"/"); ok {
			paths = append(paths, target+"/"+rel)
		} else if strings.HasPrefix(source+"/", path+"/") {
			paths = append(paths, target)
		}
	}
	return paths
}

// Loan returns what a third user of a container with these trees must be able to write.
func Loan(role job.Role, trees []string) (loan job.Loan) {
	if role == job.Action {
		return job.Loan{Directories: []string{ActionWorkspace}, Shared: []string{ActionTemp}}
	}
	for _, tree := range trees {
		switch tree {
		case ContainerWork + "/" + Actions, ContainerWork + "/" + mappings:
		case ContainerWork + "/" + Temp:
			loan.Shared = append(loan.Shared, tree, tree+"/"+fileCommands)
		default:
			loan.Whole = append(loan.Whole, tree)
		}
	}
	return loan
}

// CommandFiles returns a container's paths for a step's files such as $GITHUB_OUTPUT.
func CommandFiles(env process.Env) (paths []string) {
	for _, entry := range env {
		_, path, _ := strings.Cut(entry, "=")
		if dir := filepath.Dir(path); dir == ActionCommands || dir == ContainerWork+"/"+Temp+"/"+fileCommands {
			paths = append(paths, path)
		}
	}
	return paths
}
