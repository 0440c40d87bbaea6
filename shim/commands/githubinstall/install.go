// Package githubinstall installs stepshim into a GitHub Actions runner, and takes it out again.
package githubinstall

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"stepshim/shim/commands/files"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/installed"
	"stepshim/shim/systems/github"
	"stepshim/shim/version"
	"stepshim/shim/ways/client"
	"stepshim/shim/ways/installation"
)

// An installer holds a runner's files as they would be without stepshim.
type installer struct {
	*github.Runner
	*files.Editor
	layout installation.Layout
	config installation.Config
	path   string // the text of .path
	env    github.EnvFile
}

func open(r *github.Runner, editor *files.Editor) (*installer, error) {
	// Root must not write where the runner can plant links, nor leave it files that it cannot replace.
	if self := account.Self().UID; self != r.Owner.UID {
		return nil, fmt.Errorf("%s belongs to UID %d, and this is UID %d; run the command as the runner's user, with sudo -u '#%[2]d'", r.Dir, r.Owner.UID, self)
	}
	i := &installer{Runner: r, Editor: editor, layout: installation.LayoutOf(r.Dir)}
	path, err := os.ReadFile(r.Path(".path"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	i.config, err = i.layout.Config()
	if errors.Is(err, installed.ErrFormat) {
		return nil, err
	}
	if err != nil { // none, or damaged
		_, missing := os.Stat(r.Path(".env"))
		i.config = installation.Config{Env: installation.EnvOrigin{Missing: missing != nil}}
	}
	i.path, i.env = installation.WithoutWrapper(string(path)), installation.RestoreEnv(r.Env, i.config.Env)
	return i, nil
}

// Install puts the docker wrapper and the hooks in place, or brings them up to
// date. It returns what the operator should know or do next.
func Install(r *github.Runner, opts Options, editor *files.Editor) (notes []string, err error) {
	if strings.ContainsAny(r.Dir, ":\r\n") {
		return nil, fmt.Errorf("%q cannot be put on a PATH: it has a colon or a line break", r.Dir)
	}
	i, err := open(r, editor)
	if err != nil {
		return nil, err
	}
	ctl, shim, err := files.Programs()
	if err != nil {
		return nil, err
	}
	earlier := i.config
	if err := i.configure(opts); err != nil {
		return nil, err
	}
	untried, err := i.tryEngine()
	if err != nil {
		return nil, err
	}
	plan := i.plan()
	if plan.hookDir, err = i.hookDir(); err != nil {
		return nil, err
	}
	env, origin := plan.apply(i.env)
	if isReordering(r.Env, github.EnvFile(env)) { // else a template and the install would undo each other for ever
		env = string(r.Env)
	}
	origin.Missing = i.config.Env.Missing
	i.config.Env = origin
	if err := i.writeOwnFiles(ctl, shim); err != nil {
		return nil, err
	}
	i.catchUp()
	edited, err := i.editRunnersFiles(env)
	notes = append(files.Differences(earlier, i.config, "env"), untried...)
	if editor.Changed && !editor.DryRun {
		notes = slices.Insert(notes, 0, fmt.Sprintf("Installed stepshim %s in %s.", version.String(), i.Dir))
	}
	if i.config.FreshHome != earlier.FreshHome {
		notes = append(notes, cacheKeysNote)
	}
	switch {
	case editor.DryRun:
	case edited || AwaitsRestart(r):
		notes = append(notes, i.restartNote())
	case editor.Changed:
		notes = append(notes, "That takes effect with the next job. The runner needs no restart.")
	default:
		notes = append(notes, "Up to date. The runner needs no restart.")
	}
	return notes, err
}

// actions/cache stores a path such as ~/.npm relative to the workspace. See
// https://github.com/actions/toolkit/blob/main/packages/cache/src/internal/cacheUtils.ts.
const cacheKeysNote = "HOME moves for steps on the host. An actions/cache entry for a path in HOME is restored to the home that it was saved from, " +
	"so change those cache keys, and make the same choice on all runners that share them."

// editRunnersFiles writes .env and .path, and reports whether either has changed.
// Unlike our own files, the runner reads them only when it starts.
func (i *installer) editRunnersFiles(env string) (edited bool, err error) {
	editor := files.Editor{Out: i.Out, DryRun: i.DryRun}
	if err = editor.Edit(i.Path(".env"), env); err == nil && strings.TrimSpace(i.path) != "" {
		err = editor.Edit(i.Path(".path"), withWrapper(i.path, i.layout))
	}
	if i.Changed = i.Changed || editor.Changed; editor.Changed && !i.DryRun {
		err = errors.Join(err, os.WriteFile(i.layout.EditStamp(), []byte("The runner's .env or .path was last edited at this file's time.\n"), 0o644))
	}
	return editor.Changed, err
}

// searchPath returns the PATH that the runner has without stepshim.
func (i *installer) searchPath() string {
	var recorded []string
	for line := range strings.Lines(strings.TrimPrefix(i.path, "\ufeff")) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			recorded = append(recorded, line)
		}
	}
	ofInstaller := installation.WithoutWrapper(os.Getenv("PATH"))
	if i.IsService() {
		return cmp.Or(i.env.Get("PATH"), strings.Join(recorded, ":"), ofInstaller)
	}
	return cmp.Or(i.env.Get("PATH"), installation.RunnersPath(i.Runner), strings.Join(recorded, ":"), ofInstaller)
}

