package lab

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// JobOptions are a job's part of a workflow file, and the faults to inject.
type JobOptions struct {
	Repo         string            // Default: "acme/app".
	Image        string            // container.image; without one, steps run on the host.
	Options      string            // container.options, as written in a workflow.
	Volumes      []string          // container.volumes
	ContainerEnv map[string]string // container.env
	Env          map[string]string // env, which reaches steps only.
	Shell        string            // defaults.run.shell, such as "stepshim exec -- sh -e {0}".
	Ports        []string          // container.ports
	Credentials  *Credentials      // container.credentials, for an image from [Engine.Published].
	Services     []Service

	// Actions are steps whose actions are downloaded before the started hook, and pulled or built
	// after it, as all are in a real job. Any other is prepared when its step starts. Unless one is
	// downloaded, a job has no _actions, and Docker makes it for a job container, as root.
	Actions []Step

	// ActionFlags are added to the docker run of each Docker action, as a later runner might do.
	ActionFlags []string

	NoWipe        bool // Leave _temp alone, at the start and at the end.
	ChildrenFirst bool // See WipeOptions.
	NoWait        bool // End does not wait for the clean-up, so the next job races it.
}

// Service is a service container. Its image must have a command.
type Service struct {
	Name, Image, Options string
	Ports                []string
	Env                  map[string]string
}

// Credentials are a login to a registry.
type Credentials struct{ User, Password string }

// Job replays what actions/runner does for one job, with the same docker command lines in the same
// order, as the runner's user. Hooks, steps and docker calls are children of its worker process. It
// tries a login, a pull or a build once, where the runner tries three times.
type Job struct {
	Workspace string   // On the host.
	ToolCache string   // On the host.
	Container string   // The job container's ID, if there is one.
	Services  []string // The service containers' IDs.
	Network   string

	t       T
	runner  *Runner
	options JobOptions
	runID   string
	env     environment // The worker's.
	worker  *worker
	path    string // The job container's PATH.

	diag        *diag
	initialized bool // Its set-up came as far as the first step, which is the started hook.

	preparing sync.Mutex
	actions   map[actionKey]*action

	mu          sync.Mutex
	log         strings.Builder
	annotations []Annotation
	steps       []*Proc
	background  []backgroundStep // Those not yet waited for.
	addedEnv    environment      // Through GITHUB_ENV.
	addedPath   []string         // Through GITHUB_PATH, latest first.
}

var runCount atomic.Int64

// StartJob does all that precedes a job's first step, which must succeed.
func (r *Runner) StartJob(options JobOptions) *Job {
	r.t.Helper()
	j, err := r.TryJob(options)
	if err != nil {
		r.t.Fatalf("start job: %v\n%s", err, j.Log())
	}
	return j
}

// TryJob is StartJob for a job whose set-up may fail. The job must be ended either way.
func (r *Runner) TryJob(options JobOptions) (*Job, error) {
	r.t.Helper()
	options.Repo = cmp.Or(options.Repo, "acme/app")
	if r.ephemeral {
		r.register(strings.TrimPrefix(r.Work, r.Dir+"/"))
	}
	name := path.Base(options.Repo)
	j := &Job{
		Workspace: path.Join(r.Work, name, name), t: r.t, runner: r, options: options,
		runID: strconv.FormatInt(1000+runCount.Add(1), 10), env: r.serviceEnv(), addedEnv: environment{},
		actions: map[actionKey]*action{},
	}
	j.ToolCache = cmp.Or(j.env["RUNNER_TOOL_CACHE"], j.env["RUNNER_TOOLSDIRECTORY"], j.env["AGENT_TOOLSDIRECTORY"], r.Tool)
	j.worker = startWorker(r.t, j.env.command(r.Dir+"/bin", r.Dir+"/bin/Runner.Worker", "spawnclient"))
	j.env["RUNNER_TRACKING_ID"] = "github_" + guid()
	j.diag = openDiag(r.Dir+"/_diag", j.worker)
	return j, j.setUp()
}

