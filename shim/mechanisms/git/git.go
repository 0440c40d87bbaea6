// Package git lets git work in repositories that another user owns. A hand-back makes
// every repository of a job the runner's, wherever it lies, so a job container trusts
// them all. See https://git-scm.com/docs/git-config#Documentation/git-config.txt-safedirectory.
package git

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// The variable behind `git -c`. Unlike GIT_CONFIG_COUNT, jobs seldom set it themselves.
// Git takes safe.directory from it since 2.38.
const trustVariable, trustValue = "GIT_CONFIG_PARAMETERS", "'safe.directory=*'"

// TrustSetting is the entry of an environment that trusts every repository.
const TrustSetting = trustVariable + "=" + trustValue

// TrustInEnv adds [TrustSetting] to what env has.
func TrustInEnv(env *process.Env) {
	if old := env.Get(trustVariable); !strings.Contains(old, trustValue) {
		env.Set(trustVariable, strings.TrimSpace(old+" "+trustValue))
	}
}

// TrustInFile does the same in the configuration file name in dir, which it creates
// for owner if need be. It leaves a file that is a link or a mount, and so the user's own.
func TrustInFile(dir inode.Dir, name string, owner inode.Owner) error {
	text := []byte("\n[safe]\n\tdirectory = *\n")
	if old, _ := dir.ReadFile(name); bytes.Contains(old, text) {
		return nil
	}
	if err := dir.Create(name, text, 0o644, owner); !errors.Is(err, unix.EEXIST) {
		return err
	}
	fd, err := dir.OpenFile(name, unix.O_WRONLY|unix.O_APPEND, 0)
	if err != nil {
		return err
	}
	file := inode.File{FD: fd}
	defer file.Close()
	if err := file.Refresh(); err != nil || file.Mount != dir.Mount || file.Links > 1 {
		return inode.PathError("write", dir.Join(name), errors.ErrUnsupported)
	}
	return inode.WriteAll(fd, text)
}

// Remote returns the address of the first remote of the repository in dir, or "".
func Remote(dir string) string {
	config, _ := inode.ReadFile(dir + "/.git/config")
	for line := range strings.Lines(string(config)) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "url" {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
