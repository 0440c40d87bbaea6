package githubinstall

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

// hookTemplate is run by the runner, with bash or sh. A job must not fail because
// stepshimctl is gone, nor get past a hook of the operator's that would refuse it.
const hookTemplate = `#!/bin/sh
dir="${0%/*}"
if [ -x "$dir/stepshimctl" ]; then exec "$dir/stepshimctl" hook EVENT; fi
echo "::warning::stepshim: $dir/stepshimctl is missing; run stepshimctl install github again"
line=$(grep -E '^(BOM)?VARIABLE=' "$dir/../.env" | grep -v '/\.stepshim/job-' | tail -n 1 | tr -d '\r')
hook=${line#*=}
case $hook in
*.sh) exec "${BASH:-sh}" -e "$hook" ;;
?*) echo "::error::stepshim: $hook cannot be run without it"; exit 1 ;;
esac
`

func hookScript(variable, event string) []byte {
	return []byte(strings.NewReplacer("VARIABLE", variable, "EVENT", event, "BOM", "\ufeff").Replace(hookTemplate))
}

// hooksFor returns the events for which the runner is to call stepshim.
//
// The runner starts a hook in the workspace, and fails a job that has deleted that.
// So the completed hook is added only where the operator has one, which must find
// the runner clean. Otherwise the job's watcher ends it, behind the runner's back.
func hooksFor(r *github.Runner) []string {
	if installation.OperatorHook(r, github.CompletedHook) == "" {
		return []string{"started"}
	}
	return []string{"started", "completed"}
}

// hookDir returns a path of the installation that the runner can call hooks by. If
// its own will not do, this makes a link to the runner's directory.
func (i *installer) hookDir() (installation.Layout, error) {
	if github.CanCallHook(i.Dir) {
		return i.layout, nil
	}
	link, err := i.hookLink()
	if err == nil && !github.CanCallHook(link) {
		err = fmt.Errorf("%q has one too", link)
	}
	if err == nil && !i.DryRun {
		err = os.MkdirAll(filepath.Dir(link), 0o700)
	}
	if err == nil {
		err = i.Link(i.Dir, link)
	}
	if err != nil {
		return "", fmt.Errorf("link to %q, since the runner cannot call a hook whose path has a space or a quote: %w; set XDG_STATE_HOME to another directory of this user's", i.Dir, err)
	}
	return installation.LayoutOf(link), nil
}

func (i *installer) hookLink() (string, error) {
	state, err := settings.StateDir()
	return filepath.Join(state, "runner-"+inode.Digest(i.Dir)), err
}

func (i *installer) removeHookLink() error {
	if link, err := i.hookLink(); err == nil && !github.CanCallHook(i.Dir) {
		return i.Remove(link)
	}
	return nil
}
