package job_test

import (
	"testing"

	"stepshim/test/lab"
)

// These are things that real jobs and images do, and that work without the shim.

func TestHomeSurvivesClearingTemporaryDirectories(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.prints(r.run("", "stepshim --", `echo token >~/.netrc; rm -rf /tmp/* /var/tmp/*; cat ~/.netrc`), "token")
}

func TestHomeYetToBeMadeOnAMountIsKept(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.quiet(r.run("-e HOME=/src/.home/user", "stepshim --", `mkdir -p ~; touch ~/kept`))
	r.exists(r.ws+"/.home/user/kept", true)
	lab.WantHandedBack(r, r.ws)
}

func TestFinishKeepsAUsersMountAtGitHubsHome(t *testing.T) {
	r, home := newRig(t, lab.Busybox), lab.Dir(t, lab.UID)
	lab.WriteFile(t, lab.UID, home+"/mine", "", 0o644)
	b := r.box("-v " + home + ":/github/home -e HOME=/github/home")
	r.quiet(b.exec("stepshim exec --", "touch ~/new"))
	r.quiet(b.exec("stepshim finish", ""))
	r.holds(home, "mine", "new")
	lab.WantHandedBack(r, home)
}

func TestAStepCanChooseItsHome(t *testing.T) { // actions/runner#863
	r := newRig(t, lab.Busybox)
	r.extend("RUN mkdir -p /root/.rustup /root/.npm/_cacache /root/.cache/go-build && touch /root/.rustup/baked")
	j := r.runner().StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, Env: seedHome})
	// A cache that a workflow saves by its path must not be a link, or start with the image's content.
	r.quiet(j.Run("test -e ~/.rustup/baked; test ! -e ~/.npm; test ! -e ~/.cache/go-build"))
	if got := j.Do(lab.Step{Run: "echo ~; ls ~/.rustup", Env: map[string]string{"HOME": "/root"}}); got.Stdout != "/root\nbaked\n" {
		t.Error(got)
	}
	r.check(j.End())
}

func TestGuessLeavesAnotherUsersDirectory(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.quiet(r.host(0, r.ws, "mkdir db; chown 999 db"))
	b := r.box("")
	step := b.start("", "stepshim exec --", "touch out; echo ready; until test -e db/new; do :; done")
	step.WaitLine("ready")
	lab.WriteFile(t, 999, r.ws+"/db/new", "", 0o600)
	r.quiet(step.Wait())
	if tree := lab.Snapshot(t, r.ws); tree["db/new"].UID != 999 || tree["out"].UID != lab.UID {
		t.Errorf("owners: %v", tree)
	}
}

func TestGitWorksInCheckoutsThatAnEarlierJobLeft(t *testing.T) {
	r := newRig(t, lab.Debian)
	r.quiet(r.run("", "stepshim --", "git init -q .; git init -q deps/lib"))
	r.fails(r.run("", "", "git -C deps/lib status"), "dubious ownership")
	// Without the variables, as a git before 2.38 sees it.
	r.quiet(r.run("", "stepshim --", "unset GIT_CONFIG_COUNT; git -C deps/lib status"))
}

func TestImageHomeWithManyFilesIsCopiedWithinTheBudget(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend("RUN cd /root && seq 21500 | xargs touch && echo baked | tee .rc >9999")
	r.prints(r.run("", "stepshim exec --", `find ~ -type f | wc -l; cat ~/9999; test ! -L ~/.rc`), "256 baked")
}
