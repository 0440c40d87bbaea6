package github

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/inode"
)

// diag holds the runner's own logs. Each worker writes one, and begins another after each
// 8 MB: https://github.com/actions/runner/blob/main/src/Runner.Common/HostTraceListener.cs.
const diag = "_diag"

// Span is the time in which a worker wrote one of its logs.
type Span struct {
	From, To inode.Time
	log      string
}

// PastJobs returns the logs that the runner still has, a running job's included, oldest first.
func (r *Runner) PastJobs() (spans []Span) {
	dir, err := inode.OpenPath(r.Path(diag))
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Names()
	slices.Sort(names)
	for _, name := range names {
		stamp, isWorkers := strings.CutPrefix(name, "Worker_")
		if info, err := dir.Stat(name); err == nil && isWorkers && filepath.Ext(name) == ".log" {
			named, _ := time.Parse("20060102-150405-utc.log", stamp)
			spans = append(spans, Span{cmp.Or(info.Born, inode.Time(named.UnixNano())), info.Modified, dir.Join(name)})
		}
	}
	return spans
}

// These begin the lines that tell how a job went. They are written by Program.cs, StepsRunner.cs,
// JobRunner.cs and Worker.cs in https://github.com/actions/runner/tree/main/src/Runner.Worker,
// and by https://github.com/actions/runner/blob/main/src/Runner.Sdk/ProcessInvoker.cs.
const (
	workerStarts  = "Worker] Version: "
	stepEnds      = "StepsRunner] Current state: job state = '"
	stepIsStopped = "ProcessInvokerWrapper] Sending SIGINT to process "
	stepsEnd      = "JobRunner] Job result after all job steps finish: "
	workerEnds    = "Worker] Job completed."
)

// A story is what a worker's logs have told so far.
type story struct {
	// state is the runner's word for the job's result so far, and result its last word.
	state, result string
	stepStopped   bool
}

// Conclusion is part of [job.System].
func (r *Runner) Conclusion(at inode.Time, stillRuns bool) job.Conclusion {
	spans := r.PastJobs()
	first := -1
	for i, span := range spans {
		if span.From <= at && (first < 0 || span.From >= spans[first].From) {
			first = i
		}
	}
	if first < 0 {
		return job.Conclusion{Ending: "unknown"}
	}
	var s story
	var last inode.Time
	for _, span := range spans[first:] {
		text, _ := inode.ReadFile(span.log)
		if isNextJobs := span != spans[first] && strings.Contains(string(text), " INFO "+workerStarts); isNextJobs {
			break
		}
		s.read(string(text))
		last = span.To
	}
	conclusion := s.conclusion(stillRuns)
	conclusion.At = last.Add(time.Second) // A file's time lags the clock.
	return conclusion
}

func (s *story) read(text string) {
	const timeLength = len("[2006-01-02 15:04:05Z INFO ")
	for line := range strings.Lines(text) {
		if len(line) < timeLength || line[0] != '[' {
			continue
		}
		line = strings.TrimSpace(line[timeLength:])
		if state, found := strings.CutPrefix(line, stepEnds); found {
			s.state = strings.ToLower(strings.TrimSuffix(state, "'"))
		} else if result, found := strings.CutPrefix(line, stepsEnd); found {
			s.result = strings.ToLower(result)
		} else if line == workerEnds { // With no result, it ended in its set-up.
			s.result = cmp.Or(s.result, "failed")
		}
		s.stepStopped = s.stepStopped || strings.HasPrefix(line, stepIsStopped)
	}
}

func (s *story) conclusion(stillRuns bool) job.Conclusion {
	c := job.Conclusion{Result: job.Succeeded, Ending: s.result}
	switch {
	case s.result == "" && stillRuns:
		c.Ending = "finished"
	case s.result == "":
		return job.Conclusion{Result: job.CutShort, Ending: "killed"}
	}
	switch word := cmp.Or(s.result, s.state); {
	case s.stepStopped, word == "canceled":
		c.Result = job.CutShort
	case word == "failed":
		c.Result = job.Failed
	}
	return c
}
