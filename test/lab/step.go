package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
)

// Step is a run step, a node action or a Docker action, by which of Run, Node, Image and Dockerfile
// is set.
type Step struct {
	Run   string // A script.
	Shell string // Its shell, as in a workflow. Default: the job's.

	Node string // The JavaScript of a node action.
	Main string // Its path in the action. Default: "index.js".

	Image      string // The image of a Docker action.
	Dockerfile string // The text of one that is built instead.
	Entrypoint string
	Args       []string

	Env  map[string]string
	Host bool // Run on the host even in a job with a container, which a real job cannot.

	// Background holds back what the step adds to the environment and the PATH until
	// [Job.AwaitBackground], and has the job's end wait for it.
	Background bool

	ContinueOnError bool // Its failure does not fail the job.
}

type backgroundStep struct {
	*Proc
	commands *fileCommands // Filled when it ends.
}

// Run runs a script as a step.
func (j *Job) Run(script string) Result { j.t.Helper(); return j.Do(Step{Run: script}) }

// Must runs a script as a step, which must succeed, and returns its standard output, trimmed.
func (j *Job) Must(script string) string { j.t.Helper(); return j.Start(Step{Run: script}).Must() }

// Do runs a step to its end.
func (j *Job) Do(s Step) Result { j.t.Helper(); return j.Start(s).Wait() }

// Start starts a step. Its process is the worker's child: the docker client, if there is one. A step
// that the runner fails for a reason of its own, such as a missing directory or an unreadable problem
// matcher, has status 1 and that reason on standard error.
func (j *Job) Start(s Step) *Proc {
	j.t.Helper()
	traced := &tracedStep{diag: j.diag, mayFail: s.ContinueOnError}
	a, err := j.prepareAction(s)
	if err != nil {
		traced.ended(1)
		return failedProc(j.t, &exec.Cmd{Path: "step", Args: []string{"step"}}, err)
	}
	context, err := j.newContext()
	check(j.t, err)
	j.mu.Lock()
	env := environment(j.options.Env).with(j.addedEnv, s.Env, context)
	j.mu.Unlock()
	var cmd *exec.Cmd
	mounts := j.containerView()
	switch {
	case a.image != "":
		s.Image = a.image
		cmd, mounts = j.dockerAction(s, env), j.actionVolumes()
	case s.Node != "":
		cmd = j.program(s, env, j.nodeArgs(s, path.Join(a.dir, s.main())))
	default:
		cmd = j.program(s, env, j.scriptArgs(s))
	}
	var commands fileCommands
	p := j.spawnStep(cmd, mounts, func(p *Proc) {
		if commands = readFileCommands(context); !s.Background {
			j.apply(commands)
		}
		traced.ended(p.status)
	})
	if p.step = traced; p.Cmd.Process == nil {
		traced.ended(p.status)
	}
	j.t.Cleanup(p.kill)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.steps = append(j.steps, p)
	if s.Background {
		j.background = append(j.background, backgroundStep{p, &commands})
	}
	return p
}

// AwaitBackground waits for the background steps, and returns their failures.
func (j *Job) AwaitBackground() (err error) {
	j.t.Helper()
	j.mu.Lock()
	steps := j.background
	j.background = nil
	j.mu.Unlock()
	for _, step := range steps {
		if r := step.Wait(); r.Status != 0 {
			err = errors.Join(err, fmt.Errorf("run %s: %v", step.Cmd, r))
		}
		j.apply(*step.commands)
	}
	return err
}

func (j *Job) inContainer(s Step) bool { return j.Container != "" && !s.Host }

func (j *Job) scriptArgs(s Step) []string {
	j.t.Helper()
	fallback := "bash -e {0}"
	if j.inContainer(s) {
		fallback = "sh"
	}
	program, format, _ := strings.Cut(cmp.Or(s.Shell, j.options.Shell, fallback), " ")
	defaults := map[string]string{"bash": "--noprofile --norc -e -o pipefail {0}", "sh": "-e {0}"}
	extensions := map[string]string{"bash": ".sh", "sh": ".sh"}
	if format = cmp.Or(format, defaults[program]); !strings.Contains(format, "{0}") {
		j.t.Fatalf("use shell %s: its arguments lack {0}", program)
	}
	script := path.Join(j.runner.Temp, guid()+extensions[program])
	WriteFile(j.t, UID, script, s.Run, 0o644)
	if j.inContainer(s) {
		script = j.jobVolumes().translate(script)
	}
	args := splitArgs(format)
	for i := range args {
		args[i] = strings.NewReplacer("{0}", script, "{{", "{", "}}", "}").Replace(args[i])
	}
	return append([]string{program}, args...)
}

func (j *Job) nodeArgs(s Step, script string) []string {
	j.t.Helper()
	Cached(j.t, "externals/node20/bin/node")
	if !j.inContainer(s) {
		return []string{j.runner.Dir + "/externals/node20/bin/node", script}
	}
	node := "/__e/node20/bin/node"
	probe := j.worker.spawn(j.env.command(j.runner.Work, "docker", "exec", j.Container, "sh", "-c", "cat /etc/*release | grep ^ID"), nil, nil)
	_, _ = j.record(probe) // The runner ignores the status.
	if r := probe.Output(); strings.Contains(strings.ToLower(r.Stdout+r.Stderr), "alpine") {
		node = "/__e/node20_alpine/bin/node"
	}
	return []string{node, j.jobVolumes().translate(script)}
}

