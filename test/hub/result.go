package hub

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Conclusion is how a job or a step ended.
type Conclusion string

// A step is Unfinished if the worker was killed before it ended. The listener then fails the job.
const (
	Succeeded  Conclusion = "succeeded"
	Failed     Conclusion = "failed"
	Cancelled  Conclusion = "cancelled"
	Skipped    Conclusion = "skipped"
	Unfinished Conclusion = "unfinished"
)

// Result is what the job's page shows.
type Result struct {
	Conclusion Conclusion
	Steps      []StepResult // There is one for each step of the workflow.
	Own        []StepResult // These are the runner's own, such as "Set up job" and the hooks, in order.
}

// StepResult is how a step ended.
type StepResult struct {
	Name       string
	Conclusion Conclusion
	Status     int // The exit status, which the runner gives only for a run step.
	// Output has both streams, without times, the runner's echo of the step, or Docker's remark that the
	// lab has no outside network. An annotation is a line that starts with "##[warning]" or "##[error]".
	Output string
}

func (s StepResult) String() string {
	return fmt.Sprintf("step %q %s with status %d\n%s", s.Name, s.Conclusion, s.Status, s.Output)
}

// String leaves out those of the runner's own steps that have nothing to tell.
func (r Result) String() string {
	text := fmt.Sprintf("job %s\n", r.Conclusion)
	for _, s := range r.Own {
		if s.Conclusion != Succeeded || strings.Contains(s.Output, "stepshim:") {
			text += s.String()
		}
	}
	for _, s := range r.Steps {
		text += s.String()
	}
	return text
}

var (
	jobConclusions  = map[string]Conclusion{"succeeded": Succeeded, "failed": Failed, "canceled": Cancelled}
	stepConclusions = map[int]Conclusion{2: Succeeded, 3: Failed, 4: Cancelled, 7: Skipped}
)

func conclusionIn[K comparable](table map[K]Conclusion, key K) Conclusion {
	if c, known := table[key]; known {
		return c
	}
	return Unfinished
}

func (j *Job) result() Result {
	j.runner.service.mu.Lock()
	defer j.runner.service.mu.Unlock()
	r := Result{Conclusion: conclusionIn(jobConclusions, strings.ToLower(j.conclusion))}
	for i, id := range j.stepIDs {
		r.Steps = append(r.Steps, j.record(id).result(j.workflow.Steps[i]))
	}
	var own []*record
	for id, rec := range j.records {
		if rec.Name != "" && !slices.Contains(j.stepIDs, id) {
			own = append(own, rec)
		}
	}
	slices.SortFunc(own, func(a, b *record) int { return a.Number - b.Number })
	for _, rec := range own {
		r.Own = append(r.Own, rec.result(Step{}))
	}
	return r
}

func (r *record) complete() bool {
	c := conclusionIn(stepConclusions, r.Conclusion)
	return c == Skipped || c != Unfinished && r.logged
}

var (
	timestamps = regexp.MustCompile(`(?m)^\x{feff}?\d{4}-\d\d-\d\dT[\d:.]+Z `)
	echoes     = regexp.MustCompile(`(?ms)^##\[group\]Run .*?^##\[endgroup\]\n|^##\[command\][^\n]*\n|^WARNING: IPv4 forwarding is disabled[^\n]*\n`)
	exitCode   = regexp.MustCompile(`(?m)^##\[error\]Process completed with exit code (\d+)\.\n`)
)

func (r *record) result(step Step) StepResult {
	s := StepResult{Name: r.Name, Conclusion: conclusionIn(stepConclusions, r.Conclusion)}
	s.Output = timestamps.ReplaceAllString(r.log, "")
	s.Output = strings.ReplaceAll(s.Output, commandLine(step.Args), "") // The echo of these can span lines.
	s.Output = echoes.ReplaceAllString(s.Output, "")
	if found := exitCode.FindStringSubmatch(s.Output); found != nil {
		s.Status, _ = strconv.Atoi(found[1]) // It has only digits.
		s.Output = strings.Replace(s.Output, found[0], "", 1)
	}
	return s
}
