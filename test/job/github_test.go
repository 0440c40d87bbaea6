package job_test

import (
	"strings"
	"testing"

	"stepshim/test/lab"
)

var (
	endedByFinish = map[string]string{"STEPSHIM_ENDED_BY": "finish"}
	seedHome      = map[string]string{"STEPSHIM_SEED_HOME": "1"}
)

// actions/runner#4597, actions/setup-node#1088, peter-murray/reset-workspace-ownership-action#1
func TestGitHubTreesAreHandedBack(t *testing.T) {
	r := newRig(t, lab.Busybox)
	const script = `for dir in . .. /__w/_actions/o/r/v1 /__w/_tool/node/20 "$RUNNER_TEMP" /github/workflow /extra; do
		(mkdir -p $dir; cd $dir; ` + litter + `); done; exit 3`
	for _, shell := range []string{"sh", "stepshim exec --output /extra -- sh -e {0}"} {
		runner, extra := r.runner(), lab.Dir(t, lab.UID)
		lab.WriteFile(t, 0, runner.Work+"/other/other/file", "", 0o644)
		otherRepository := r.freeze(runner.Work + "/other")
		j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: shell, Volumes: []string{extra + ":/extra"}})
		if got := j.Run(script); got.Status != 3 || got.Stderr != "" {
			t.Errorf("want a silent status 3, got %v", got)
		}
		r.check(j.End())
		next, err := runner.TryJob(lab.JobOptions{})
		r.check(next.End())
		if (err == nil) == (shell == "sh") {
			t.Errorf("after shell %q the next job starts with: %v", shell, err)
		}
		if shell != "sh" {
			lab.WantHandedBack(r, runner.Work+"/app", runner.Tool, runner.Temp, extra)
			r.prints(r.host(lab.UID, runner.Tool, "mkdir node/22; ls node"), "20 22")
			otherRepository()
		}
	}
}

// microsoft/playwright#6500, atos-actions/clean-self-hosted-runner#77
func TestEveryKindOfStepSharesGitHubsHome(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, Env: endedByFinish})
	r.prints(unwrapped(j, "touch ~/0; stat -c %u ~"), "1001")
	r.prints(j.Run("touch ~/1 mine; echo ~; "+passwdHome+"stat -c '%a %u' ~"), "/github/home /root 770 0")
	r.quiet(action(j, r.entrypointImage(), "touch ~/2"))
	r.prints(j.Run("stat -c %u ~ ~/2 mine"), "0 0 0")
	r.fails(r.host(1234, "/", "ls "+runner.Temp+"/_github_home"), "Permission denied")
	r.prints(unwrapped(j, "ls ~; "+litter), "0 1 2")
	r.quiet(finish(j))
	r.holds(runner.Temp + "/_github_home")
	lab.WantHandedBack(r, runner.Work)
	r.check(j.End())
	r.holds(runner.Temp)
}

func TestBareStepHandsBackButNotHome(t *testing.T) {
	r := newRig(t, lab.Busybox)
	j := r.runner().StartJob(lab.JobOptions{Image: r.image, Shell: wrapped})
	r.quiet(j.Run("touch mine ~/mine"))
	r.quiet(action(j, r.entrypointImage(), "true"))
	r.prints(j.Run("stat -c %u mine ~ ~/mine"), "1001 0 0")
	r.check(j.End())
}

func TestDockerActionsPassHomeOn(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner, image := r.runner(), r.entrypointImage()
	j := runner.StartJob(lab.JobOptions{})
	r.quiet(action(j, image, litter+"cd; "+litter+"cd /github/file_commands; "+litter))
	lab.WantHandedBack(r, runner.Work)
	r.prints(action(j, image, "cd; stat -c %u . out out/ro/file"), "0 0 0")
	lab.WantHandedBack(r, runner.Work)
	r.check(j.End())
	r.holds(runner.Temp)
}

// The action has given HOME to the runner, and Bazel refuses directories of another user's.
func TestDockerActionBeforeTheFirstWrappedStep(t *testing.T) {
	r := newRig(t, lab.Busybox)
	j := r.runner().StartJob(lab.JobOptions{Image: r.image, Shell: wrapped})
	r.quiet(action(j, r.entrypointImage(), "mkdir ~/.cache"))
	r.prints(j.Run("stat -c %u ~ ~/.cache"), "0 0")
	r.check(j.End())
}

