package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"stepshim/shim/mechanisms/joblog"
	"stepshim/shim/version"
)

// Log is the operator's log of a store's jobs.
type Log struct {
	Path string
	// Way is as in [joblog.Entry].
	Way string
}

// Finisher is who has completed a job's End.
type Finisher string

// The finishers.
const (
	ByJob      Finisher = ""
	ByWatcher  Finisher = "watcher"
	ByNextJob  Finisher = "next job"
	ByOperator Finisher = "operator"
)

// A logger writes the operator's log, which only a store on the host has.
type logger interface {
	reserve(Log)
	write(j *Job, did *Outcome, took time.Duration)
}

type fileLogger struct{}

func (s *Store) isLogged() bool { return s.logger != nil && s.Log.Path != "" }

func (fileLogger) reserve(log Log) { joblog.Reserve(log.Path) }

// write gives the job its line, with what its End did.
func (fileLogger) write(j *Job, did *Outcome, took time.Duration) {
	r, log := &j.r, j.store.Log
	if r.Base == "" {
		return
	}
	j.conclude()
	e := joblog.Entry{
		ID: r.ID, Way: log.Way, Version: version.String(), Unlocked: did.Unlocked, Repository: r.Repository, Run: r.RunID, Job: r.Title, Began: time.Unix(0, int64(r.Began)).UTC(),
		Ending: r.Ending, FinishedBy: cmp.Or(string(j.store.Finisher), "job"), Seconds: took.Round(time.Millisecond).Seconds(),
		Disabled: r.Disabled, HandedBack: did.HandedBack, Swept: r.Swept, Stripped: did.Stripped,
		Stopped: did.Stopped, Removed: did.Removed, LeftRunning: did.LeftRunning, Trouble: slices.Sorted(maps.Keys(r.Trouble)),
	}
	e.Swept.Merge(did.Swept)
	for _, problem := range did.Problems {
		e.Trouble = append(e.Trouble, problem.String())
	}
	name := func(format string, args ...any) { e.Leftovers = append(e.Leftovers, fmt.Sprintf(format, args...)) }
	workspace := []string{r.Workspace}
	TellKept(slices.DeleteFunc(slices.Clone(did.Kept), func(k Kept) bool { return k.Blocking(r.Runner, workspace) == nil }), r.Runner, workspace, name)
	TellLeftovers(did.Leftovers, name)
	_ = joblog.Append(log.Path, e) // a full disk must not keep the job open
}

// noteForLog keeps what was done at the job's start for its line.
func (j *Job) noteForLog(did *Outcome) {
	if did.Swept.Count > 0 {
		_ = j.note(record{Swept: did.Swept}) // it is only for the log
	}
	if err := did.Err(); err != nil {
		j.NoteTrouble(err.Error())
	}
}

// apart returns what work does, and leaves that out of the store's own outcome.
func (s *Store) apart(work func()) *Outcome {
	outer, own := s.Outcome, new(Outcome)
	s.Outcome = own
	work()
	s.Outcome = outer
	return own
}
