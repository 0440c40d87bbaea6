package job_test

import (
	"strings"
	"testing"

	"stepshim/test/lab"
)

// actions/runner#434, golang/go#27161, buildkite-plugins/docker-buildkite-plugin#177
func TestPlainRunHandsBack(t *testing.T) {
	r := newRig(t, lab.Busybox)
	const script = litter + "touch /usr/local/installed; exit 3"
	r.run("", "", script)
	r.fails(r.host(lab.UID, r.ws, "rm -r out"), "Permission denied")
	r.quiet(r.host(0, r.ws, "rm -r out"))

	if got := r.run("", "stepshim --", script); got != (lab.Result{Status: 3}) {
		t.Errorf("want a silent status 3, got %v", got)
	}
	r.prints(r.host(lab.UID, r.ws, "stat -c %a out/ro out/shut out/ro/file; rm -rf out"), "755 700 444")
}

func TestGuessReachesTheWholeMount(t *testing.T) {
	r := newRig(t, lab.Busybox)
	lab.WriteFile(t, lab.UID, r.ws+"/sub/file", "", 0o644)
	r.quiet(r.run("-w /src/sub", "stepshim --", "cd ..; "+litter))
	lab.WantHandedBack(r, r.ws)
}

func TestGuessedTreeKeepsWhatTheJobDidNotMake(t *testing.T) {
	r := newRig(t, lab.Busybox)
	lab.WriteFile(t, 0, r.ws+"/database/rows", "", 0o600)
	r.says(r.run("", "stepshim --", "touch new; echo row >>database/rows"), 0, "/src/database", "older")
	r.prints(r.host(0, r.ws, "stat -c %u new database database/rows"), "1001 0 0")
	r.quiet(r.run("", "stepshim --output . -- true", ""))
	lab.WantHandedBack(r, r.ws)
}

func TestOwnerIsReadBeforeTheCommand(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.quiet(r.run("", "stepshim --output /src --", litter+"chown -R 77 ."))
	lab.WantHandedBack(r, r.ws)
}

// A job that takes the workspace for itself is the usual workaround for git's ownership check.
func TestJobThatChownsAGuessedWorkspace(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.box("-e STEPSHIM_ENDED_BY=finish")
	r.quiet(b.exec("stepshim exec --", "chown 0 .; touch a"))
	r.quiet(b.exec("stepshim exec --", "touch b"))
	r.quiet(b.exec("stepshim finish", ""))
	r.prints(r.host(0, r.ws, "stat -c %u . a b"), "1001 1001 1001")
}

func TestOwnerOutputAndExclude(t *testing.T) {
	r := newRig(t, lab.Busybox)
	extra := lab.Dir(t, 0)
	flags := "-v " + extra + ":/extra"
	r.says(r.run(flags, "stepshim --output /extra --", "touch /extra/a"), 0, "/extra", "host's root", "--owner")
	r.quiet(r.run(flags, "stepshim --output /extra --owner 7:8 --exclude big --", "mkdir big; touch b big/c"))
	r.prints(r.host(0, r.ws, "stat -c %u:%g "+extra+"/a b big big/c"), "7:8 7:8 0:0 0:0")
}

func TestFinishKnowsTheOutputsOfSteps(t *testing.T) {
	r := newRig(t, lab.Busybox)
	extra := lab.Dir(t, lab.UID)
	b := r.box("-e STEPSHIM_ENDED_BY=finish -v " + extra + ":/extra")
	r.quiet(b.exec("stepshim exec --output /extra --exclude /extra/big --", litter+"cd /extra; touch a big"))
	r.littered(r.ws)
	r.quiet(b.start("-w /", "stepshim finish", "").Wait())
	lab.WantHandedBack(r, r.ws)
	r.prints(r.host(0, extra, "stat -c %u a big"), "1001 0")
}

// buildkite/elastic-ci-stack-for-aws#1333
func TestRightEntriesKeepTheirCtime(t *testing.T) {
	r := newRig(t, lab.Busybox)
	lab.Generate(t, r.ws+"/checkout", lab.TreeOptions{Shape: lab.NodeModules, Entries: 2000})
	r.quiet(r.host(0, r.ws, "chgrp 50 checkout; touch -d @1000 1 2 3"))
	unchanged := r.freeze(r.ws + "/checkout")
	r.quiet(r.run("", "stepshim --output /src -- true", ""))
	unchanged()
	r.prints(r.host(0, r.ws, "stat -c %u@%Y 1 2 3"), "1001@1000 1001@1000 1001@1000")
}

// cfengine/buildscripts#2421
func TestHandBackGivesAwayNothingElse(t *testing.T) {
	r := newRig(t, lab.Debian)
	r.quiet(r.host(lab.UID, r.ws, "mkdir tree tree/mount; touch tree/own; chmod 4755 tree/own"))
	mounted := lab.Dir(t, 0)
	r.quiet(r.host(0, r.ws, "mkdir outside; touch outside/hard outside/soft "+mounted+"/file; ln outside/hard tree"))
	outside, mount := r.freeze(r.ws+"/outside"), r.freeze(mounted)
	got := r.run("-w / -v "+mounted+":/src/tree/mount", "stepshim --output /src/tree --", `cd /src/tree
		ln -s ../outside/soft ../outside .; install -m4755 /bin/true suid; cp /bin/true caps; setcap cap_net_raw+ep caps; mknod null c 1 3`)
	for _, word := range []string{"/suid", "/caps", "/null", "/hard"} {
		if got.Status != 0 || strings.Count(got.Stderr, word) != 1 {
			t.Errorf("want status 0 and one mention of %s, got %v", word, got)
		}
	}
	outside()
	mount()
	r.prints(r.host(0, r.ws+"/tree", "stat -c %u:%a own suid null soft; /sbin/getcap caps"), "1001:4755 1001:755 0:644 1001:777")
}

func TestStrictNeverHidesTheCommandsStatus(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.says(r.run("", "stepshim --", "mknod a c 1 3"), 0, "clean-up incomplete")
	r.says(r.run("", "stepshim --strict --", "mknod b c 1 3"), 125, "clean-up incomplete")
	r.says(r.run("", "stepshim --strict --", "mknod c c 1 3; exit 3"), 3, "clean-up incomplete")
}
