package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// WipeOptions choose how the runner's delete routine is called, and who wins its race.
type WipeOptions struct {
	// Strict is the call for _actions: the first error ends it, and the directory goes too.
	Strict bool
	// ChildrenFirst lets a directory's entries be tried before its own mode is mended. The real
	// routine hands entries to parallel workers, so either order happens.
	ChildrenFirst bool
}

const wipeEnv = "LAB_WIPE"

// Wipe makes one pass of IOUtil.DeleteDirectory from actions/runner over dir, as the runner. By
// default it is the call for _temp, whose error the real runner only logs. Directories are listed
// in name order, and the last one found is entered first.
func Wipe(t T, dir string, options WipeOptions) error {
	t.Helper()
	switch r := Run(t, WipeCommand(t, dir, options)); r.Status {
	case 0:
	case 1:
		return errors.New(strings.TrimSpace(r.Stdout))
	default:
		t.Fatalf("wipe %s: %v", dir, r)
	}
	return nil
}

// init is the other half of Wipe. It comes before main, so that any program can serve.
func init() {
	var options WipeOptions
	if json.Unmarshal([]byte(os.Getenv(wipeEnv)), &options) != nil || os.Getuid() != UID {
		return
	}
	if err := deleteDirectory(os.Args[1], options); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	os.Exit(0)
}

type wipeEntry struct {
	path string
	dir  bool
}

func deleteDirectory(top string, options WipeOptions) error {
	if _, err := os.Stat(top); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	entries, listErr := enumerate(top)
	if options.ChildrenFirst {
		slices.Reverse(entries)
	}
	if options.Strict {
		entries = slices.Insert(entries, 0, wipeEntry{top, true})
	}
	var dirs []string
	for _, entry := range entries {
		err := clearReadOnly(entry.path)
		if err == nil && entry.dir {
			dirs = append(dirs, entry.path)
		} else if err == nil {
			err = os.Remove(entry.path)
		}
		if err != nil && options.Strict {
			return err
		}
	}
	if listErr != nil {
		return listErr
	}
	slices.SortStableFunc(dirs, func(a, b string) int { return len(b) - len(a) })
	for _, dir := range dirs {
		if err := os.Remove(dir); err != nil {
			return err
		}
	}
	return nil
}

// enumerate returns what it found before the first directory that it could not list.
func enumerate(top string) (found []wipeEntry, err error) {
	for stack := []string{top}; len(stack) > 0; {
		dir := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		entries, err := os.ReadDir(dir)
		if err != nil {
			return found, err
		}
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			found = append(found, wipeEntry{path, entry.IsDir()})
			if entry.IsDir() {
				stack = append(stack, path)
			}
		}
	}
	return found, nil
}

// clearReadOnly follows .NET: an entry is read-only if the caller may read it and not write it, the
// cure is the owner's write bit, and a symlink stands for its target.
func clearReadOnly(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return nil // A dangling link is not read-only.
	}
	bits, st := info.Mode().Perm(), info.Sys().(*syscall.Stat_t)
	if st.Uid == UID {
		bits >>= 6
	} else if st.Gid == UID {
		bits >>= 3
	}
	if bits&0o6 != 0o4 || info.Mode()&0o200 != 0 {
		return nil
	}
	return os.Chmod(path, info.Mode()|0o200)
}

// WipeCommand prepares the process behind [Wipe], for a caller that has namespaces of its own.
func WipeCommand(t T, dir string, options WipeOptions) *exec.Cmd {
	encoded, err := json.Marshal(options)
	check(t, err)
	cmd := Command(UID, "/proc/self/exe", dir)
	cmd.Env, cmd.Dir = []string{wipeEnv + "=" + string(encoded)}, "/"
	return cmd
}
