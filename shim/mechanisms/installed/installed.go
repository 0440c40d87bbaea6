// Package installed reads what an install has written, for the programs that it has installed.
package installed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"

	"stepshim/shim/mechanisms/inode"
)

// CheckShim makes sure that the stepshim at path runs.
func CheckShim(path string) error {
	cmd := exec.Command(path, "--version")
	cmd.Env = []string{}
	out, err := cmd.Output()
	if err == nil && !bytes.HasPrefix(out, []byte("stepshim version")) {
		err = errors.New("it is not stepshim")
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return inode.PathError("run", path, err)
}

// ErrFormat says that another release wrote a configuration.
var ErrFormat = errors.New("unknown format")

// ReadConfig reads an installation's JSON configuration, and refuses a format
// that this release does not know.
func ReadConfig(path string, format int, config any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var header struct{ Format int }
	if err = json.Unmarshal(text, &header); err == nil && header.Format != format {
		err = fmt.Errorf("%w: it has %d, and this release reads %d; use a newer stepshimctl", ErrFormat, header.Format, format)
	}
	if err == nil {
		err = json.Unmarshal(text, config)
	}
	return inode.PathError("read", path, err)
}
