// Package command is the shim's command line as a way in. It learns all that can
// make the shim refuse to start, changes no file, and leaves the rest to package inside.
package command

import (
	"cmp"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/job/inside"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/private"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/threads"
	"stepshim/shim/settings"
	"stepshim/shim/systems"
	"stepshim/shim/systems/github"
)

type gatherer struct {
	inside.Facts
	layout systems.Layout
}

// Run carries out one call of the shim, and returns its exit status.
func Run(s *settings.Settings, env process.Env) int {
	g := &gatherer{Facts: inside.Facts{Settings: s, Env: env}}
	if github.InWorkflow(env) {
		g.Log = github.Log
	}
	g.takeLifeline()
	status, err := g.run()
	if err != nil {
		g.Log.Printf("%v", err)
	}
	return status
}

func (g *gatherer) run() (int, error) {
	if g.Disable && len(g.Command) > 0 {
		failure := process.Become(process.Command{Args: g.Command, Env: g.Env})
		return failure.Status, failure
	} else if g.Disable && g.Mode != settings.Idle {
		return 0, nil
	}
	if g.Disable || g.Mode == settings.Hold || g.Mode == settings.Idle && g.EndedBy == settings.ByHost {
		g.eraseSecrets()
		return inside.Idle(g.Grace, g.EndedBy == settings.ByHost)
	}
	threads.Reserve()       // It costs more for each kind of object that has been allocated.
	g.Cwd, _ = unix.Getwd() // with no link in it, unlike $PWD
	g.Blind, g.Outer = container.Check(), inside.Enclosing(g.Settings, g.Env)
	g.findLayout()
	for _, stage := range []func() error{g.findTrees, g.checkStorage, g.findUser, g.takeSecrets} {
		if err := stage(); err != nil {
			return process.StatusFailed, cmp.Or(g.Blind, err)
		}
	}
	g.findProject()
	g.Layout, g.Brings.User = g.layout.Layout, g.Account.UID
	g.Layout.Directories = g.detected()
	return inside.Run(g.Facts), nil
}

// findLayout learns where the shim runs, and whether something else will end the job.
func (g *gatherer) findLayout() {
	g.layout = systems.Detect(g.Env, g.Cwd, g.Job != "", g.Home, g.Cache)
	l := &g.layout
	onGitHub, finishComes := l.Role != "", g.EndedBy == settings.ByFinish
	if onGitHub && !g.startedByRunner() {
		// It has a job's mounts, as with --volumes-from, but that job is not its own.
		l.Role, l.Trees, l.Guesses = "", nil, append(l.Trees, l.Guesses...)
		l.IsBorrowed = true
		g.Brings.Exclude(github.ContainerHome)
	}
	nested := g.Outer != "" && g.Mode != settings.Finish
	finishComesElsewhere := finishComes && onGitHub && l.Role != job.JobContainer && g.Mode == settings.Whole
	g.Brings.InOuterJob = nested || finishComesElsewhere || g.hostEndsJob(onGitHub)
	if l.Role == job.JobContainer && !nested {
		g.Brings.Base, g.Brings.PerJob = github.ContainerWork, github.PerJob(github.ContainerWork)
		started := container.Started()
		g.Brings.Start = job.Start{AsOthers: started}
		if g.Job == "" { // Otherwise the container may have been serving other jobs since long before.
			g.Brings.Start = github.StartOf(github.ContainerWork, started)
		}
	}
	if !nested {
		g.Brings.Workspace = l.Workspace
	}
}

// findProject decides which entry of the cache the command gets.
func (g *gatherer) findProject() {
	if g.Project = g.CacheScope; g.Project == "" && g.Cache != "" {
		g.Project = g.layout.Project(g.Cwd)
	}
}

// startedByRunner reports whether this is a job container or a Docker action of
// GitHub's runner. A whole command with a job container's mounts is never that,
// since the runner replaces the ENTRYPOINT there.
func (g *gatherer) startedByRunner() bool {
	hasOwnCommand := g.layout.Role == job.JobContainer && g.Mode == settings.Whole && !github.IsIdleCommand(g.Command)
	return (!hasOwnCommand || g.Outer != "") && (github.StartedByRunner(g.Env) || github.InWorkflow(g.Env))
}

// hostEndsJob also holds for an image's own shim in a container that stepshimctl
// has put its shim into.
func (g *gatherer) hostEndsJob(onGitHub bool) bool {
	if g.FromHost() {
		return g.EndedBy == settings.ByHost
	}
	if g.Job != "" || !onGitHub && g.Mode != settings.Finish {
		return false
	}
	_, err := inode.StatPath(settings.MountedShim)
	return err == nil
}

func (g *gatherer) findUser() (err error) {
	spec := cmp.Or(g.User, g.ImageUser)
	g.Users = account.Load(spec != "")
	self := account.Self()
	if g.Account = g.Users.Lookup(self); spec == "" || g.Mode == settings.Finish {
		return nil
	}
	g.Account, err = g.Users.Resolve(spec, g.runner)
	if err == nil && self.UID != 0 && g.Account.Owner != self {
		err = fmt.Errorf("stepshim runs as %s and cannot become %s; start the container as root", self, g.Account.Owner)
	}
	if err != nil {
		return fmt.Errorf("--user %q: %w", spec, err)
	}
	return nil
}

// runner returns the IDs that "--user owner" stands for.
func (g *gatherer) runner() (inode.Owner, error) {
	unfit := g.layout.Runner.Unfit
	if unfit == nil {
		return g.layout.Runner.Owner, nil
	}
	for _, path := range g.Outputs {
		if to := g.Brings.Trees[path].To; container.CheckOwner(to) == nil {
			return to, nil
		}
	}
	return inode.Owner{}, fmt.Errorf("the workspace does not tell the runner's IDs (%w); give them with --owner", unfit)
}

func (g *gatherer) takeSecrets() (err error) {
	if len(g.Command) == 0 {
		g.eraseSecrets()
		return nil
	}
	g.Secrets, err = private.Take(&g.Env, g.PrivateEnv, g.PrivateStdin)
	if value, given := g.Secrets[g.PrivateStdin]; given && len(value) == 0 {
		g.Log.Warnf("--private-stdin %s: standard input is empty; docker exec passes it on only with -i", g.PrivateStdin)
	}
	return err
}

// eraseSecrets is for a shim that runs no command, but was given the
// container's environment all the same.
func (g *gatherer) eraseSecrets() {
	if len(g.PrivateEnv) == 0 {
		return
	}
	if err := process.Erase(g.PrivateEnv); err != nil {
		g.Log.Warnf("hide $%s: %v", strings.Join(g.PrivateEnv, ", $"), err)
	}
}

// takeLifeline comes first, since even a command that runs without the shim must not wait for that input.
func (g *gatherer) takeLifeline() {
	if g.Client = process.NoLifeline; !g.Lifeline {
		return
	}
	var err error
	if g.Client, err = process.TakeLifeline(g.Mode == settings.Exec); err != nil {
		g.Log.Warnf("cancelling this step will not stop it: read standard input: %v", err)
	}
}
