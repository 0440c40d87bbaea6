package wrapper

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/moby/client"

	"stepshim/shim/host/chore"
	"stepshim/shim/host/engine"
	"stepshim/shim/host/files"
	"stepshim/shim/host/runner"
	"stepshim/shim/inode"
	"stepshim/shim/process"
	"stepshim/shim/settings"
	"stepshim/shim/workdir"
)

var errOtherRunner = errors.New("the container is not this runner's")

// session is what launching a container needs.
type session struct {
	*wrapper
	runner *runner.Runner
	engine engine.Engine
}

func (w *wrapper) open(l launch) (*session, error) {
	r, err := runner.Open(w.layout.RunnerDir())
	if err != nil {
		return nil, err
	}
	given, _ := runner.Resolve(l.source("/github/home"))
	if ours, _ := runner.Resolve(filepath.Join(r.Temp(), workdir.Home)); given != ours || ours == "" {
		return nil, errOtherRunner
	}
	if err := files.CheckShim(w.layout.Shim()); err != nil {
		return nil, err
	}
	if _, err := os.Stat(w.layout.Lifelines()); err != nil { // Docker would create it, as root
		return nil, err
	}
	e, err := engine.Connect(w.ctx, w.config.Host)
	return &session{w, r, e}, err
}

// args returns the runner's line up to the image, with the shim as entrypoint.
// Our variable comes first, so that the workflow's own wins.
func (s *session) args(l launch, extra ...string) []string {
	ours := []string{"-v", s.layout.Shim() + ":" + settings.MountedShim + ":ro", "-v", s.layout.Lifelines() + ":" + mountedLifelines + ":ro"}
	if cache := s.config.Cache; cache != "" {
		if _, err := os.Stat(cache); err != nil {
			log.Warnf("this job runs without its cache: %v", err)
		} else {
			ours = append(ours, "-v", cache+":"+settings.MountedCache, "-e", settings.Variable("cache")+"="+settings.MountedCache)
		}
	}
	return slices.Concat(l.head, ours, l.options, extra, []string{"--entrypoint", settings.MountedShim, l.image})
}

// create makes the job container. It also starts it, which the runner is about
// to do: once the ID is printed, it is too late to fall back to a plain one.
func (w *wrapper) create(l launch) (int, error) {
	s, err := w.open(l)
	if err != nil {
		return 0, err
	}
	started := inode.Now()
	var out bytes.Buffer
	if status := w.call(append(s.args(l), string(settings.Idle), "--ended-by", string(settings.ByHost)), &out); status != 0 {
		return 0, fmt.Errorf("docker create: exit status %d", status)
	}
	id := strings.TrimSpace(out.String())
	if err := s.begin(id, l, started); err != nil {
		w.forget(id)
		// Its name must be free again, also if it is on another engine than ours.
		w.call([]string{"rm", "--force", id}, io.Discard)
		return 0, err
	}
	_, _ = os.Stdout.Write(out.Bytes()) // only a dead runner does not read it
	return 0, nil
}

func (s *session) begin(id string, l launch, started inode.Time) error {
	inspected, err := s.engine.ContainerInspect(s.ctx, id, client.ContainerInspectOptions{})
	if err != nil {
		return err
	}
	config := inspected.Container.Config
	rec := record{Container: id, IsJob: true, Started: started, Pipeline: workdir.Pipeline("/__w", config.WorkingDir)}
	if tools, _ := runner.Resolve(cmp.Or(l.source("/__t"), l.source("/__w/"+workdir.Tools))); !inode.Within(tools, s.runner.Work) {
		rec.Tools = tools
	}
	rec.Excludes = excludes(config.Env, config.WorkingDir, map[string]string{"/__w": s.runner.Work, "/__t": rec.Tools})
	if err := s.remember(rec); err != nil {
		return err
	}
	if _, err := s.engine.ContainerStart(s.ctx, id, client.ContainerStartOptions{}); err != nil {
		return err
	}
	// Only root can give HOME and a passwd entry to the image's user.
	command := []string{settings.MountedShim, string(settings.Begin), "--ended-by", string(settings.ByHost)}
	status, err := s.engine.Exec(s.ctx, id, append(command, userFlag(config.User)...), os.Stderr)
	if err == nil && status != 0 && status != process.StatusFailed {
		err = fmt.Errorf("run %s in the container: exit status %d", settings.MountedShim, status)
	}
	return err
}