// program prepares argv to run where the job's steps do.
func (j *Job) program(s Step, env environment, argv []string) *exec.Cmd {
	j.mu.Lock()
	added := slices.Clone(j.addedPath)
	j.mu.Unlock()
	if !j.inContainer(s) {
		env = j.env.with(environment{"GITHUB_ACTIONS": "true", "CI": "true"}, env)
		env["PATH"] = strings.Join(append(added, env["PATH"]), ":")
		return env.command(j.Workspace, argv[0], argv[1:]...)
	}
	mounts := j.jobVolumes()
	args := append([]string{"exec", "-i", "--workdir", mounts.translate(j.Workspace)}, byName(env)...)
	if len(added) > 0 {
		args = append(args, "-e", "PATH="+strings.Join(append(added, j.path), ":"))
	}
	return j.client(j.runner.Work, env, mounts, slices.Concat(args, []string{j.Container}, argv))
}

func (j *Job) dockerAction(s Step, env environment) *exec.Cmd {
	j.t.Helper()
	check(j.t, j.makeMountSources())
	env["HOME"] = "/github/home"
	args := []string{"run", "--name", containerName(s.Image), "--label", j.runner.Label, "--workdir", "/github/workspace", "--rm"}
	args = slices.Concat(args, j.options.ActionFlags, byName(env), ciFlags(env))
	if s.Entrypoint != "" {
		args = append(args, "--entrypoint", s.Entrypoint)
	}
	if j.Network != "" {
		args = append(args, "--network", j.Network)
	}
	mounts := j.actionVolumes()
	return j.client(j.Workspace, env, mounts, slices.Concat(args, j.socketFlags(), mounts.flags(), []string{s.Image}, s.Args))
}

// client prepares docker with a step's variables in its own environment. They do not affect which
// docker that is.
func (j *Job) client(dir string, env environment, mounts volumes, args []string) *exec.Cmd {
	merged := j.env.with()
	for name, value := range env {
		merged[name] = mounts.translate(value)
	}
	return merged.command(dir, j.env.which("docker"), args...)
}

func byName(env environment) (flags []string) {
	for _, name := range env.names() {
		flags = append(flags, "-e", name)
	}
	return flags
}

// newContext writes the files that precede each step and hook, and returns its variables. The
// files of earlier steps stay.
func (j *Job) newContext() (environment, error) {
	r := j.runner
	env := environment{
		"GITHUB_ACTION": "__run", "GITHUB_ACTOR": "octocat", "GITHUB_EVENT_NAME": "push", "GITHUB_JOB": "build",
		"GITHUB_REF": "refs/heads/main", "GITHUB_WORKFLOW": "CI", "GITHUB_WORKSPACE": j.Workspace,
		"GITHUB_REPOSITORY": j.options.Repo, "GITHUB_REPOSITORY_OWNER": path.Dir(j.options.Repo),
		"GITHUB_RUN_ID": j.runID, "GITHUB_RUN_NUMBER": j.runID, "GITHUB_RUN_ATTEMPT": "1",
		"GITHUB_EVENT_PATH":  r.Temp + "/_github_workflow/event.json",
		"RUNNER_ENVIRONMENT": "self-hosted", "RUNNER_NAME": "lab-" + r.Label, "RUNNER_OS": "Linux",
		"RUNNER_TEMP": r.Temp, "RUNNER_TOOL_CACHE": j.ToolCache, "RUNNER_WORKSPACE": path.Dir(j.Workspace),
	}
	files := map[string]string{
		"GITHUB_ENV": "set_env_", "GITHUB_OUTPUT": "set_output_", "GITHUB_PATH": "add_path_",
		"GITHUB_STATE": "save_state_", "GITHUB_STEP_SUMMARY": "step_summary_",
		"GITHUB_ARTIFACTS": "artifacts_", "GITHUB_ARTIFACTS_LIST": "artifacts_list_",
	}
	return env, As(UID, func() error {
		id := guid()
		err := writeFile(env["GITHUB_EVENT_PATH"], `{"repository": {"full_name": "`+j.options.Repo+`"}}`)
		for name, prefix := range files {
			env[name] = r.Temp + "/_runner_file_commands/" + prefix + id
			err = errors.Join(err, writeFile(env[name], ""))
		}
		return err
	})
}

// fileCommands are what a step wrote to GITHUB_ENV and GITHUB_PATH.
type fileCommands struct{ variables, dirs []byte }

func readFileCommands(context environment) (c fileCommands) {
	_ = As(UID, func() error { // A missing file is an empty one.
		c.variables, _ = os.ReadFile(context["GITHUB_ENV"])
		c.dirs, _ = os.ReadFile(context["GITHUB_PATH"])
		return nil
	})
	return c
}

func (j *Job) apply(c fileCommands) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, dir := range lines(string(c.dirs)) {
		j.addedPath = slices.Insert(j.addedPath, 0, dir)
	}
	for rest := string(c.variables); rest != ""; {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		if name, end, found := strings.Cut(line, "<<"); found && !strings.Contains(name, "=") {
			j.addedEnv[name], rest, _ = strings.Cut(rest, "\n"+end+"\n")
		} else if name, value, found := strings.Cut(line, "="); found {
			j.addedEnv[name] = value
		}
	}
}
