package compare_test

import (
	"maps"
	"slices"
	"strings"

	"stepshim/test/hub"
	"stepshim/test/lab"
)

// These are the ways in that need no CI system, and their controls.
const (
	plainContainer = "plain-container"
	entrypoint     = "entrypoint"
	homeKept       = "entrypoint-keeps-home"
	plainShell     = "plain-shell"
	jobRun         = "job-run"
)

// A way runs a written job's steps. One that names no control is a control.
type way struct {
	control string
	applies func(job) bool
	run     func(p *performance, number int, list []hub.Step, o *outcome)
}

var ways = map[string]way{
	plainRunner:    {"", anyJob, (*performance).underRunner},
	github:         {plainRunner, anyJob, (*performance).underRunner},
	cached:         {plainRunner, func(j job) bool { return j.caches }, (*performance).underRunner},
	freshHome:      {plainRunner, usesTheHostsHome, (*performance).underRunner},
	runtime:        {plainRunner, suits(runtime), (*performance).underRunner},
	mapped:         {plainRunner, suits(mapped), (*performance).underRunner},
	hookedRuntime:  {plainRunner, excusedUnder(runtime), (*performance).underRunner},
	plainContainer: {"", fitsOneContainer, (*performance).inContainer},
	entrypoint:     {plainContainer, fitsOneContainer, (*performance).behindEntrypoint},
	homeKept:       {plainContainer, excusedUnder(entrypoint), (*performance).behindEntrypoint},
	plainShell:     {"", fitsOneShell, (*performance).inShell},
	jobRun:         {plainShell, fitsOneShell, (*performance).underJobRun},
}

func waysOf(j job) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(ways)), func(name string) bool { return !ways[name].applies(j) })
}

func anyJob(job) bool             { return true }
func fitsOneContainer(j job) bool { return !j.host && j.portable() }
func fitsOneShell(j job) bool     { return j.host && j.portable() }

// suits picks the jobs for a way through the runtime, which gives containers the same shim as the wrapper does.
// A quick run has only those that the list names. A full one leaves out only the slow ones that test caches.
func suits(way string) func(job) bool {
	return func(j job) bool { return isExcused(way, j.name) || *allPairs && !j.caches }
}

// usesTheHostsHome picks the jobs that need Compose, which is a plugin in the runner's home, or Docker's builder.
func usesTheHostsHome(j job) bool {
	return j.host && (j.files["compose.yaml"] != "" || j.files["Dockerfile"] != "")
}

// excusedUnder picks the jobs that differ under a way, for the way that is their documented cure.
func excusedUnder(way string) func(job) bool {
	return func(j job) bool { return isExcused(way, j.name) }
}

func (p *performance) underRunner(number int, list []hub.Step, o *outcome) {
	w := hub.Workflow{Repo: p.repo, Env: p.env()}
	for _, step := range list {
		w.Steps = append(w.Steps, p.resolve(step))
	}
	if !p.job.host {
		w.Container = p.jobContainer(p.image, p.job.options, p.toolMounts())
	}
	if p.job.service != "" {
		w.Services = map[string]hub.Container{"db": {Image: p.image, Options: p.job.service}}
	}
	o.addJob(number, p.Submit(w).Wait())
}

func (p *performance) resolve(step hub.Step) hub.Step {
	if step.Run != "" && step.Shell == "" {
		step.Run = oneStream + strings.ReplaceAll(step.Run, "${{ github.workspace }}", p.workspace)
	}
	step.Image = strings.ReplaceAll(step.Image, "$IMAGE", p.image)
	return step
}

// eachStep is a script that runs its arguments as steps, as other CI systems do.
const eachStep = `for step; do "$0" -ec "$step"; status=$?; echo "step ended with $status"; [ $status = 0 ] || exit $status; done`

func oneCommand(shell string, list []hub.Step) []string {
	argv := []string{shell, "-c", eachStep, shell}
	for _, step := range list {
		argv = append(argv, step.Run)
	}
	return argv
}

func (p *performance) inShell(number int, list []hub.Step, o *outcome) {
	o.addCommand(number, p.call(oneCommand("bash", list)))
}

func (p *performance) underJobRun(number int, list []hub.Step, o *outcome) {
	o.addCommand(number, p.call(append([]string{lab.Ctl(p), "job", "run", p.workspace, "--"}, oneCommand("bash", list)...)))
}

func (p *performance) inContainer(number int, list []hub.Step, o *outcome) {
	o.addCommand(number, p.dockerRun(p.image, list))
}

func (p *performance) behindEntrypoint(number int, list []hub.Step, o *outcome) {
	shim, entry := lab.File{Path: lab.ShimPath, From: lab.Shim(p)}, `ENTRYPOINT ["stepshim", "--"]`
	if p.way == homeKept {
		entry = `ENTRYPOINT ["stepshim", "--home", "keep", "--"]`
	}
	o.addCommand(number, p.dockerRun(p.Engine.Derive(p.image, entry, shim), list))
}

func (p *performance) dockerRun(image string, list []hub.Step) lab.Result {
	argv := []string{"docker", "run", "--rm", "--network=none", "-v", p.workspace + ":/src", "-w", "/src"}
	for _, mount := range append(p.toolMounts(), p.Engine.Socket+":/var/run/docker.sock") {
		argv = append(argv, "-v", mount)
	}
	for _, name := range slices.Sorted(maps.Keys(p.env())) {
		argv = append(argv, "-e", name)
	}
	return p.call(slices.Concat(argv, strings.Fields(p.job.options), []string{image}, oneCommand("sh", list)))
}

// call runs a command in the workspace, as the runner's user.
func (p *performance) call(argv []string) lab.Result {
	cmd := p.Command(argv[0], argv[1:]...)
	cmd.Dir = p.workspace
	for name, value := range p.env() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return lab.Run(p, cmd)
}