func (i *installer) plan() envPlan {
	plan := envPlan{layout: i.layout, hooks: hooksFor(i.Runner), freshHome: i.config.FreshHome}
	// Only the service reads .path; run.sh does not.
	if !i.IsService() || strings.TrimSpace(i.path) == "" {
		plan.path = i.searchPath()
	}
	return plan
}

func (i *installer) writeOwnFiles(ctl, shim string) error {
	l := i.layout
	err := errors.Join(i.MakeDir(string(l), 0o700), i.MakeDir(l.Bin(), 0o755), i.MakeDir(l.Jobs(), 0o700), i.MakeDir(l.Home(), 0o700))
	if err == nil {
		err = errors.Join(i.copyShim(shim), i.Copy(ctl, l.Ctl()), i.WriteJSON(l.ConfigPath(), i.config, 0o644))
	}
	// Both hooks are written, since a runner that has not been restarted may call either.
	for _, event := range slices.Sorted(maps.Keys(installation.HookVariables)) {
		if err == nil {
			err = i.Write(l.Hook(event), hookScript(installation.HookVariables[event], event), 0o755)
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(i.Link("../stepshimctl", filepath.Join(l.Bin(), client.Docker)), i.removeObsolete())
}

// removeObsolete deletes what earlier releases wrote and this one does not read. The link
// would shadow the real program, and each record would keep a watcher trying for an hour.
func (i *installer) removeObsolete() (err error) {
	err = errors.Join(i.Remove(filepath.Join(i.layout.Bin(), "docker-compose")), i.Remove(i.layout.Path("containers-run-the-shim")))
	records, _ := os.ReadDir(i.layout.Path("containers"))
	for _, record := range records {
		err = errors.Join(err, i.Remove(i.layout.Path("containers", record.Name())))
	}
	return err
}

// catchUp has the installed program finish the End of the jobs that are ending.
func (i *installer) catchUp() {
	if !i.DryRun {
		_ = exec.Command(i.layout.Ctl(), "hook", "catch-up").Run() // doctor finds what stays
	}
}

func (i *installer) restartNote() string {
	if i.IsService() {
		return fmt.Sprintf("Restart the runner for this to take effect: in %s, run sudo ./svc.sh stop && sudo ./svc.sh start", i.Dir)
	}
	return "Restart the runner if it is running: stop " + i.Path("run.sh") + " and start it again."
}

// copyShim also has the next container's launch give the engine the new one.
func (i *installer) copyShim(shim string) error {
	editor := files.Editor{Out: i.Out, DryRun: i.DryRun}
	if err := editor.Copy(shim, i.layout.Shim()); err != nil || !editor.Changed {
		return err
	}
	i.Changed = true
	return i.Remove(i.layout.Delivered())
}
