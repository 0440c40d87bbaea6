package ociinstall

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"stepshim/shim/commands/files"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/ways/oci"
)

// On a reload, Docker 20.10 keeps a default runtime that the file no longer names. If the file
// lists other runtimes, it then crashes.
const restartNote = "If the engine is running, restart it: systemctl restart docker. Do not reload it, which can crash Docker 20.10. " +
	"Containers that were created under the runtime must be created again."

// Uninstall gives daemon.json back and removes the programs.
func Uninstall(opts Options, editor *files.Editor) (notes []string, err error) {
	i, err := open(opts, editor)
	if err != nil {
		return nil, err
	}
	if err := i.restoreDaemonJSON(); err != nil {
		return nil, err
	}
	config, err := i.layout.Config()
	if errors.Is(err, fs.ErrNotExist) {
		if !editor.Changed {
			return []string{"stepshim is not installed here."}, nil
		}
		return []string{restartNote}, nil
	}
	if i.inUse() {
		config.WorkDirs = nil
		return []string{restartNote, "The engine or a container still calls " + i.layout.Program() + ", which now only passes calls on. Run this command again afterwards, to remove it."},
			i.WriteJSON(i.layout.ConfigPath(), config, 0o644)
	}
	for _, path := range []string{i.layout.Program(), i.layout.Shim(),
		i.layout.Log(), i.layout.Log() + report.OlderSuffix, i.layout.JobLog(), i.layout.JobLog() + report.OlderSuffix,
		i.layout.CacheStamp(), i.undoPath(), i.layout.ConfigPath(),
	} {
		if err := i.Remove(path); err != nil {
			return nil, err
		}
	}
	if !i.DryRun {
		_ = os.Remove(string(i.layout)) // --dir may hold other things
	}
	return append([]string{"Uninstalled.", restartNote}, files.WhatStays(config.Cache)...), nil
}

func (i *installation) restoreDaemonJSON() error {
	restored, err := removeRuntime(i.text, i.undo.FormerDefault)
	switch untouched := string(i.undo.After) == i.text && string(i.undo.Before) != i.text; {
	case err != nil:
		return fmt.Errorf("edit %s: %w", i.path, err)
	case untouched && i.undo.Missing:
		return i.Remove(i.path)
	case untouched && i.undo.Before != nil:
		restored = string(i.undo.Before)
	}
	return i.Edit(i.path, restored)
}

// inUse reports whether removing the program would strand the engine or a container.
func (i *installation) inUse() bool {
	e, err := engine.Connect("")
	if err != nil {
		return false
	}
	if info, err := e.Describe(); err == nil && info.Runtimes[oci.Name].Path == i.layout.Program() {
		return true
	}
	running, _ := e.List(client.Filters{}.Add("status", "running", "paused", "restarting"))
	return slices.ContainsFunc(running, func(c container.Summary) bool {
		state, err := e.Inspect(c.ID)
		return err == nil && state.HostConfig.Runtime == oci.Name
	})
}
