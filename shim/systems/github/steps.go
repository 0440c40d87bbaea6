package github

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// CacheStep returns the paths of a step that saves or restores a cache, as
// actions/cache and its like do, and whether it restores them.
func CacheStep(env process.Env, command []string) (paths string, restores bool) {
	if env.Get("INPUT_KEY") == "" {
		return "", false
	}
	return env.Get("INPUT_PATH"), strings.Contains(strings.Join(command, " "), "restore")
}

// Script returns the text of the script that the runner has written for a step, or "".
func Script(command []string) string {
	for _, word := range strings.Fields(strings.Join(command, " ")) {
		word = strings.Trim(word, `'"`)
		if info, err := inode.StatPath(word); filepath.Base(filepath.Dir(word)) == Temp && err == nil && info.Type() == unix.S_IFREG && info.Size < 1<<20 {
			text, _ := inode.ReadFile(word)
			return string(text)
		}
	}
	return ""
}

// PrependPath puts dirs first on the PATH of the steps that follow a hook.
func PrependPath(dirs string) error { return appendCommand("GITHUB_PATH", dirs) }

// SetVariable gives the steps that follow a hook a variable, as NAME=value.
func SetVariable(setting string) error { return appendCommand("GITHUB_ENV", setting) }

// appendCommand adds a line to the file that the runner names in variable.
func appendCommand(variable, line string) error {
	file, err := os.OpenFile(os.Getenv(variable), os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		_, err = file.WriteString(line + "\n")
		err = errors.Join(err, file.Close())
	}
	return err
}
