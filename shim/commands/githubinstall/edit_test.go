package githubinstall

import (
	"strings"
	"testing"

	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

func FuzzEnvRoundTrip(f *testing.F) {
	for _, text := range []string{
		"", "\ufeff", "A=b", "A=b\r", "A=b\r\nC=d", "PATH=\n", "PATH=:", "\ufeffPATH=/a b:/c\r\n", "PATH=/a\nPATH=/b", "A=b\rPATH=/a\rC=d\r",
		"# PATH=/a\n\n", github.StartedHook + "=/mine.sh\n" + github.CompletedHook + "=\n",
	} {
		f.Add(text, true, true)
		f.Add(text, false, false)
	}
	f.Fuzz(func(t *testing.T, text string, withPath, hooks bool) {
		if strings.Contains(text, installation.DirName) { // an install restores the text first
			return
		}
		original, plan := github.EnvFile(text), envPlan{layout: "/runner/" + installation.DirName, hookDir: "/runner/" + installation.DirName}
		if hooks {
			plan.hooks = []string{"started", "completed"}
		}
		if withPath {
			plan.path = "/usr/bin:/bin"
		}
		edited, origin := plan.apply(original)
		env := github.EnvFile(edited)
		if restored := installation.RestoreEnv(env, origin); restored != original {
			t.Errorf("%q became %q, and then %q", text, edited, restored)
		}
		if wrapped := strings.HasPrefix(env.Get("PATH"), plan.layout.Bin()+":"); wrapped != (withPath || original.Get("PATH") != "") {
			t.Errorf("%q has the PATH %q", edited, env.Get("PATH"))
		}
		if installation.IsOwnPath(env.Get(github.StartedHook)) != hooks || installation.OperatorHook(&github.Runner{Env: env}, github.StartedHook) != original.Get(github.StartedHook) {
			t.Errorf("%q has the wrong hooks", edited)
		}
	})
}
