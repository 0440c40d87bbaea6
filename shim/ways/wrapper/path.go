package wrapper

import (
	"os"
	"slices"
	"strings"

	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

// restorePath gives host steps the PATH that the runner was started with, if that is
// no longer the one that the install had to write into .env.
func (s *site) restorePath() error {
	own := installation.RunnersPath(s.runner)
	if s.config.Env.AddedPath == "" || own == "" || s.layout.Bin()+":"+own == os.Getenv("PATH") {
		return nil
	}
	return github.PrependPath(s.layout.Bin() + ":" + own + ":" + s.layout.Bin())
}

// withoutHostPath takes what restorePath has added out of the runner's exec, since the
// runner prepends it in a job container too. The wrapper's directory marks both ends.
func (w *wrapper) withoutHostPath(step github.Exec) github.Exec {
	step.Head = slices.Clone(step.Head)
	for i, arg := range step.Head {
		if parts := strings.Split(arg, w.layout.Bin()+":"); strings.HasPrefix(arg, "PATH=") && len(parts) == 3 {
			step.Head[i] = parts[0] + parts[2]
		}
	}
	return step
}
