package wrapper

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/client"
)

var (
	errOtherRunner = errors.New("the container is not this runner's")
	errDisabled    = errors.New("the job has switched stepshim off")
	errUnknownRun  = errors.New("the wrapper did not recognise an option of the runner's docker run")
)

// A launch is the runner's create or run of a container, with what that needs.
type launch struct {
	*site
	github.Launch
	engine engine.Engine
	// volume holds the shim on the engine's side.
	volume string
}

func (w *wrapper) prepare(call github.Launch) (*launch, error) {
	s, err := w.open()
	if err != nil {
		return nil, err
	}
	if inode.Resolved(call.Mounts().Work()) != s.runner.Work {
		return nil, errOtherRunner
	}

	l := &launch{site: s, Launch: call}
	if l.engine, err = engine.Connect(w.config.Host); err == nil {
		err = l.deliverShim()
	}
	return l, err
}

// args returns the runner's line up to the image, with the shim as entrypoint.
// Our variables come first, so that the workflow's own wins.
func (l *launch) args(extra ...string) []string {
	ours := []string{"-v", l.shimMount(), "-e", settings.RunnerVariable + "=" + container.Describe(l.runner.Owner)}
	ours = append(ours, client.LabelFlag(l.currentJob(), job.SystemsCall)...)
	for _, setting := range l.config.Defaults() {
		if name, _, _ := strings.Cut(setting, "="); !l.sets(name) {
			ours = append(ours, "-e", setting)
		}
	}
	if cache := l.config.Cache; cache != "" {
		if _, err := os.Stat(cache); err != nil {
			l.log.Warnf("this job runs without its cache: %v", err)
		} else {
			ours = append(ours, "-v", cache+":"+settings.MountedCache, "-e", settings.Variable("cache")+"="+settings.MountedCache)
		}
	}
	return slices.Concat(l.Head, ours, l.Options, extra, []string{"--entrypoint", settings.MountedShim, l.Image})
}

// sets reports whether the workflow gives a variable. Docker would keep both values, and
// its readers differ on which one counts.
func (l *launch) sets(name string) bool {
	return slices.ContainsFunc(l.Options, func(arg string) bool {
		return strings.HasPrefix(strings.TrimPrefix(arg, "--env=")+"=", name+"=")
	})
}

// create makes the job container. It also starts it, which the runner is about
// to do: once the ID is printed, it is too late to fall back to a plain one.
func (l *launch) create() (int, error) {
	var out, complaint bytes.Buffer
	create := l.real.Command(append(l.args(), string(settings.Idle), "--ended-by", string(settings.ByHost)))
	create.Stdout, create.Stderr = &out, &complaint
	if err := create.Run(); err != nil {
		return l.createPlain(fmt.Errorf("docker create: %w: %s", err, bytes.TrimSpace(complaint.Bytes()))), nil
	}
	_, _ = os.Stderr.Write(complaint.Bytes())
	id := strings.TrimSpace(out.String())
	if err := l.start(id); err != nil {
		// Its name must be free again, also if it is on another engine than ours.
		l.real.Call([]string{"rm", "--force", id}, os.Stdin, io.Discard)
		l.doubtDelivery()
		return 0, err
	}
	_, _ = os.Stdout.Write(out.Bytes()) // only a dead runner does not read it
	return 0, nil
}

// createPlain warns only if the runner's own line works. If not, the fault is in the
// workflow's options, and Docker's error says all.
func (l *launch) createPlain(why error) int {
	label := client.LabelFlag(l.currentJob(), job.SystemsCall)
	plain := slices.Concat(l.Head, label, l.Options, []string{"--entrypoint", l.Entrypoint, l.Image}, l.Command)
	status := l.real.Call(withTrust(plain), os.Stdin, os.Stdout)
	if status == 0 {
		l.warnOfFallback(why)
	}
	return status
}

func (l *launch) start(id string) error {
	inspected, err := l.engine.Inspect(id)
	if err != nil {
		return err
	}
	config, mounts := inspected.Config, l.Mounts()
	if s, err := settings.Parse([]string{string(settings.Idle), "--ended-by", string(settings.ByHost)}, config.Env); err != nil {
		return err
	} else if s.Disable {
		return errDisabled
	}
	facts := l.facts(mounts.OnHost(config.WorkingDir), mounts.Tools())
	facts.Start = github.StartOf(l.runner.Work, inode.PreciseNow())
	facts.Containers = map[string]job.Member{id: {Role: job.JobContainer, HasLifeline: true}}
	facts.Exclude(settings.Excludes(config.Env, config.WorkingDir, mounts.OnHost)...)
	j, err := l.step(facts)
	if err != nil {
		return err
	}
	await, err := l.engine.Listen(id)
	if err != nil {
		return err
	}
	// This is the runner's own next call, which may rightly take longer than a request of ours.
	if out, err := l.real.Command([]string{"start", id}).CombinedOutput(); err != nil {
		return fmt.Errorf("docker start: %w: %s", err, bytes.TrimSpace(out))
	}
	if err := await(settings.Ready); err != nil || userFlag(config.User) == nil { // Root's first step can prepare the job.
		return inode.PathError("run", settings.MountedShim, err)
	}
	return l.begin(j, id, userFlag(config.User))
}

// begin has the shim prepare the job in its container. Only root can give HOME to the image's user.
func (l *launch) begin(j *job.Job, id string, user []string) error {
	// The user is given only what the runner owns, which no rule with a condition keeps.
	whole := slices.DeleteFunc(j.KeptRules(), func(rule keep.Rule) bool { return !rule.IsWhole() })
	command := slices.Concat(shimCall(settings.Begin), user, l.excludeFlags(whole))
	var env []string
	for tools, source := range l.Mounts() {
		if source == l.Mounts().Tools() {
			env = []string{github.ToolsVariable + "=" + tools}
		}
	}
	var said strings.Builder
	status, err := l.engine.Exec(id, command, &said, env...)
	l.relay(said.String())
	if err == nil && status != 0 && status != process.StatusFailed {
		err = fmt.Errorf("run %s in the container: exit status %d", settings.MountedShim, status)
	}
	// An image can name its user, and HOME's owner is that user's number on the host.
	if home, missing := inode.StatPath(github.HomeIn(l.runner.Work)); missing == nil {
		_ = j.Add(job.Facts{User: home.Owner.UID}) // without it, less is handed back
	}
	return err
}

// userFlag asks the shim for the user that Docker would have chosen.
func userFlag(user string) []string {
	if slices.Contains([]string{"", "0", "root", "0:0", "root:root"}, user) {
		return nil
	}
	if !strings.Contains(user, ":") {
		user += ":" // Docker's default group
	}
	return []string{"--image-user", user}
}
