// Package files plans and applies changes to the files of an installation.
// Each file is replaced atomically, and one that is already right is left alone.
package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"stepshim/shim/mechanisms/cache"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/installed"
	"stepshim/shim/mechanisms/report"
)

// Editor makes changes and tells of them.
type Editor struct {
	Out    io.Writer
	DryRun bool
	// Changed says that something was changed, or would have been.
	Changed bool
}

func (e *Editor) announce(verb, path string) {
	e.Changed = true
	if e.DryRun {
		verb = "would " + verb
	}
	_, _ = fmt.Fprintf(e.Out, "%s %s\n", verb, report.Text(path))
}

// MakeDir makes sure that a directory exists, with exactly mode if it is new.
func (e *Editor) MakeDir(path string, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	if e.announce("create", path); e.DryRun {
		return nil
	}
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// Write gives one of our own files its content.
func (e *Editor) Write(path string, content []byte, mode fs.FileMode) error {
	old, err := os.ReadFile(path)
	if info, _ := os.Stat(path); err == nil && bytes.Equal(old, content) && info != nil && info.Mode().Perm() == mode {
		return nil
	}
	if e.announce("write", path); e.DryRun {
		return nil
	}
	return replace(path, content, nil, renameio.WithStaticPermissions(mode))
}

// WriteJSON is Write for a value.
func (e *Editor) WriteJSON(path string, value any, mode fs.FileMode) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return e.Write(path, append(text, '\n'), mode)
}

// Copy installs a program. One that is running keeps its old file.
func (e *Editor) Copy(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return e.Write(to, content, 0o755)
}

// Link makes path a symbolic link.
func (e *Editor) Link(target, path string) error {
	if old, _ := os.Readlink(path); old == target {
		return nil
	}
	if e.announce("link", path); e.DryRun {
		return nil
	}
	return renameio.Symlink(target, path)
}

// Edit replaces one of the operator's files and shows the lines that differ.
// It keeps the file's mode and owner, and writes through a link.
func (e *Editor) Edit(path, content string) error {
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if string(old) == content && (err == nil || content == "") {
		return nil
	}
	e.announce("edit", path)
	e.show("-", string(old), content)
	e.show("+", content, string(old))
	if e.DryRun {
		return nil
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	var owner *inode.Owner
	if info, err := inode.StatPath(path); err == nil {
		owner = &info.Owner
	}
	return replace(path, []byte(content), owner, renameio.WithPermissions(0o644), renameio.WithExistingPermissions())
}

func replace(path string, content []byte, like *inode.Owner, mode ...renameio.Option) error {
	file, err := renameio.NewPendingFile(path, append(mode, renameio.WithTempDir(filepath.Dir(path)))...)
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if like != nil {
		_ = file.Chown(int(like.UID), int(like.GID)) // only root can, and only root needs to
	}
	if _, err := file.Write(content); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	// Otherwise a power cut could undo the last edit of an install that has reported success.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close() // some filesystems cannot
	}
	return nil
}

// show prints the lines of text that other lacks, if they concern stepshim.
// The rest may hold secrets, and differ only in their layout.
func (e *Editor) show(sign, text, other string) {
	others := strings.Split(other, "\n")
	for line := range strings.SplitSeq(text, "\n") {
		if !slices.Contains(others, line) && strings.Contains(line, "stepshim") {
			_, _ = fmt.Fprintf(e.Out, "  %s %s\n", sign, report.Text(strings.TrimSpace(line)))
		}
	}
}

// Remove deletes a file or a tree of our own.
func (e *Editor) Remove(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if e.announce("remove", path); e.DryRun {
		return nil
	}
	return os.RemoveAll(path)
}

// Programs returns this program and the stepshim beside it.
func Programs() (ctl, shim string, err error) {
	if ctl, err = os.Executable(); err != nil {
		return "", "", err
	}
	shim = filepath.Join(filepath.Dir(ctl), "stepshim")
	if err := installed.CheckShim(shim); err != nil {
		return "", "", fmt.Errorf("%w; stepshim must lie beside stepshimctl", err)
	}
	return ctl, shim, nil
}

// CacheDir returns the resolved path of a cache, which it creates. It refuses
// one in a work directory, where it would be handed back or wiped.
func (e *Editor) CacheDir(path string, workDirs ...string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	for _, work := range workDirs {
		if inode.Within(path, work) || inode.Within(work, path) {
			return "", fmt.Errorf("--cache %s: it overlaps the work directory %s; choose one outside it", path, work)
		}
	}
	if strings.ContainsAny(path, ":\n") {
		return "", fmt.Errorf("--cache %q: Docker cannot mount a path with a colon or line break", path)
	}
	if err := e.MakeDir(path, 0o755); err != nil {
		return "", err
	}
	return path, e.MakeDir(filepath.Join(path, cache.Format), 0o777|fs.ModeSticky)
}
