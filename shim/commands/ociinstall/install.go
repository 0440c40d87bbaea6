// Package ociinstall registers the OCI runtime with a Docker engine, and takes
// it out again. It needs no running engine, and writes only to daemon.json, to
// the installation's directory and to the cache.
package ociinstall

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"stepshim/shim/commands/files"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/installed"
	"stepshim/shim/settings"
	"stepshim/shim/version"
	"stepshim/shim/ways/oci"
)

// Options say what to install, and where.
type Options struct {
	DaemonJSON string
	// Dir holds the programs. It defaults to "stepshim" beside DaemonJSON.
	Dir      string
	WorkDirs []string
	// Runc, Cache, CacheSize and MapRoot keep what an earlier install chose, if they are unset.
	Runc      string
	Cache     *string
	CacheSize *int64
	MapRoot   *bool
	Default   bool
}

// undo is what Uninstall needs to give daemon.json back as it was. It may hold
// proxy passwords, so it lies apart from the configuration.
type undo struct {
	Format        int    `json:"format"`
	Missing       bool   `json:"missing,omitempty"`
	Before        []byte `json:"before"`
	After         []byte `json:"after"`
	FormerDefault string `json:"former_default,omitempty"`
}

type installation struct {
	*files.Editor
	path, text string // of daemon.json
	daemon     daemonConfig
	layout     oci.Layout
	undo       undo
}

func (i *installation) undoPath() string { return filepath.Join(string(i.layout), "undo.json") }

func open(opts Options, editor *files.Editor) (*installation, error) {
	path, err := filepath.Abs(opts.DaemonJSON)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return nil, err
	}
	i := &installation{Editor: editor, path: path, text: string(text)}
	if i.daemon, err = parseDaemon(i.text); err != nil {
		return nil, fmt.Errorf("read %s: %w; nothing was changed", path, err)
	}
	dir := filepath.Join(filepath.Dir(path), oci.Name)
	if installed := i.daemon.Runtimes[oci.Name].Path; filepath.Base(installed) == oci.Program {
		dir = filepath.Dir(installed)
	}
	if dir, err = filepath.Abs(cmp.Or(opts.Dir, dir)); err != nil {
		return nil, err
	}
	i.layout = oci.Layout(dir)
	if installed.ReadConfig(i.undoPath(), oci.ConfigFormat, &i.undo) != nil {
		i.undo = undo{Format: oci.ConfigFormat, Missing: missing, Before: text, After: text}
	}
	return i, nil
}

// Install checks the host, copies the programs and edits daemon.json. It
// returns what the operator should know or do next.
func Install(opts Options, editor *files.Editor) (notes []string, err error) {
	i, err := open(opts, editor)
	if err != nil {
		return nil, err
	}
	ctl, shim, err := files.Programs()
	if err != nil {
		return nil, err
	}
	edited, err := addRuntime(i.text, i.layout.Program(), opts.Default)
	if err != nil {
		return nil, fmt.Errorf("edit %s: %w; nothing was changed", i.path, err)
	}
	if err := cmp.Or(i.checkDir(), i.checkEngineFlags(opts.Default)); err != nil {
		return nil, err
	}
	earlier, _ := i.layout.Config() // configure refuses one that it cannot read
	config, err := i.configure(opts)
	if err != nil {
		return nil, err
	}
	if err := i.write(ctl, shim, config, edited); err != nil {
		return nil, err
	}
	notes = append(files.Differences(earlier, config, "work_dirs"), workDirNotes(config)...)
	for _, dir := range earlier.WorkDirs {
		if !slices.Contains(config.WorkDirs, dir) {
			notes = append(notes, dir+" is no longer a work directory. To keep it, give it with --work-dir too.")
		}
	}
	if after, _ := parseDaemon(edited); after.DefaultRuntime != oci.Name {
		notes = append(notes, "It reaches only containers started with --runtime stepshim. With --default it reaches all, Docker actions included.")
	}
	if editor.Changed && !editor.DryRun {
		notes = slices.Insert(notes, 0, fmt.Sprintf("Installed stepshim %s in %s, for %s.", version.String(), i.layout, i.path))
	}
	if edited != i.text {
		notes = append(notes, reloadNote)
	}
	return notes, nil
}

const reloadNote = "Reload the engine for this to take effect: systemctl reload docker"

