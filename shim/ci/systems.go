package ci

// A system is what one CI system's containers look like. Its paths may hold
// ${VARIABLES}, and count only where those are set and the path is on a mount.
type system struct {
	// It is recognised by a mount, or else by a variable.
	mount, variable string

	// workspace defaults to the working directory.
	workspace string
	// trees are handed back, beside the workspace.
	trees []string
	// tools is handed back if the runner owns it. It may be the whole machine's.
	tools string
	// work is a directory laid out as package workdir describes.
	work string
	// runnerOwns lists directories that the runner made. The first that is not
	// root's tells its IDs.
	runnerOwns []string
	// repository names the repository that is being built.
	repository string
	// restartID names the job, where its container is started more than once.
	restartID string
}

// GitHubHome is the HOME that GitHub's runner mounts into every container of a job.
const GitHubHome = "/github/home"

// GitHubWorkflow holds the event payload, and is mounted likewise.
const GitHubWorkflow = "/github/workflow"

// The first match wins.
var systems = []system{
	{ // a GitHub job container
		mount: "/__w/_temp", work: "/__w",
		workspace:  "${GITHUB_WORKSPACE}",
		tools:      "/__t",
		runnerOwns: []string{"/__w", "/__w/_temp", "/github/workflow"},
		repository: "${GITHUB_REPOSITORY}",
	},
	{ // a GitHub Docker action
		mount:      "/github/workspace",
		workspace:  "/github/workspace",
		trees:      []string{"/github/runner_temp", "/github/file_commands", "/github/workflow"},
		runnerOwns: []string{"/github/file_commands", "/github/workflow", "/github/workspace"},
		repository: "${GITHUB_REPOSITORY}",
	},
	{ // act, Gitea, or a workflow's own container that is given the variables
		variable:   "GITHUB_WORKSPACE",
		workspace:  "${GITHUB_WORKSPACE}",
		trees:      []string{"${RUNNER_TEMP}"},
		runnerOwns: []string{"${GITHUB_WORKSPACE}", "${RUNNER_TEMP}"},
		repository: "${GITHUB_REPOSITORY}",
	},
	{ // GitLab clones as root, and starts the container again for after_script
		variable:   "CI_PROJECT_DIR",
		workspace:  "${CI_PROJECT_DIR}",
		trees:      []string{"${CI_PROJECT_DIR}.tmp"},
		runnerOwns: []string{"${CI_BUILDS_DIR}", "${CI_PROJECT_DIR}"},
		repository: "${CI_SERVER_HOST}/${CI_PROJECT_PATH}",
		restartID:  "${CI_JOB_ID}",
	},
	{ // Buildkite's docker plugin
		variable:   "BUILDKITE_JOB_ID",
		runnerOwns: []string{"${PWD}"},
		repository: "${BUILDKITE_REPO}",
	},
	{ // Jenkins
		variable:   "JENKINS_URL",
		workspace:  "${WORKSPACE}",
		trees:      []string{"${WORKSPACE}@tmp"},
		runnerOwns: []string{"${WORKSPACE}"},
		repository: "${GIT_URL}",
	},
}
