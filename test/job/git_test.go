package job_test

import (
	"testing"

	"stepshim/test/lab"
)

// actions/runner#2033
func TestGitTrustsEveryRepository(t *testing.T) {
	r := newRig(t, lab.Debian)
	other := lab.Dir(t, lab.UID)
	env := map[string]string{"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "kept"}
	j := r.runner().StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, Env: env, Volumes: []string{other + ":/other"}})
	r.quiet(r.host(lab.UID, j.Workspace, "git init -q; git init -q "+other))
	r.fails(unwrapped(j, "git status"), "dubious ownership")
	r.prints(j.Run("git status -s; git config user.name"), "kept")
	r.quiet(j.Run("git status -s"))
	r.quiet(j.Run("git -C /other status -s"))
	r.check(j.End())
}

func TestGitTrustsCheckoutsSideBySide(t *testing.T) {
	r := newRig(t, lab.Debian)
	r.quiet(r.host(lab.UID, r.ws, "git init -q app; git init -q tools"))
	r.fails(r.run("", "git -C app status", ""), "dubious ownership")
	r.quiet(r.run("", "stepshim --", "git -C app status; git -C tools status"))
}

// A step's clone is the runner's by the next step.
func TestGitTrustsWhatAnEarlierStepCloned(t *testing.T) {
	r := newRig(t, lab.Debian)
	b := r.box("")
	r.quiet(b.exec("stepshim exec --", "git init -q; git init -q dependency"))
	r.quiet(b.exec("stepshim exec --", "git status"))
	r.quiet(b.start("-w /src/dependency", "stepshim exec --", "git status").Wait())
}
