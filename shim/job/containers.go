package job

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"stepshim/shim/mechanisms/inode"
)

// Label marks a container that the wrapper has made. It needs no disk, and the engine
// keeps it for as long as the container exists. Testcontainers' Ryuk knows its own the same
// way: https://github.com/testcontainers/moby-ryuk.
const Label = "stepshim.made-by"

// Call is the kind of call by which the wrapper has made a container.
type Call string

// The kinds of calls.
const (
	StepsRun    Call = "run"
	StepsCreate Call = "create"
	// StepsNamedRun is a run that seems to choose the container's name.
	StepsNamedRun Call = "named"
	// SystemsCall is one of the CI system's own, as for a workflow's service.
	SystemsCall Call = "system"
)

// LabelFor returns the value of [Label] for a container that call makes in this job.
func (j *Job) LabelFor(call Call) string {
	return string(call) + "-" + inode.Digest(fmt.Sprint(j.r.ID, j.r.Began))
}

// A standing is what one container is to a job that is over.
type standing struct {
	// ofSystem says that it is a job container, a Docker action or a service.
	ofSystem bool
	// created says that the job made it, and byRun that it did so with the wrapper's docker run.
	created, byWrapper, byRun bool
	// named says that the step seems to have chosen its name, which is fit only for a message.
	named bool
	// attached says that a client attached to its current run while the job was open.
	attached            bool
	running, autoRemove bool
}

// An action is what the End does with a container of the job's.
type action int

const (
	leave action = iota
	stop
	removeAlone
	removeWithData
)

// actionFor is the table for containers. The first case that applies wins.
func actionFor(c standing, result Result, removesContainers bool) action {
	switch {
	case c.ofSystem && !removesContainers:
		return removeAlone
	case c.ofSystem, c.created && removesContainers:
		return removeWithData
	case c.attached && result == CutShort && c.byRun:
		return removeAlone
	case !c.running:
		return leave
	case c.attached && result == CutShort:
		return stop
	case c.attached && c.byWrapper && c.autoRemove && result == Failed:
		return stop
	}
	return leave
}

// askEngine returns what is kept now. For a job that is ending, it first applies the table
// to the job's containers. If the engine fails, it returns what was kept before.
func (j *Job) askEngine(ending bool) (keeper, error) {
	kept := j.loadKept()
	all, err := j.store.engine.List(j.r.Base)
	if controller, ok := j.store.engine.(Controller); ok && ending && err == nil {
		all, err = j.applyTable(controller, all, kept)
		kept.noteProcesses(controller)
	}
	if err == nil {
		kept.update(all)
	}
	if ending {
		kept.noteExcludes()
	}
	return kept, err
}

// applyTable returns the containers that remain, as they are now.
func (j *Job) applyTable(engine Controller, all []Container, kept *keptList) ([]Container, error) {
	standings, err := j.standings(engine, all)
	if err != nil {
		return nil, err
	}
	var work sync.WaitGroup
	var networks []string
	var remaining []Container
	failures := make([]error, len(all))
	for i, c := range all {
		s, isTheJobs := standings[c.ID]
		if isTheJobs { // It was inspected after the listing.
			c.Running = s.running
		}
		switch action := actionFor(s, j.r.Result, j.r.RemovesContainers); action {
		case leave:
			if isTheJobs && c.Running {
				kept.leaveRunning(c, s.created)
			}
			kept.noteTakenName(c, s)
			remaining = append(remaining, c)
		case stop:
			work.Go(func() { failures[i] = engine.Stop(c.ID) })
			j.Outcome().Stopped = append(j.Outcome().Stopped, c.Name)
			c.Running = false
			remaining = append(remaining, c)
		case removeAlone, removeWithData:
			work.Go(func() { failures[i] = stopAndRemove(engine, c, s, action == removeWithData) })
			j.noteRemoval(c, s, action)
			if action == removeWithData || s.ofSystem {
				networks = append(networks, c.Networks...)
			}
		}
	}
	work.Wait()
	engine.RemoveNetworks(networks, j.r.start())
	return remaining, cmp.Or(failures...)
}

