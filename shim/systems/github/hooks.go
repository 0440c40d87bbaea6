package github

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"stepshim/shim/mechanisms/process"
)

// The variables by which the runner finds its job hooks.
const (
	StartedHook   = "ACTIONS_RUNNER_HOOK_JOB_STARTED"
	CompletedHook = "ACTIONS_RUNNER_HOOK_JOB_COMPLETED"
)

// ContainerHooks names a program that takes the place of the runner's own use of docker.
const ContainerHooks = "ACTIONS_RUNNER_CONTAINER_HOOKS"

// CanCallHook reports whether the runner can run a hook at path, which it passes
// to the shell unquoted.
func CanCallHook(path string) bool { return !strings.ContainsAny(path, " \t\"") }

// HookCommand returns the command line by which the runner would run a hook.
func (r *Runner) HookCommand(hook string) ([]string, error) {
	switch filepath.Ext(hook) {
	case ".sh":
		if !process.IsOnPath(os.Environ(), "bash") {
			return []string{"sh", "-e", hook}, nil
		}
		return []string{"bash", "-e", hook}, nil
	case ".ps1":
		return []string{"pwsh", "-File", hook}, nil
	case ".js":
		nodes, _ := filepath.Glob(r.Path("externals/node[0-9][0-9]/bin/node"))
		return []string{cmp.Or(append(nodes, "node")...), hook}, nil
	}
	return nil, fmt.Errorf("run hook %s: the name must end in .sh, .ps1 or .js", hook)
}