func (j *Job) setUp() error {
	r := j.runner
	r.keepPace(leastToWipe)
	j.wipeTemp()
	if err := j.prepareDirs(); err != nil {
		// The runner registers its hooks only after this.
		delete(j.env, completedHook)
		return err
	}
	j.initialized = true
	r.keepPace(leastToHook)
	if err := j.hook(startedHook); err != nil {
		return err
	}
	for _, s := range j.options.Actions {
		if _, err := j.prepareAction(s); err != nil {
			j.diag.stepEnded(false)
			return err
		}
	}
	return j.containersStep(j.startContainers)
}

// containersStep runs one of the two steps that the runner adds to a job that has containers.
func (j *Job) containersStep(step func() error) error {
	if j.options.Image == "" && len(j.options.Services) == 0 {
		return nil
	}
	err := step()
	j.diag.stepEnded(err == nil)
	return err
}

func (j *Job) wipeTemp() {
	if j.options.NoWipe {
		return
	}
	if err := Wipe(j.t, j.runner.Temp, WipeOptions{ChildrenFirst: j.options.ChildrenFirst}); err != nil {
		j.t.Logf("the wipe of _temp gave up: %v", err)
	}
}

func (j *Job) prepareDirs() error {
	r, name := j.runner, path.Base(j.options.Repo)
	tracking := fmt.Sprintf("{\n  \"repositoryName\": %q,\n  \"pipelineDirectory\": %q,\n"+
		"  \"workspaceDirectory\": %q,\n  \"lastRunOn\": %q\n}",
		j.options.Repo, name, name+"/"+name, time.Now().Format("01/02/2006 15:04:05 -07:00"))
	err := As(UID, func() error {
		return errors.Join(
			writeFile(path.Join(r.Work, "_PipelineMapping", j.options.Repo, "PipelineFolder.json"), byteOrderMark+tracking),
			mkdirs(r.Temp, j.ToolCache, j.Workspace),
		)
	})
	if err != nil {
		return err
	}
	r.keepPace(leastToActions)
	if err := Wipe(j.t, r.Actions, WipeOptions{Strict: true, ChildrenFirst: j.options.ChildrenFirst}); err != nil {
		return err
	}
	for _, s := range j.options.Actions {
		if _, err := j.download(s); err != nil {
			return err
		}
	}
	return nil
}

const (
	startedHook   = "ACTIONS_RUNNER_HOOK_JOB_STARTED"
	completedHook = "ACTIONS_RUNNER_HOOK_JOB_COMPLETED"
)

func (j *Job) hook(variable string) error {
	if j.env[variable] == "" {
		return nil
	}
	err := j.runHook(j.env[variable])
	j.diag.stepEnded(err == nil)
	return err
}

func (j *Job) runHook(script string) error {
	if !strings.HasSuffix(script, ".sh") {
		return fmt.Errorf("run hook %s: not a .sh file", script)
	}
	context, err := j.newContext()
	if err != nil {
		return err
	}
	// The path is not quoted, so a space splits it.
	cmd := j.env.with(context).command(j.Workspace, "bash", splitArgs("-e "+strings.ReplaceAll(script, `"`, `\"`))...)
	_, err = j.record(j.spawnStep(cmd, j.containerView(), func(*Proc) { j.apply(readFileCommands(context)) }))
	return err
}

// record waits for a call that is not a step, and adds it to the log.
func (j *Job) record(p *Proc) (stdout string, err error) {
	r := p.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintf(&j.log, "[command]%s\n%s%s", p.Cmd, r.Stdout, r.Stderr)
	if r.Status != 0 {
		err = fmt.Errorf("run %s: %v", p.Cmd, r)
	}
	return r.Stdout, err
}

// RunID returns the job's GITHUB_RUN_ID.
func (j *Job) RunID() string { return j.runID }

// Log returns the command lines and output of the hooks, and of docker calls other than steps.
func (j *Job) Log() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.log.String()
}

func randomHex(digits int) string {
	b := make([]byte, digits/2)
	_, _ = rand.Read(b) // It never fails.
	return fmt.Sprintf("%x", b)
}

func guid() string {
	return strings.Join([]string{randomHex(8), randomHex(4), randomHex(4), randomHex(4), randomHex(12)}, "-")
}
