// Package hub runs jobs under GitHub's real runner, as [lab.UID] on an engine of the lab, with a
// stand-in for GitHub's service. It needs "test/setup.sh conda", and a package that calls [lab.Main].
//
//	r := hub.NewRunner(t, lab.Default(t))
//	r.Install()
//	result := r.Submit(hub.Workflow{Steps: []hub.Step{{Run: "id"}}}).Wait()
package hub

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// Runner is a runner of the lab with the real programs. Its listener starts at the first job, so
// whatever changes its .env or .path must come before that.
type Runner struct {
	*lab.Runner

	t        lab.T
	service  *service
	listener *lab.Proc
	// These are set for a runner from [Launched].
	launch    func(config string) *lab.Proc
	ephemeral bool
}

// Frugal suits .NET to processes that live for seconds: it compiles each method once and plainly,
// never spins, and needs no ICU.
var Frugal = []string{
	"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "DOTNET_EnableDiagnostics=0", "DOTNET_EnableWriteXorExecute=0",
	"DOTNET_TieredPGO=0", "DOTNET_TC_CallCounting=0",
	"DOTNET_gcServer=0", "DOTNET_gcConcurrent=0", "DOTNET_GCgen0size=4000000",
	"DOTNET_ThreadPool_UnfairSemaphoreSpinLimit=0",
}

// NewRunner makes a runner that uses e, and is registered with a service of its own.
func NewRunner(t lab.T, e *lab.Engine) *Runner {
	t.Helper()
	lab.Default(t) // Job containers mount its socket, of which Docker would otherwise make a directory.
	r := &Runner{Runner: lab.NewRunner(t, e), t: t, service: newService()}
	t.Cleanup(r.stop)
	r.mountPrograms()
	r.register()
	return r
}

// mountPrograms lets all runners share one copy, on disk and in memory.
func (r *Runner) mountPrograms() {
	r.t.Helper()
	bin := r.Dir + "/bin"
	lab.Check(r.t, unix.Mount(lab.Cached(r.t, "actions-runner/lib/actions-runner/bin"), bin, "", unix.MS_BIND, ""))
	lab.Check(r.t, unix.Mount("", bin, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""))
}

func (r *Runner) register() {
	r.t.Helper()
	settings, credentials := r.registration()
	lab.WriteFile(r.t, lab.UID, r.Dir+"/.runner", settings, 0o644)
	lab.WriteFile(r.t, lab.UID, r.Dir+"/.credentials", credentials, 0o600)
	r.Label = fmt.Sprintf("%.3x", sha256.Sum256([]byte(strings.ToLower(settings))))
}

// Install runs `stepshimctl install github` with these flags, which must succeed.
func (r *Runner) Install(flags ...string) {
	r.t.Helper()
	lab.Start(r.t, r.Command(lab.Ctl(r.t), append([]string{"install", "github", r.Dir}, flags...)...)).Must()
}

// AddCompletedHook gives the runner a job-completed hook of the operator's.
func (r *Runner) AddCompletedHook(script string) {
	r.t.Helper()
	env, err := os.ReadFile(r.Dir + "/.env")
	lab.Check(r.t, err)
	hook := r.Home + "/completed.sh"
	lab.WriteFile(r.t, lab.UID, hook, script+"\n", 0o755)
	lab.WriteFile(r.t, lab.UID, r.Dir+"/.env", string(env)+"ACTIONS_RUNNER_HOOK_JOB_COMPLETED="+hook+"\n", 0o644)
}

// Workspace returns where on the host the jobs of a repository, such as "acme/app", work.
func (r *Runner) Workspace(repo string) string {
	_, name, _ := strings.Cut(repo, "/")
	return r.Work + "/" + name + "/" + name
}

// listen starts the listener with a T that has no clean-ups, since it serves whichever tests the runner serves.
func (r *Runner) listen() {
	r.t.Helper()
	if r.launch != nil {
		r.listener = r.launch(r.justInTimeConfig())
		r.listener.WaitLine(lab.Listening)
		return
	}
	cmd := r.Command(r.Dir+"/bin/Runner.Listener", "run")
	cmd.Env = append(cmd.Env, Frugal...)
	r.listener = lab.Start(Lasting(r.t), cmd)
	r.listener.WaitLine(lab.Listening)
}

func (r *Runner) stop() {
	if r.listener != nil {
		r.signalWorker(syscall.SIGKILL)
		r.listener.Signal(syscall.SIGKILL)
		r.listener.AwaitExit()
		r.AwaitCleanUp()
	}
	r.service.CloseClientConnections()
	r.service.Close()
}

// signalWorker reports whether the runner had a worker.
func (r *Runner) signalWorker(signal syscall.Signal) (found bool) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		var pid int
		program, _ := os.Readlink("/proc/" + entry.Name() + "/exe")
		if _, err := fmt.Sscan(entry.Name(), &pid); err == nil && program == r.Dir+"/bin/Runner.Worker" {
			found = syscall.Kill(pid, signal) == nil || found
		}
	}
	return found
}

// Lasting returns a T that reports to t, but leaves what is made with it to the end of the shield.
func Lasting(t lab.T) lab.T { return lasting{t} }

type lasting struct{ lab.T }

func (lasting) Cleanup(func()) {}
