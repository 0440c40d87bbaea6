package githubinstall

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"stepshim/shim/commands/files"
	"stepshim/shim/job"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

// Uninstall restores .path and .env, and removes the installation.
func Uninstall(r *github.Runner, editor *files.Editor) (notes []string, err error) {
	if err := r.CheckIdle(); err != nil {
		return nil, err
	}
	i, err := open(r, editor)
	if err != nil {
		return nil, err
	}
	i.catchUp()
	if i.env == "" && i.config.Env.Missing {
		err = i.Remove(r.Path(".env"))
	} else {
		err = i.Edit(r.Path(".env"), string(i.env))
	}
	if err = errors.Join(err, i.Edit(r.Path(".path"), i.path)); err != nil {
		return nil, err
	}
	// A listener has read .env already, and fails every job whose hook is missing.
	if _, err := os.Stat(string(i.layout)); err == nil && hasOlderEnv(r) {
		err = errors.Join(i.Remove(i.layout.Bin()), i.Remove(i.layout.ConfigPath()))
		return append(files.WhatStays(i.config.Cache), i.restartNote(), "Then run this command again, to remove the hooks that it still calls."), err
	}
	if err = errors.Join(i.removeHookLink(), i.Remove(filepath.Join(r.Work, job.CopiesDir)), i.Remove(string(i.layout))); !editor.Changed {
		return []string{"stepshim is not installed here."}, err
	} else if editor.DryRun {
		return nil, err
	}
	return append([]string{"Uninstalled."}, files.WhatStays(i.config.Cache)...), err
}

// AwaitsRestart reports whether the runner has been running since before the last
// install or uninstall that changed what it reads at its start.
func AwaitsRestart(r *github.Runner) bool {
	l := installation.LayoutOf(r.Dir)
	if _, err := os.Stat(l.ConfigPath()); err != nil {
		_, err = os.Stat(string(l))
		return err == nil && hasOlderEnv(r)
	}
	return startedBefore(r, l.EditStamp())
}

func hasOlderEnv(r *github.Runner) bool {
	if _, err := os.Stat(r.Path(".env")); err != nil { // an uninstall has removed it
		return startedBefore(r, string(installation.LayoutOf(r.Dir)))
	}
	return startedBefore(r, r.Path(".env"))
}

// startedBefore reports whether the runner is running, and older than a file's last change.
func startedBefore(r *github.Runner, path string) bool {
	info, err := os.Stat(path)
	listener, running := r.Running(github.Listener)
	return running && err == nil && time.Since(info.ModTime()) < listener.LeastAge()
}
