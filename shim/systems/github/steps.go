package github

import (
	"errors"
	"os"
)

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
