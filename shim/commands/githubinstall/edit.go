package githubinstall

import (
	"slices"
	"strings"

	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

// Every edit here has an exact inverse, and leaves the operator's lines where
// they are. Their hooks stay in .env: ours come later and so win, and run theirs.

func withWrapper(path string, l installation.Layout) string { return l.Bin() + ":" + path }

// envPlan is what an install wants in .env.
type envPlan struct {
	layout installation.Layout
	// path is the PATH to set if .env sets none, or "" if it need not.
	path string
	// hooks names the events to hook, and hookDir is how the runner reaches layout.
	hooks   []string
	hookDir installation.Layout
	// freshHome sets HOME for the runner, and so for its host steps and for no container.
	freshHome bool
}

// apply returns original with the plan's lines, and what RestoreEnv will need.
func (p envPlan) apply(original github.EnvFile) (string, installation.EnvOrigin) {
	text, origin := string(original), installation.EnvOrigin{}
	var lines []string
	if a, found := original.Find("PATH"); found && a.Value != "" {
		text = text[:a.ValueStart] + withWrapper(text[a.ValueStart:], p.layout)
	} else if p.path != "" {
		origin.AddedPath, lines = p.path, append(lines, "PATH="+withWrapper(p.path, p.layout))
	}
	for _, event := range p.hooks {
		lines = append(lines, installation.HookVariables[event]+"="+p.hookDir.Hook(event))
	}
	if p.freshHome {
		lines = append(lines, "HOME="+p.hookDir.Home())
	}
	if len(lines) == 0 {
		return text, origin
	}
	newline := original.Newline()
	if text != "" && !strings.HasSuffix(text, "\n") {
		origin.AddedNewline = newline
	}
	return text + origin.AddedNewline + strings.Join(lines, newline) + newline, origin
}

// isReordering reports whether a and b have the same assignments, with the same effect.
func isReordering(a, b github.EnvFile) bool {
	sorted := func(env github.EnvFile) (lines []string) {
		for _, line := range env.Assignments() {
			lines = append(lines, line.Name+"="+line.Value)
		}
		return slices.Sorted(slices.Values(lines))
	}
	differs := func(line github.Assignment) bool { return a.Get(line.Name) != b.Get(line.Name) }
	return slices.Equal(sorted(a), sorted(b)) && !slices.ContainsFunc(a.Assignments(), differs)
}