// stopAndRemove gives an attached step the TERM that it would get if it were only stopped.
func stopAndRemove(engine Controller, c Container, s standing, withVolumes bool) error {
	if c.Running && s.attached && !s.ofSystem {
		if err := engine.Stop(c.ID); err != nil {
			return err
		}
	}
	return engine.Remove(c.ID, withVolumes)
}

func (j *Job) noteRemoval(c Container, s standing, action action) {
	out := j.Outcome()
	if action == removeAlone && !s.ofSystem && c.Running {
		out.Stopped = append(out.Stopped, c.Name)
	}
	if c.Running || !s.ofSystem {
		out.Removed = append(out.Removed, c.Name)
	}
}

// standings returns, by ID, the containers that are the job's. It asks the engine
// only about those, so the number of other containers does not matter.
func (j *Job) standings(engine Controller, all []Container) (map[string]standing, error) {
	standings := map[string]standing{}
	all = slices.DeleteFunc(slices.Clone(all), func(c Container) bool { return !j.isTiedTo(c) })
	if len(all) == 0 {
		return nil, nil
	}
	attaches, err := j.attaches(engine)
	for i := 0; i < len(all) && err == nil; i++ {
		c, attachedAt := all[i], attaches[all[i].ID]
		isMember := j.memberOf(c).Role != ""
		if mayBeNew := c.Created.Add(time.Second) > j.r.start(); !isMember && !mayBeNew && attachedAt == 0 {
			continue
		}
		if err = engine.Inspect(&c); errors.Is(err, fs.ErrNotExist) {
			err = nil
			continue
		}
		s := j.standingOf(c, attachedAt)
		// The runner has yet to read a service's log, and then removes the service itself.
		if leftToRunner := s.ofSystem && !isMember && j.r.Leader.Runs(); !leftToRunner && (s.ofSystem || s.created || attachedAt != 0) {
			standings[c.ID] = s
		}
	}
	return standings, err
}

// isTiedTo reports whether the wrapper made the container in this job, it mounts
// something in the job's directories, or its Compose project lies there.
func (j *Job) isTiedTo(c Container) bool {
	inOwnTree := func(path string) bool {
		top, found := j.treeHolding(path)
		return found && j.r.Trees[top].Origin != Guessed // other runners may share a guessed one
	}
	return j.memberOf(c).Role != "" || j.callThatMade(c) != "" || inOwnTree(c.Project) ||
		slices.ContainsFunc(c.Mounts, func(m Mount) bool { return inOwnTree(m.Source) })
}

func (j *Job) callThatMade(c Container) Call {
	if call, _, _ := strings.Cut(c.MadeBy, "-"); c.MadeBy == j.LabelFor(Call(call)) {
		return Call(call)
	}
	return ""
}

func (j *Job) standingOf(c Container, attachedAt inode.Time) standing {
	call := j.callThatMade(c)
	s := standing{running: c.Running, autoRemove: c.AutoRemove, created: call != "" || j.wasOpenAt(c.Created)}
	s.ofSystem = j.memberOf(c).Role != "" || call == SystemsCall
	s.byWrapper, s.byRun, s.named = call != "", call == StepsRun || call == StepsNamedRun, call == StepsNamedRun
	s.attached = attachedAt != 0 && (!c.Running || attachedAt > c.Finished)
	return s
}

func (j *Job) wasOpenAt(t inode.Time) bool { return j.r.start() <= t && t <= j.r.Over }

// attaches returns when a client last attached to each container while the job was open.
// The watcher may be behind the engine, or have died, so the engine is asked too.
func (j *Job) attaches(engine Controller) (map[string]inode.Time, error) {
	recent, err := engine.Attaches(j.r.start())
	attaches := maps.Clone(j.r.Attached)
	for id, at := range recent {
		if j.wasOpenAt(at) {
			set(&attaches, id, max(attaches[id], at))
		}
	}
	return attaches, err
}