// checkDir refuses a place where someone else could replace what root will run.
func (i *installation) checkDir() error {
	for _, top := range []string{string(i.layout), inode.Resolved(string(i.layout))} {
		for dir := top; dir != "/"; dir = filepath.Dir(dir) {
			info, err := inode.StatPath(inode.Resolved(dir))
			foreign := info.Owner.UID != 0 && info.Owner.UID != account.Self().UID
			open := info.Perm()&0o022 != 0 && (info.Perm()&0o1000 == 0 || dir == top)
			if err == nil && (foreign || open) {
				return fmt.Errorf("%s can be changed by another user, and the engine would run programs from it as root; choose another place with --dir", dir)
			}
		}
	}
	return nil
}

func (i *installation) configure(opts Options) (oci.Config, error) {
	config, err := i.layout.Config()
	if errors.Is(err, installed.ErrFormat) {
		return config, err
	}
	config.Format, config.WorkDirs = oci.ConfigFormat, nil
	for _, dir := range opts.WorkDirs {
		resolved, err := checkWorkDir(dir)
		if err == nil && inode.Within(string(i.layout), resolved) {
			err = errors.New("it holds the runtime itself")
		}
		if err != nil {
			return config, fmt.Errorf("--work-dir %s: %w", dir, err)
		}
		config.WorkDirs = append(config.WorkDirs, resolved)
	}
	former, err := i.replacedRuntime(opts.Default)
	if err != nil {
		return config, err
	}
	if config.Runc, err = findRunc(cmp.Or(opts.Runc, former, config.Runc, "runc")); err != nil {
		return config, err
	}
	if opts.CacheSize != nil {
		config.CacheSize = *opts.CacheSize
	}
	if opts.MapRoot != nil {
		config.MapRoot = *opts.MapRoot
	}
	if opts.Cache != nil {
		if config.Cache = *opts.Cache; config.Cache != "" {
			config.Cache, err = i.CacheDir(config.Cache, config.WorkDirs...)
		}
	}
	return config, err
}

func checkWorkDir(dir string) (string, error) {
	resolved, _, err := inode.Resolve(dir)
	if err != nil {
		return "", err
	}
	if info, err := inode.StatPath(resolved); err != nil || !info.IsDir() {
		return "", errors.New("it is not a directory")
	}
	// A service's data beneath these belongs to its own user, and must stay so.
	if settings.IsSystemDir(resolved) || slices.Contains([]string{"/tmp", "/var/lib", "/var/tmp"}, resolved) {
		return "", errors.New("it holds more than a runner's work; name the runner's own work directory")
	}
	return resolved, nil
}

func findRunc(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if target, _ := filepath.EvalSymlinks(path); err == nil && slices.Contains([]string{oci.Program, "stepshimctl"}, filepath.Base(target)) {
		err = errors.New("it is stepshim itself")
	}
	if err == nil {
		err = exec.Command(path, "--version").Run()
	}
	if err != nil {
		return "", fmt.Errorf("run %s: %w; name the real runtime with --runc", name, err)
	}
	return path, nil
}

func (i *installation) write(ctl, shim string, config oci.Config, edited string) error {
	if i.daemon.DefaultRuntime != oci.Name {
		i.undo.FormerDefault = i.daemon.DefaultRuntime
	}
	if string(i.undo.After) != i.text { // the operator's edits must survive an uninstall
		i.undo.Before, i.undo.Missing = nil, false
	}
	i.undo.After = []byte(edited)
	if err := errors.Join(i.MakeDir(filepath.Dir(i.path), 0o755), i.MakeDir(string(i.layout), 0o755)); err != nil {
		return err
	}
	err := errors.Join(i.Copy(shim, i.layout.Shim()), i.Copy(ctl, i.layout.Program()),
		i.WriteJSON(i.layout.ConfigPath(), config, 0o644), i.WriteJSON(i.undoPath(), i.undo, 0o600))
	if err != nil {
		return err
	}
	return i.Edit(i.path, edited)
}

func workDirNotes(config oci.Config) (notes []string) {
	for _, dir := range config.WorkDirs {
		if config.MapRoot {
			notes = append(notes, mappingNote(config.Runc, dir))
		}
		if info, _ := inode.StatPath(dir); container.CheckOwner(info.Owner) != nil {
			notes = append(notes, dir+" belongs to root, so only the directories in it that belong to another user count.")
		}
	}
	return notes
}

func mappingNote(runc, dir string) string {
	why := oci.CheckRunc(runc)
	if why == nil {
		why = oci.CheckFilesystem(dir)
	}
	if why != nil {
		return fmt.Sprintf("%s: files will be handed back when a container is deleted, since mapping is not possible (%v).", dir, why)
	}
	return dir + ": mounts will be ID-mapped."
}
