package hostjob_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"stepshim/test/lab"
)

// recipe is the agent's hooks.
var recipe = map[string]string{
	"pre-checkout": `bin=$(stepshimctl job begin --print-path "$BUILDKITE_BUILD_CHECKOUT_PATH") && export PATH="$bin:$PATH"`,
	"pre-exit":     `stepshimctl job end "$BUILDKITE_BUILD_CHECKOUT_PATH"`,
}

// buildkite prepares a repository and an agent with hooks, and returns a function that starts a job.
// The agent's bootstrap command is what runs each job, and needs no server.
func (u *user) buildkite(hooks map[string]string) func(command string) *lab.Proc {
	u.exits(u.sh(`mkdir hooks builds; git init -qb main origin; cd origin; touch README; git add README
git -c user.name=CI -c user.email=ci@example.com commit -qm first`), 0)
	for name, script := range hooks {
		lab.WriteFile(u, lab.UID, u.home+"/hooks/"+name, "#!/bin/bash\nset -e\n"+script+"\n", 0o755)
	}
	u.dir = u.home + "/builds/agent/acme/app"
	jobs := 0
	return func(command string) *lab.Proc {
		jobs++
		return lab.Start(u, u.command("sh", "-c", `PATH=$0:$PATH exec "$@"`, filepath.Dir(lab.Ctl(u)),
			lab.Cached(u, "buildkite-agent"), "bootstrap", "--job", fmt.Sprint(jobs), "--command", command,
			"--repository", u.home+"/origin", "--branch", "main", "--commit", "HEAD",
			"--agent", "agent", "--organization", "acme", "--pipeline", "app", "--pipeline-provider", "git",
			"--build-path", u.home+"/builds", "--hooks-path", u.home+"/hooks", "--no-job-api"))
	}
}

// checksOut wants a job to pass, and does not sit out the agent's retries.
func (u *user) checksOut(job *lab.Proc) {
	u.Helper()
	if job.Says("Checkout failed") {
		u.Fatal(job.Output())
	}
	u.exits(job.Wait(), 0)
}

// buildkite/agent#356
const pipeline = `docker run --rm --network none -v "$PWD:/src" -v "$PWD/dist:/dist" "$IMAGE" sh -ec 'build /src; build /dist'`

func TestBuildkiteAgentRunsTwoJobs(t *testing.T) {
	u := newUser(t)
	job := u.buildkite(recipe)
	u.exits(job(pipeline+"; exit 3").Wait(), 3)
	u.wantHandedBack()
	u.checksOut(job("test ! -e out && " + pipeline))
	lab.Equal(u, "the artifact", u.sh(`cat "$DIR/dist/out/file"`).Stdout, "built\n")
}

// The agent runs its own pre-exit hook first, so what a repository's or a plugin's writes follows `job end`.
func TestBuildkiteRepositorysPreExitHookWritesAsRoot(t *testing.T) {
	u := newUser(t)
	job := u.buildkite(recipe)
	u.exits(job(`mkdir -p .buildkite/hooks; echo '`+build+`' >.buildkite/hooks/pre-exit`).Wait(), 0)
	u.wantRoots("out", "out/file")
	u.checksOut(job("test ! -e out"))
}

// The agent would go on trying for many minutes, so its first two failures have to do.
func TestBuildkiteAgentIsStuckWithoutTheRecipe(t *testing.T) {
	u := newUser(t)
	job := u.buildkite(nil)
	u.exits(job(pipeline).Wait(), 0)
	second := job(pipeline)
	second.WaitLine("Checkout failed")
	u.has(second.WaitLine("Failed to remove"), "permission denied")
}
