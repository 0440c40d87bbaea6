package oci

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/settings"
	"stepshim/shim/systems"
	"stepshim/shim/systems/github"
)

// ProbeArgument marks a helper that asks whether mapping is in effect. Its
// mounts are mapped, and nothing else is done for it.
const ProbeArgument = "--mapped"

func readSpec(bundle string) (text []byte, spec *specs.Spec, err error) {
	path := filepath.Join(bundle, "config.json")
	if text, err = os.ReadFile(path); err != nil {
		return nil, nil, err
	}
	err = json.Unmarshal(text, &spec)
	if err == nil && (spec == nil || spec.Process == nil || len(spec.Process.Args) == 0 || spec.Linux == nil) {
		err = errors.New("it describes no Linux process")
	}
	return text, spec, inode.PathError("read", path, err)
}

// create begins or joins the container's job, and rewrites its spec.
func (r *handler) create() error {
	text, spec, err := readSpec(r.flags["bundle"])
	if err != nil {
		return err
	}
	s, doc := r.survey(spec), &document{text: text}
	switch {
	case len(s.binds) == 0, s.hasShim && !r.config.MapRoot:
		return nil
	case isHelper(spec) && slices.Contains(spec.Process.Args, ProbeArgument) && r.whyNotMap(s, s.binds) == nil:
		doc.mapMounts(s.binds, s.runner)
	case isHelper(spec): // It must see the true owners.
		return nil
	default:
		c, err := r.begin(s)
		if err != nil {
			return err
		}
		r.rewrite(doc, s, c)
	}
	return doc.save(filepath.Join(r.flags["bundle"], "config.json"))
}

// begin records the container in its job, and readies the job's directories for it.
func (r *handler) begin(s *survey) (c job.Member, err error) {
	if err := r.openStore(); err != nil {
		return c, err
	}
	defer r.store.Outcome.Report("", r.log)
	facts := r.factsOf(s)
	toMap := facts
	// Beside the wrapper, nothing here says whether a job container outlasts an action.
	runsTheSteps := s.role == job.JobContainer || s.role == job.Action && !s.hasShim
	if s.hasShim { // the wrapper has the job, and this record is only for the container's execs
		facts, s.role = job.Facts{ID: r.id, Life: facts.Life}, job.OtherContainer
	}
	j, err := r.store.Begin(facts.ID, facts)
	if err != nil {
		return c, err
	}
	if runner := j.Facts().Runner; runner != s.runner && !s.hasShim { // it was read before the job could change it
		s.runner = runner
		facts = r.factsOf(s)
		toMap = facts
	}
	c = job.Member{Role: s.role, Creator: process.MarkOf(os.Getpid()), Mapped: r.decideMapping(s, j, toMap)}
	c.Disabled = settings.IsDisabled(s.spec.Process.Env)
	c.Cached = s.role != job.OtherContainer && r.config.Cache != "" && unix.Access(r.config.Cache, unix.F_OK) == nil
	if facts.Home != "" && !facts.Disabled {
		r.provideHome(j, s, c.Mapped)
	}
	if c.Mapped && !s.hasShim {
		r.addOwnMounts(&facts, s, true)
	}
	if c.Mapped && runsTheSteps {
		mapRepositories(j, toMap)
	}
	facts.Containers = map[string]job.Member{r.id: c}
	return c, j.Step(facts)
}

// factsOf describes the container's job. GitHub's containers share the runner's
// current job, and any other container is a job of its own.
func (r *handler) factsOf(s *survey) job.Facts {
	facts := job.Facts{ID: r.id, Runner: s.runner, Base: s.base}
	if s.mounts != nil {
		work := s.mounts.Work()
		workspace := cmp.Or(s.mounts[github.ActionWorkspace], s.mounts.OnHost(filepath.Clean(s.spec.Process.Cwd)))
		facts = github.Job(work, workspace, r.inWorkDir(s.mounts.Tools()), s.runner)
		facts.ID, facts.HostStepsFollow = r.currentJob(work), s.role == job.Action
		facts.Start = github.StartOf(work, inode.PreciseNow())
		if s.role == job.Action { // steps on the host may have come first
			facts.Start.AsOthers = facts.Start.AsRunner
		}
	}
	if s.role != job.OtherContainer {
		facts.User = onHost(s.spec, s.spec.Process.User).UID
	}
	facts.Life, facts.Disabled = job.WhileContainersRun, settings.IsDisabled(s.spec.Process.Env)
	facts.Repository, facts.RunID, facts.Title = systems.Identity(s.spec.Process.Env)
	facts.Title = cmp.Or(facts.Title, fmt.Sprintf("container %.12s", r.id))
	for _, path := range s.trees {
		facts.AddTree(path, job.Tree{Origin: job.Defined, To: s.runner})
	}
	r.addOwnMounts(&facts, s, false)
	facts.Exclude(s.excludes()...)
	return facts
}

// inWorkDir returns path if the runtime may act there, and otherwise "".
func (r *handler) inWorkDir(path string) string {
	if base, _ := r.runnerOf(path); base == "" {
		return ""
	}
	return path
}

// currentJob returns the name of the job that GitHub's runner is running in work.
func (r *handler) currentJob(work string) string {
	start := github.JobStart(work)
	if j := r.gitHubJobSince(work, start); j != nil {
		defer j.Close()
		return j.Name()
	}
	return "github-" + inode.Digest(fmt.Sprint(work, start))
}

func (r *handler) gitHubJobSince(work string, start inode.Time) *job.Job {
	return r.store.Find(func(j *job.Job) bool { return j.Facts().Home == github.HomeIn(work) && j.Began() >= start })
}

// addOwnMounts adds the container's writable mounts as trees in which only what it
// makes is handed back. It leaves out those that an open job will hand back, unless
// they are mapped: what root does there must be looked at as soon as it is over.
func (r *handler) addOwnMounts(facts *job.Facts, s *survey, mapped bool) {
	for _, source := range s.writable() {
		inOwnJob := facts.Home != "" && inode.Within(source, facts.Base)
		if inOwnJob || !mapped && s.role == job.OtherContainer && r.inOpenJob(source, s.base) {
			continue
		}
		tree := job.Tree{Origin: job.Guessed, To: s.runner, AnyAge: []uint32{spareID}}
		if s.role == job.OtherContainer { // other users' files may be meant for a later container
			tree.From = []uint32{onHost(s.spec, specs.User{}).UID, spareID}
		}
		path, since := container.MadeByEngine(source)
		tree.Since = since
		facts.AddTree(path, tree)
	}
}

// inOpenJob reports whether a job that something else will end holds path.
func (r *handler) inOpenJob(path, base string) bool {
	for dir := path; inode.Within(dir, base) && dir != "/"; dir = filepath.Dir(dir) {
		if job.IsOpenIn(dir) {
			return true
		}
	}
	j := r.store.Find(func(j *job.Job) bool {
		facts := j.Facts()
		return facts.Home != "" && facts.HasJobContainer() && inode.Within(path, facts.Base) && j.Began() >= github.JobStart(facts.Base)
	})
	if j != nil {
		j.Close()
	}
	return j != nil
}

// provideHome gives GitHub's HOME to the container's user, who may be unable to take it.
func (r *handler) provideHome(j *job.Job, s *survey, mapped bool) {
	dir, _, err := inode.PinPath(j.Facts().Home)
	if err != nil {
		return
	}
	defer dir.Close()
	user := onHost(s.spec, s.spec.Process.User)
	if mapped {
		user = s.runner
	}
	j.Outcome().AddPath("prepare", dir.Path, j.ProvideHome(&dir, user, !j.IsNew()))
}
