package keep

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
)

// FileName is the file in which a project lists the paths that it wants kept.
const FileName = ".stepshim-keep"

// The file is read at each hand-back, and each of its paths is looked up for each tree.
const maxFileSize = 64 << 10

// Listed returns the rules of the workspace's file, or none if it has no such file.
// They hold even after an error: a file that cannot be read may name anything, and so
// keeps the whole workspace.
func Listed(workspace string) ([]Rule, error) {
	text, err := read(workspace)
	if err != nil {
		return Whole(workspace), err
	}
	return parse(workspace, string(text))
}

func read(workspace string) ([]byte, error) {
	dir, _, err := inode.PinPath(workspace)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	switch info, err := dir.Stat(FileName); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case info.Type() != unix.S_IFREG, info.Size > maxFileSize:
		return nil, invalid("it is not a regular file of at most 64 KiB")
	}
	text, err := dir.ReadFile(FileName)
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		err = invalid("it is not UTF-8 text")
	}
	return text, err
}

func parse(workspace, text string) (rules []Rule, err error) {
	isLineBreak := func(r rune) bool { return r == '\n' || r == '\r' }
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(text, "\ufeff"), isLineBreak) {
		path := strings.Trim(withoutComment(line), `"'`)
		if path == "" {
			continue
		}
		path, unclear := literalPart(workspace, path)
		err = cmp.Or(err, unclear)
		// As in .gitignore, a leading slash stands for the workspace.
		if rel := filepath.Join(".", strings.TrimPrefix(path, workspace+"/")); filepath.IsLocal(rel) {
			rules = append(rules, Rule{Path: filepath.Join(workspace, rel)})
		} else {
			err = cmp.Or(err, invalid(strconv.Quote(path)+" leads out of the workspace"))
		}
	}
	return rules, err
}

// literalPart cuts a path off before its first wildcard or variable, which keeps at least
// what was meant. That is an error unless it keeps just that, as for "data/*".
func literalPart(workspace, path string) (string, error) {
	first := strings.IndexAny(path, "*?$")
	if _, missing := inode.StatPath(filepath.Join(workspace, path)); first < 0 || missing == nil {
		return path, nil
	}
	dir := path[:strings.LastIndexByte(path[:first], '/')+1]
	if rest := strings.TrimPrefix(path, dir); strings.Trim(rest, "*/") == "" {
		return dir, nil
	}
	return dir, invalid(fmt.Sprintf("%q has a wildcard or a variable, so all of %q is kept", path, filepath.Join(workspace, dir)))
}

// withoutComment leaves a # that is part of a name.
func withoutComment(line string) string {
	line = " " + line
	for _, start := range []string{" #", "\t#"} {
		line, _, _ = strings.Cut(line, start)
	}
	return strings.TrimSpace(line)
}

func invalid(cause string) error {
	return &report.Obstacle{Cause: cause, Cure: "edit that file so that it has one plain path on each line, relative to the workspace"}
}
