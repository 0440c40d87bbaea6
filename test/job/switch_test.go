package job_test

import (
	"os"
	"os/exec"
	"testing"

	"stepshim/test/lab"
)

func TestDisabledEntrypointOnlyRunsTheCommand(t *testing.T) {
	r := newRig(t, lab.Busybox)
	const script = "cat /proc/1/comm; touch file; true"
	r.prints(r.run("", "stepshim --", script), "stepshim")
	lab.WantHandedBack(r, r.ws)
	r.prints(r.run("-e STEPSHIM_DISABLE=1 -e STEPSHIM_UMASK=abc", "stepshim --", "rm file; "+script), "sh")
	r.littered(r.ws)
	r.says(r.run("-e STEPSHIM_DISABLE=1", "stepshim -- nosuch", ""), 127, "nosuch")
}

func TestMisspeltVariableGetsOneWarning(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.says(r.run("-e STEPSHIM_UMSK=077", "stepshim --", "stepshim -- true"), 0, "STEPSHIM_UMSK")
}

func TestBuildFromACloneKnowsItsCommit(t *testing.T) {
	t.Parallel()
	r, clone, program := &rig{T: t}, t.TempDir(), t.TempDir()+"/stepshim"
	git := exec.Command("git", "clone", "--quiet", "--shared", lab.Source(t, "."), clone)
	git.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+program+".gitconfig")
	lab.WriteFile(t, 0, program+".gitconfig", "[safe]\ndirectory = *\n", 0o644) // the source may be another user's
	lab.Start(t, git).Must()
	commit := lab.Start(t, exec.Command("git", "-C", clone, "rev-parse", "HEAD")).Must()
	goTool(t, "", "build", "-C", clone, "-trimpath", "-buildvcs=auto", "-o", program, "./cmd/stepshim") // Go's default, whatever GOFLAGS says
	r.prints(lab.Run(t, exec.Command(program, "--version")), "stepshim version "+commit[:12])
}
