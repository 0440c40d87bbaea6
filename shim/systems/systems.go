// Package systems describes CI systems, and finds out from inside a container
// which directories belong to the runner and who the runner is. It changes nothing.
package systems

import (
	"cmp"
	"strings"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/systems/github"
)

// A system is what one CI system's containers look like. Its paths may hold
// ${VARIABLES}, and count only where those are set and the path is on a mount.
type system struct {
	// role is set for GitHub's containers, which come with a HOME.
	role job.Role
	// It is recognised by a mount, or else by a variable.
	mount, variable string
	// startsWith, if set, is how the system's own command for a job container begins.
	startsWith []string

	workspace string
	// trees are handed back, beside the workspace.
	trees []string
	// tools are handed back if the runner owns them. They may be the whole machine's.
	tools []string
	// runnerOwns lists directories that the runner made.
	runnerOwns []string
	// repository names the repository that is being built.
	repository string
	// restartID names the job, where its container is started more than once.
	restartID string
	// The system cleans up as root, and needs nothing handed back, where the variable
	// rootIf is set and rootUnless is not.
	rootIf, rootUnless string
}

func (s system) cleansAsRoot(env process.Env) bool {
	return s.rootIf != "" && env.Get(s.rootIf) != "" && env.Get(s.rootUnless) == ""
}

// treesIn returns the workspace, and then the other trees. One whose variable is unset is "".
func (s system) treesIn(env process.Env, cwd string) (paths []string) {
	for _, pattern := range append([]string{s.workspace}, s.trees...) {
		paths = append(paths, expander(env, cwd)(pattern))
	}
	return paths
}

func variable(name string) string { return "${" + name + "}" }

// The first match wins.
var systems = []system{
	{
		role: job.JobContainer, mount: github.ContainerWork + "/" + github.Temp,
		workspace:  variable(github.WorkspaceVariable),
		tools:      []string{github.ContainerTools, variable(github.ToolsVariable)},
		runnerOwns: []string{github.ContainerWork, github.ContainerWork + "/" + github.Temp, github.ContainerWorkflow},
		repository: variable(github.RepositoryVariable),
	},
	{
		role: job.Action, mount: github.ActionWorkspace,
		workspace:  github.ActionWorkspace,
		trees:      []string{github.ActionTemp, github.ActionCommands, github.ContainerWorkflow},
		runnerOwns: []string{github.ContainerWorkflow, github.ActionCommands, github.ActionWorkspace},
		repository: variable(github.RepositoryVariable),
	},
	{ // a step of act or Gitea, or a workflow's own container that is given the variables
		variable:   github.WorkspaceVariable,
		workspace:  variable(github.WorkspaceVariable),
		trees:      []string{variable(github.TempVariable)},
		runnerOwns: []string{variable(github.WorkspaceVariable), variable(github.TempVariable)},
		repository: variable(github.RepositoryVariable),
	},
	{variable: github.ToolsVariable, startsWith: github.IdleCommand},     // act's job container
	{variable: github.ToolsVariable, startsWith: []string{"/bin/sleep"}}, // Gitea's
	{
		// GitLab's Docker and Kubernetes executors clone as root, and the first starts the container
		// again for after_script. See https://docs.gitlab.com/ci/variables/predefined_variables/.
		rootIf: "CI_BUILDS_DIR", rootUnless: "CI_SHARED_ENVIRONMENT",
		variable: "CI_PROJECT_DIR", startsWith: []string{"sh", "-c", "if [ -x "},
		workspace:  "${CI_PROJECT_DIR}",
		trees:      []string{"${CI_PROJECT_DIR}.tmp"},
		runnerOwns: []string{"${CI_BUILDS_DIR}", "${CI_PROJECT_DIR}"},
		repository: "${CI_SERVER_HOST}/${CI_PROJECT_PATH}",
		restartID:  "${CI_JOB_ID}",
	},
	{ // Buildkite's docker plugin
		variable: "BUILDKITE_JOB_ID", startsWith: []string{"/bin/sh", "-e", "-c"},
		workspace:  "${PWD}",
		runnerOwns: []string{"${PWD}"},
		repository: "${BUILDKITE_REPO}",
	},
	{ // Jenkins
		variable: "JENKINS_URL", startsWith: []string{"cat"},
		workspace:  "${WORKSPACE}",
		trees:      []string{"${WORKSPACE}@tmp"},
		runnerOwns: []string{"${WORKSPACE}"},
		repository: "${GIT_URL}",
	},
}

// JobTrees returns the directories that a CI system other than GitHub's runner
// gives to a job, if it started this process to run the job's steps. Otherwise it
// returns nil. Steps pass the variables on to containers of their own, so the
// command must be the system's too.
func JobTrees(env process.Env, args []string, cwd string) (paths []string) {
	for _, s := range systems {
		if env.Get(s.variable) == "" || !s.started(args) {
			continue
		}
		paths = s.treesIn(env, cwd)
		paths[0] = cmp.Or(paths[0], cwd)
		return paths
	}
	return nil
}

// CleanedAsRoot returns the directories of a container that its CI system cleans as root.
func CleanedAsRoot(env process.Env) (paths []string) {
	for _, s := range systems {
		if env.Get(s.variable) != "" && s.cleansAsRoot(env) {
			paths = append(paths, s.treesIn(env, "")...)
		}
	}
	return paths
}

// started reports whether args hold the system's command. An image's ENTRYPOINT may
// precede it, and a last word that ends in a space is only the start of one.
func (s system) started(args []string) bool {
	line, command := "\x00"+strings.Join(args, "\x00")+"\x00", "\x00"+strings.Join(s.startsWith, "\x00")
	if !strings.HasSuffix(command, " ") {
		command += "\x00"
	}
	return s.startsWith != nil && strings.Contains(line, command)
}
