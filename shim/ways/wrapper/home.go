package wrapper

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"stepshim/shim/mechanisms/home"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/systems/github"
)

// hasFreshHome goes by the environment, since the runner keeps the HOME that it was started with.
func (w *wrapper) hasFreshHome() bool {
	parent, name := filepath.Split(os.Getenv("HOME")) // a job may have made HOME itself a link
	return w.config.Home != "" && filepath.Join(inode.Resolved(parent), name) == w.layout.Home()
}

// remakeHome is for a HOME that a job has removed, or replaced by a file or a link.
func (w *wrapper) remakeHome() {
	_ = syscall.Unlink(w.layout.Home())  // a directory stays
	_ = os.Mkdir(w.layout.Home(), 0o700) // furnishHome says if there is none
}

// useRealHome is for the operator's hooks and the runner's own calls of docker.
func (w *wrapper) useRealHome() {
	if w.hasFreshHome() {
		_ = os.Setenv("HOME", w.config.Home) // the name is valid
	}
}

// furnishHome readies the HOME of host steps, which the job's Begin has emptied.
func (s *site) furnishHome() error {
	err := home.Furnish(s.layout.Home(), s.config.Home, s.config.KeepHome)
	if s.config.Cache == "" {
		return err
	}
	if failed := s.restoreHostCaches(os.Getenv(github.RepositoryVariable)); failed != nil {
		return errors.Join(err, fmt.Errorf("this job runs without its cache: %w", failed))
	}
	return err
}