func TestImageHomeIsSeededOnGitHubOnlyOnRequest(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend("", lab.File{Path: "/root/.config/tool/rc", Content: "baked\n"}, lab.File{Path: "/root/.m2/settings.xml"})
	mounted := lab.Dir(t, lab.UID)
	j := r.runner().StartJob(lab.JobOptions{Image: r.image, Shell: wrapped})
	r.prints(j.Run("ls -A ~; "+passwdHome), "/root")
	r.check(j.End())

	j = r.runner().StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, Env: seedHome, Volumes: []string{mounted + ":/github/home/.m2"}})
	r.fails(unwrapped(j, "cat ~/.config/tool/rc"), "No such file")
	r.prints(j.Run("cat ~/.config/tool/rc; touch ~/.m2/kept"), "baked")
	r.quiet(finish(j))
	r.check(j.End())
	r.holds(mounted, "kept")
	r.prints(r.host(0, mounted, "stat -c '%a %u' ."), "755 1001")
}

func TestAnnotationCannotBeForgedByAFileName(t *testing.T) {
	r := newRig(t, lab.Busybox)
	j := r.runner().StartJob(lab.JobOptions{Image: r.image, Shell: wrapped})
	got := j.Run(`for name in 'a\n::error::x' 'b%%0A::error::x' 'c##[error]x' 'd\r\033[2J\377'; do mknod "$(printf "$name")" c 1 3; done`)
	r.says(got, 0, "4 entries", "/__w/app/app/", "%250A", "Cure: ")
	if !strings.HasPrefix(got.Stderr, "::warning::") || strings.ContainsAny(got.Stderr, "\r\x1b\ufffd") || strings.Contains(got.Stderr, "##[") {
		t.Errorf("not one harmless annotation: %q", got.Stderr)
	}
	r.quiet(j.Run("true")) // It is said once.
	r.check(j.End())
}

// actions/checkout#1014
func TestImageUserWhoCannotWriteTheWorkspace(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, Options: "--user 1000 --cap-drop ALL", Actions: []lab.Step{{Node: ";"}}})
	unchanged := r.freeze(j.Workspace)
	r.says(j.Run("touch ~/usable"), 0, "UID 1000", "UID 1001", "Cure: ")
	r.fails(j.Run(`echo A=b >>"$GITHUB_ENV"`), "Permission denied")
	r.quiet(finish(j))
	unchanged()
	r.check(j.End())
	r.holds(runner.Temp)
}

// Actions of one job need not agree on a user.
func TestDockerActionsOfOtherUsers(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner, root := r.runner(), r.entrypointImage()
	j := runner.StartJob(lab.JobOptions{})
	r.quiet(action(j, root, "mkdir -m700 ~/.cache"))
	r.quiet(action(j, r.e.Derive(root, "USER 1001"), "touch ~/.cache/1"))
	r.says(action(j, r.e.Derive(root, "ENV STEPSHIM_USER=4321"), "touch ~/.cache/2"), 0, "UID 4321")
	r.says(action(j, r.e.Derive(root, "USER 4321"), "touch ~/own"), 0, "UID 4321")
	r.prints(action(j, root, "ls ~/.cache"), "1 2")
	r.check(j.End())
	r.holds(runner.Temp)
}

func TestHomeKeepOnGitHub(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, Env: map[string]string{"STEPSHIM_HOME": "keep"}})
	r.prints(j.Run("cd; "+litter+"stat -c '%a %u' ~; "+passwdHome), "755 1001 /root")
	r.check(j.End())
	r.holds(runner.Temp)
}

// Steps that are not wrapped still write to GitHub's.
func TestHomeElsewhereOnGitHub(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend("", lab.File{Path: "/root/rc", Content: "baked"})
	for _, setting := range []string{"HOME=/root", "STEPSHIM_HOME=/tmp"} {
		runner := r.runner()
		j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: "env " + setting + " " + wrapped})
		r.prints(j.Run("cat ~/rc; test ~ != /github/home; cd /github/home; "+litter), "baked")
		r.quiet(unwrapped(j, setting+" stepshim finish"))
		r.check(j.End())
		r.holds(runner.Temp)
	}
}

func TestFinishWithNoWrappedStep(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: r.image})
	r.quiet(j.Run(litter + "cd; " + litter))
	r.quiet(finish(j))
	r.quiet(finish(j))
	lab.WantHandedBack(r, runner.Work)
	r.holds(runner.Temp + "/_github_home")
	r.check(j.End())
}

// A workflow may forget the word exec, or run a script that has the shim as its own wrapper.
func TestWholeJobInsideAStepLeavesGitHubsHome(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: baseImage(r, lab.Busybox), Shell: wrapped})
	r.quiet(j.Run("touch ~/token"))
	r.quiet(unwrapped(j, "stepshim -- true"))
	r.prints(j.Do(lab.Step{Run: "ls -A ~", Shell: "stepshim -- sh -e {0}"}), "token")
	r.prints(j.Run("ls ~; "+passwdHome), "token /root")
	r.check(j.End())
}
