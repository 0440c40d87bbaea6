package ociinstall

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/ways/oci"
)

// DefaultDaemonJSON is what dockerd reads unless it is told otherwise.
const DefaultDaemonJSON = "/etc/docker/daemon.json"

// checkEngineFlags refuses a key that dockerd also gets as a flag. It would not start again.
func (i *installation) checkEngineFlags(asDefault bool) error {
	for source, words := range engineFlags(i.path) {
		for _, word := range words {
			flag, _, _ := strings.Cut(word, "=")
			if flag == "--add-runtime" || flag == "--default-runtime" && asDefault {
				return fmt.Errorf("%s has the flag %s, and dockerd does not start if %s sets the same; move that setting into the file first", source, flag, i.path)
			}
		}
	}
	return nil
}

// engineFlags returns, by where they were found, the words that the engine which
// reads daemonJSON was or will be started with.
func engineFlags(daemonJSON string) map[string][]string {
	found := map[string][]string{}
	all, _ := process.All() // then the service's files must tell
	for _, p := range all {
		args := p.Args()
		if filepath.Base(args[0]) == "dockerd" && inode.Resolved(configFile(args)) == inode.Resolved(daemonJSON) {
			found[fmt.Sprintf("the running dockerd (process %d)", p.PID)] = args
		}
	}
	if daemonJSON == DefaultDaemonJSON {
		unit, _ := exec.Command("systemctl", "cat", "docker.service").Output() // there may be no systemd
		options, _ := os.ReadFile("/etc/default/docker")
		found["docker.service"], found["/etc/default/docker"] = wordsOf(string(unit)), wordsOf(string(options))
	}
	return found
}

func configFile(args []string) string {
	if path, found := process.FlagValue(args, "--config-file"); found {
		return path
	}
	return DefaultDaemonJSON
}

// wordsOf splits what is not a comment in a unit or a shell's variables.
func wordsOf(text string) (words []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, ";") {
			words = append(words, strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\"'=", r) })...)
		}
	}
	return words
}

// replacedRuntime returns the program of the default runtime that stepshim is about
// to stand in for, or "" if that is the engine's own runc. It refuses one that it could
// not call as the engine does, since every container would silently lose it.
func (i *installation) replacedRuntime(asDefault bool) (string, error) {
	name := cmp.Or(i.daemon.DefaultRuntime, "runc")
	if !asDefault || slices.Contains([]string{oci.Name, "runc", "io.containerd.runc.v2"}, name) {
		return "", nil
	}
	former := i.daemon.Runtimes[name]
	if former.Path == "" || len(former.RuntimeArgs) > 0 {
		return "", fmt.Errorf("the default runtime %q is a containerd shim or has runtimeArgs, which stepshim cannot pass on, so every container would lose it; "+
			"leave out --default and use `stepshimctl install github`, or give that runtime as a plain path", name)
	}
	return former.Path, nil
}
