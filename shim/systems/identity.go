package systems

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/systems/github"
)

// identities gives, for each CI system, the variables that name the repository, the run
// and the job. None holds a URL, which could have a password in it.
var identities = [][3]string{
	{github.RepositoryVariable, github.RunVariable, github.JobVariable},
	{"CI_PROJECT_PATH", "CI_PIPELINE_ID", "CI_JOB_NAME"},
	{"BUILDKITE_PIPELINE_SLUG", "BUILDKITE_BUILD_NUMBER", "BUILDKITE_LABEL"},
	{"BUILD_REPOSITORY_NAME", "BUILD_BUILDID", "AGENT_JOBNAME"},
	{"JOB_NAME", "BUILD_NUMBER", "STAGE_NAME"},
}

// Identity returns the repository, run and job that env names, or "" for each.
func Identity(env process.Env) (repository, run, job string) {
	for _, names := range identities {
		if env.Get(names[0]) != "" {
			return env.Get(names[0]), env.Get(names[1]), env.Get(names[2])
		}
	}
	return "", "", ""
}

// JobID returns what tells this job from all others, where a CI system's recipe begins a
// job more than once. Otherwise it returns "".
func JobID(env process.Env) string {
	if id := env.Get("CI_JOB_ID"); id != "" {
		return env.Get("CI_SERVER_HOST") + "/" + id
	}
	return ""
}

// Result returns how the job has gone, as the CI system tells its last hook or step.
// It is empty if no variable says so.
func Result(env process.Env) job.Result {
	// https://www.buildkite.com/docs/pipelines/configure/environment-variables
	if env.Get("BUILDKITE_JOB_CANCELLED") == "true" {
		return job.CutShort
	}
	if status, err := strconv.Atoi(env.Get("BUILDKITE_COMMAND_EXIT_STATUS")); err == nil {
		return ResultOfStatus(status)
	}
	// https://docs.gitlab.com/ci/variables/predefined_variables/ and
	// https://learn.microsoft.com/azure/devops/pipelines/build/variables
	result, _ := ParseResult(cmp.Or(env.Get("CI_JOB_STATUS"), env.Get("AGENT_JOBSTATUS")))
	return result
}

// ResultOfStatus returns the result of a job whose command exited with status. Buildkite
// gives -1 for one that a signal ended, where shells give 128 and the signal's number.
func ResultOfStatus(status int) job.Result {
	const lastSignal = 64
	switch {
	case status == 0:
		return job.Succeeded
	case status < 0, status > process.StatusSignal && status <= process.StatusSignal+lastSignal:
		return job.CutShort
	}
	return job.Failed
}

// ParseResult reads a result in the words of any CI system.
func ParseResult(word string) (job.Result, error) {
	switch strings.ToLower(strings.TrimSpace(word)) {
	case "succeeded", "success", "succeededwithissues":
		return job.Succeeded, nil
	case "failed", "failure", "unstable":
		return job.Failed, nil
	case "cancelled", "canceled", "aborted", "timedout":
		return job.CutShort, nil
	}
	return "", errors.New("want succeeded, failed or cancelled")
}
