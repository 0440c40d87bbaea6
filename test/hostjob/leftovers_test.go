package hostjob_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// storj-thirdparty/uplink-php#17
func TestAWorkspaceThatWasRenamedIsHandedBack(t *testing.T) {
	u := newUser(t)
	u.dir += "/workspace"
	const rename, remove = `; mv "$DIR" "$DIR"_ws-cleanup_1`, `rm -rf "$DIR"_ws-cleanup_1`
	u.job("begin")
	u.exits(u.sh(build+rename), 0)
	u.has(u.exits(u.sh(remove), 1).Stderr, "Permission denied")
	u.job("end")
	u.exits(u.sh(remove), 0)
}

func TestARenamedWorkspaceKeepsWhatItKept(t *testing.T) {
	u := newUser(t)
	u.dir += "/workspace"
	u.env = append(u.env, "STEPSHIM_EXCLUDE=out")
	u.job("begin")
	u.exits(u.sh(build+`; mv "$DIR" "$DIR.old"`), 0)
	u.job("end")
	u.dir += ".old"
	u.wantRoots("out", "out/file")
}

// LiberTEM/LiberTEM-live#106
func TestAServerThatOutlivesItsJobIsNamedAndNotStopped(t *testing.T) {
	u := newUser(t)
	doctor := func(status int) string { return u.exits(u.sh(`"$CTL" doctor --min-free 0 "$DIR"`), status).Stdout }
	doctor(2)
	u.job("begin")
	pid := strings.TrimSpace(u.sh(`cd "$DIR"; env -i sleep 1d >/dev/null 2>&1 & echo $!`).Stdout)
	t.Cleanup(func() { u.sh("kill " + pid) })
	u.has(u.job("end").Stderr, "kill "+pid)
	u.has(u.job("begin").Stderr, "kill "+pid)
	u.job("end")
	u.has(doctor(1), "kill "+pid)
	u.exits(u.sh("kill "+pid), 0)
	u.has(doctor(0), "the runner can delete everything")

	u.exits(u.sh(build), 0)
	u.has(doctor(1), "Cure: stepshimctl job end "+u.dir)
	u.job("end")
	doctor(0)
}

// cockroachdb/examples-orms#23
func TestAKillOfTheWholeProcessTreeSparesTheCleanUp(t *testing.T) {
	const killTree = `tree() { echo $1; for child in $(cat /proc/$1/task/*/children); do tree $child; done; }; kill -$SIGNAL $(tree $TOP) || true`
	for _, signal := range []string{"TERM", "KILL"} {
		t.Run(signal, func(t *testing.T) {
			u := newUser(t)
			job := u.start(serve)
			job.WaitLine("ready")
			u.sh(fmt.Sprintf("SIGNAL=%s TOP=%d; %s", signal, job.Cmd.Process.Pid, killTree))
			job.AwaitExit()
			lab.AwaitMentions(t, u.home)
			u.exits(u.sh(wipe), 0)
		})
	}
}

func TestAPersonsOwnLockOutlastsACancelledRun(t *testing.T) {
	for variable, want := range map[string]int{"UNRELATED": 0, "JOB_NAME": 1} {
		t.Run(variable, func(t *testing.T) {
			u := newUser(t)
			u.env = append(u.env, variable+"=app")
			u.exits(u.start(`git init -q "$DIR"; touch "$DIR/.git/index.lock"; kill -TERM $$`).Wait(), 143)
			u.exits(u.sh(`test -e "$DIR/.git/index.lock"`), want)
		})
	}
}

// The recipe for GitLab ends the job from a trap, since after_script stops at its first failure.
func TestGitLabsAfterScriptEndsTheJobAfterAFailure(t *testing.T) {
	u := newUser(t)
	page, err := os.ReadFile(lab.Source(t, "docs/recipes.md"))
	lab.Check(t, err)
	_, recipe, _ := strings.Cut(string(page), "  after_script:\n    - ")
	recipe, _, _ = strings.Cut(recipe, "\n")
	u.job("begin")
	u.exits(u.sh(`PATH=${CTL%/*}:$PATH CI_PROJECT_DIR=$DIR; `+recipe+"; "+build+"; false"), 1)
	u.wantHandedBack()
}