// excludes returns the host's paths for what a container's variable excludes.
// The settings package would resolve them against this process's directory.
func excludes(env process.Env, workspace string, mounts map[string]string) (paths []string) {
	for _, path := range settings.Paths(env.Get(settings.Variable("exclude"))) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(workspace, path)
		}
		for target, source := range mounts {
			if source != "" && inode.Within(filepath.Clean(path), target) {
				paths = append(paths, source+filepath.Clean(path)[len(target):])
			}
		}
	}
	return paths
}

// userFlag asks the shim for the user that Docker would have chosen.
func userFlag(user string) []string {
	if slices.Contains([]string{"", "0", "root", "0:0", "root:root"}, user) {
		return nil
	}
	if !strings.Contains(user, ":") {
		user += ":" // Docker's default group
	}
	return []string{"--user", user}
}

// run runs a Docker action through the shim. In a job with no container of its
// own, the shim hands the action's outputs back as it exits.
func (w *wrapper) run(l launch) (int, error) {
	s, err := w.open(l)
	if err != nil {
		return 0, err
	}
	if err := s.checkVisible(); err != nil {
		return 0, err
	}
	image, err := s.engine.ImageInspect(w.ctx, l.image)
	if err != nil || image.Config == nil {
		return 0, fmt.Errorf("inspect image %s: %w", l.image, err)
	}
	command := actionCommand(l, image.Config.Entrypoint, image.Config.Cmd)
	if len(command) == 0 {
		return 0, fmt.Errorf("image %s has no command", l.image)
	}
	workspace, _ := runner.Resolve(l.source("/github/workspace"))
	rec := record{Container: l.name, Started: inode.Now(), Pipeline: workdir.Pipeline(s.runner.Work, workspace)}
	ender := settings.ByHook
	if s.inJobContainer() {
		ender = settings.ByHost
	}
	if err := s.remember(rec); err != nil {
		return 0, err
	}
	lifeline, release := w.openLifeline()
	defer release()
	var asRoot []string
	user := userFlag(image.Config.User)
	if user != nil {
		asRoot = []string{"--user", "0:0"}
	}
	shim := slices.Concat([]string{"--ended-by", string(ender)}, user, lifeline, s.excludeLive(workspace), []string{"--"})
	status := w.call(slices.Concat(s.args(l, asRoot...), shim, command), os.Stdout)
	if ender == settings.ByHook && status >= process.StatusFailed { // the shim may have been killed
		s.rescue(rec)
	}
	return status, nil
}

// checkVisible makes sure, once, that the engine can mount the installation. A
// failed run could not be told from a failed action.
func (s *session) checkVisible() error {
	proof := s.layout.Path("engine-sees-this")
	if _, err := os.Stat(proof); err == nil {
		return nil
	}
	id, err := s.engine.CreateHelper(s.ctx, engine.Helper{})
	if err != nil {
		return err
	}
	_ = os.WriteFile(proof, nil, 0o600) // else it is checked again
	return s.engine.Remove(s.ctx, id)
}

// excludeLive returns the shim's flags for [wrapper.liveData] in an action's workspace.
func (s *session) excludeLive(workspace string) (flags []string) {
	for _, path := range s.liveData(s.engine, s.runner) {
		if rel, ok := strings.CutPrefix(path, workspace+"/"); ok {
			flags = append(flags, "--exclude", "/github/workspace/"+rel)
		}
	}
	if flags != nil { // they would hide the step's own variable
		for _, path := range settings.Paths(os.Getenv(settings.Variable("exclude"))) {
			flags = append(flags, "--exclude", path)
		}
	}
	return flags
}

// actionCommand returns what Docker would have run.
func actionCommand(l launch, entrypoint, command []string) []string {
	if l.entrypoint != "" {
		entrypoint, command = []string{l.entrypoint}, nil
	}
	if len(l.command) > 0 {
		command = l.command
	}
	return slices.Concat(entrypoint, command)
}

// rescue hands back what an action wrote, and leaves HOME for the job's other steps.
func (s *session) rescue(rec record) {
	err := s.engine.Remove(s.ctx, rec.Container)
	if err == nil {
		request := request(s.runner, chore.End)
		request.Ending = chore.Ending{Pipelines: []string{rec.Pipeline}, Started: rec.Started, Stopped: chore.Now(), KeepHome: true}
		request.Ending.Excludes = s.liveData(s.engine, s.runner)
		err = s.do(request)
	}
	if err != nil {
		log.Warnf("hand back the action's outputs: %v", err)
	}
}
