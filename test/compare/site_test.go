package compare_test

import (
	"crypto/rand"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"stepshim/test/hub"
	"stepshim/test/lab"
)

// These are the ways in that reach GitHub's jobs, and their control.
const (
	plainRunner   = "plain-runner"
	github        = "github"
	disabled      = "github-disabled" // The workflow sets STEPSHIM_DISABLE.
	cached        = "github-cache"
	freshHome     = "github-fresh-home"
	runtime       = "runtime"
	mapped        = "runtime-mapped"
	hookedRuntime = "runtime-with-hooks"
)

func hasWrapper(way string) bool {
	return slices.Contains([]string{github, disabled, cached, freshHome, hookedRuntime}, way)
}

func hasRuntime(way string) bool {
	return slices.Contains([]string{runtime, mapped, hookedRuntime}, way)
}

// A site is a runner that serves one way, job after job. As a lab.T it stands for the test that has
// borrowed it, so that the runner and its listener can outlast that test.
type site struct {
	lab.T
	*hub.Runner
	way string

	// These belong to the test that has the site. The name is free for a container, a volume or a Compose project.
	name, repo, workspace string
}

var pools struct {
	sync.Mutex
	byWay map[string]chan *site
}

func poolOf(t *testing.T, way string) chan *site {
	pools.Lock()
	defer pools.Unlock()
	if pools.byWay == nil {
		pools.byWay = map[string]chan *site{}
	}
	if pools.byWay[way] == nil {
		pools.byWay[way] = newPool(hub.Lasting(t), way)
	}
	return pools.byWay[way]
}

// newPool makes a site for each test that can run at once.
func newPool(t lab.T, way string) chan *site {
	pool := make(chan *site, flag.Lookup("test.parallel").Value.(flag.Getter).Get().(int))
	e := engineFor(t, way)
	var workDirs []string
	for range cap(pool) {
		s := &site{T: t, way: way}
		s.Runner = hub.NewRunner(s, e)
		s.AddComposeFrom(lab.Cached(t, "compose-5/bin/docker-compose"))
		if hasWrapper(way) {
			s.Install(map[string][]string{cached: {"--cache", lab.Dir(t, lab.UID)}, freshHome: {"--fresh-home"}}[way]...)
		}
		workDirs = append(workDirs, "--work-dir", s.Work)
		pool <- s
	}
	if hasRuntime(way) {
		e.InstallRuntime(workDirs[1], append(workDirs[2:], map[string][]string{mapped: {"--map-root"}}[way]...)...)
	}
	return pool
}

// engineFor gives a way an engine of its own only if it changes the runtime. A job of any user may call it.
func engineFor(t lab.T, way string) *lab.Engine {
	e := lab.Default(t)
	if way == mapped {
		e = lab.NewEngine(t, lab.EngineOptions{Runc: lab.Tool(t, "runc")})
	} else if hasRuntime(way) {
		e = lab.NewEngine(t, lab.EngineOptions{})
	}
	must(t, os.Chmod(e.Socket, 0o666))
	return e
}

// borrow gives t a site with an empty work folder, for jobs of the named repository.
func borrow(t *testing.T, way, repo string) *site {
	pool := poolOf(t, way)
	s := <-pool
	s.T, s.name, s.repo = t, "job"+strings.ToLower(rand.Text()), "acme/"+repo
	s.workspace = s.Workspace(s.repo)
	t.Cleanup(func() {
		defer func() { pool <- s }()
		s.AwaitCleanUp()
		s.remove(s.Work + "/*")
	})
	return s
}

func (s *site) remove(pattern string) {
	paths, err := filepath.Glob(pattern)
	must(s, err)
	for _, path := range paths {
		must(s, os.RemoveAll(path))
	}
}

// jobContainer can reach the site's engine, where the runner itself mounts only the default one's socket.
func (s *site) jobContainer(image, options string, volumes []string) *hub.Container {
	return &hub.Container{
		Image: image, Options: options, Volumes: append(slices.Clip(volumes), s.Engine.Socket+":"+s.Engine.Socket),
		Env: map[string]string{"DOCKER_HOST": s.Engine.Host},
	}
}

// conclude adds the artifacts to an outcome, and takes out the names that are new in each run.
func (s *site) conclude(o *outcome) *outcome {
	s.AwaitCleanUp()
	if _, err := os.Stat(s.workspace); err == nil {
		o.artifacts = lab.Snapshot(s, s.workspace)
	}
	names := strings.NewReplacer(filepath.Dir(s.Dir), "$TOP", s.name, "$NAME")
	for i, step := range o.steps {
		o.steps[i].Output = guid.ReplaceAllString(names.Replace(step.Output), "GUID")
	}
	return o
}

// sideBySide runs a subtest for each name at once, since each spends much of its time waiting. A
// subtest that is fatal leaves no outcome.
func sideBySide(t *testing.T, names []string, perform func(t *testing.T, name string) *outcome) map[string]*outcome {
	outcomes := map[string]*outcome{}
	var mu sync.Mutex
	var runs sync.WaitGroup
	for _, name := range names {
		runs.Go(func() {
			t.Run(name, func(t *testing.T) {
				got := perform(t, name)
				t.Log(got)
				mu.Lock()
				defer mu.Unlock()
				outcomes[name] = got
			})
		})
	}
	runs.Wait()
	return outcomes
}
