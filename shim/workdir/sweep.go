package workdir

import (
	"errors"
	"io/fs"
	"slices"
	"sync"

	"stepshim/shim/inode"
	"stepshim/shim/remove"
	"stepshim/shim/report"
	"stepshim/shim/walk"
)

// fileCommands gains files just before each hook and step.
const fileCommands = "_runner_file_commands"

// runnerDirs are in Temp, and in use from the start of a job. Some are mounted
// into its containers, so they are emptied and never replaced.
var runnerDirs = []string{fileCommands, "_github_workflow", "_runner_hook_responses"}

// Job is what a sweep knows of the job that is starting.
type Job struct {
	// ID is what the job gives to [Dir.Stamp].
	ID string
	// FirstContainer is a time before which no container of the job wrote.
	FirstContainer inode.Time
	// Neighbour, if set, is when another job started that may still be running.
	Neighbour inode.Time
	// Untouched says that no hook or step of the job has run yet.
	Untouched bool
	// Overran says that an earlier job's container is known to have run until FirstContainer.
	Overran bool
}

// Sweep removes what earlier jobs left in Temp, whoever owns it, and returns
// what it removed. It goes by ctime, which no program can set and which moving
// a file into place renews.
func (d Dir) Sweep(job Job, tally *report.Tally) (swept report.Sample) {
	temp, err := d.Open(Temp)
	if err != nil {
		return swept
	}
	defer temp.Close()

	start := d.JobStart()
	general := rule{runner: d.Runner.UID, before: start, linked: &linkedFiles{stale: map[inode.ID]inode.Time{}}}
	if start == 0 {
		general.before, general.foreignBefore = stampedBefore(temp, job.ID), job.FirstContainer
	}
	if job.Neighbour != 0 {
		general.before = min(general.before, job.Neighbour)
	}
	for _, name := range runnerDirs {
		swept.Merge(general.sweep(temp, name, tally))
	}
	if job.Untouched {
		general.before = inode.Now().Add(1e9) // file times can be ahead of the coarse clock
	} else if start != 0 && job.Neighbour == 0 {
		general.firstWrite = firstWrite(temp, start, job.FirstContainer)
		general.overran, general.noneBefore = job.Overran, job.FirstContainer != 0
	}
	// The container of a killed job writes to HOME until the runner removes it.
	home := general
	home.foreignBefore = job.FirstContainer
	swept.Merge(home.sweep(temp, Home, tally))

	swept.Merge(remove.Sweep(temp, func(place walk.Place, info *inode.Info) remove.Verdict {
		if place.InRoot() && isReserved(place.Name(), info) {
			return remove.Keep
		}
		return general.judge(place, info)
	}, tally))
	return swept
}

// firstWrite returns when the job's first hook, step or container began. What
// changed between the job's start and then is still an earlier job's: its
// container was not yet removed, or its hand-back or the runner's wipe came late.
func firstWrite(temp inode.Dir, start, firstContainer inode.Time) inode.Time {
	dir, err := temp.Open(fileCommands)
	if errors.Is(err, fs.ErrNotExist) {
		return max(start, firstContainer)
	} else if err != nil {
		return start
	}
	defer dir.Close()
	names, err := dir.Names()
	if err != nil {
		return start
	}
	first := firstContainer
	for _, name := range append(names, ".") {
		info, _ := dir.Stat(name)
		if info.Born == 0 { // there is no telling
			return start
		}
		if info.Born >= start && (first == 0 || info.Born < first) {
			first = info.Born
		}
	}
	return max(start, first)
}

func isReserved(name string, info *inode.Info) bool {
	return name == stampFile || info.IsDir() && (name == Home || slices.Contains(runnerDirs, name))
}

// A rule tells stale entries by when they last changed.
type rule struct {
	runner        uint32
	before        inode.Time
	foreignBefore inode.Time // for entries that are not the runner's

	// firstWrite, if set, is when the job seems to have begun to write.
	firstWrite inode.Time
	// overran is the job's. noneBefore says that the job has run no Docker action yet.
	overran, noneBefore bool

	linked *linkedFiles
}

// linkedFiles keeps the verdict on files with several names, since removing one
// of them renews the ctime.
type linkedFiles struct {
	mu    sync.Mutex
	stale map[inode.ID]inode.Time // to when it was made, since its number can be used again
}

func (l *linkedFiles) settle(info *inode.Info, verdict remove.Verdict) remove.Verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	if born, known := l.stale[info.ID]; known && born == info.Born {
		return remove.Stale
	}
	if verdict == remove.Stale && info.Links > 1 && !info.IsDir() {
		l.stale[info.ID] = info.Born
	}
	return verdict
}

// isLate tells what an earlier job changed after this one's start. A hook that
// empties Temp hides that it ran, so what it could have made there needs more proof.
func (r rule) isLate(place walk.Place, info *inode.Info) bool {
	return info.Changed < r.firstWrite &&
		(info.Born < r.before || !place.InRoot() || r.overran || r.noneBefore && info.Owner.UID != r.runner)
}

func (r rule) sweep(temp inode.Dir, name string, tally *report.Tally) report.Sample {
	dir, err := temp.Open(name)
	if err != nil {
		return report.Sample{}
	}
	defer dir.Close()
	return remove.Sweep(dir, r.judge, tally)
}

func (r rule) judge(place walk.Place, info *inode.Info) remove.Verdict {
	return r.linked.settle(info, r.byTimes(place, info))
}

func (r rule) byTimes(place walk.Place, info *inode.Info) remove.Verdict {
	switch {
	case info.Changed < r.before, info.Owner.UID != r.runner && info.Changed < r.foreignBefore, r.isLate(place, info):
		return remove.Stale
	case info.Born >= r.before && r.before != 0 && r.foreignBefore == 0:
		return remove.Keep // the job made it, so it put everything there
	case info.Changed > info.Modified && info.Owner.UID == r.runner && r.before != 0:
		return remove.Keep // the job moved it here, old content and all
	}
	return remove.Search
}

// SweptMessage is the format that tells of a sweep's result.
const SweptMessage = "removed %s that an earlier job left"
