package lab

import (
	"encoding/json"
	"strings"
	"time"
)

// LoggedJob is a line of `stepshimctl log --json` as a script would read it, so it shares no type
// with the product.
type LoggedJob struct {
	Way, Repository, Run, Job, Ending    string
	FinishedBy                           string `json:"finished_by"`
	Began                                time.Time
	Seconds                              float64
	Disabled                             bool
	HandedBack                           int `json:"handed_back"`
	Swept                                struct{ Paths []string }
	Version, Runner                      string
	Stopped, Removed, Trouble, Leftovers []string
	LeftRunning                          []string `json:"left_running"`
}

// Summary gives the way in, the repository, the job, how it ended and who finished it.
func (j LoggedJob) Summary() string {
	return strings.Join([]string{j.Way, j.Repository, j.Job, j.Ending, j.FinishedBy}, ", ")
}

// ReadLog reads the output of `stepshimctl log --json`.
func ReadLog(t T, log Result) (jobs []LoggedJob) {
	t.Helper()
	for _, line := range lines(log.Stdout) {
		var job LoggedJob
		check(t, json.Unmarshal([]byte(line), &job))
		jobs = append(jobs, job)
	}
	return jobs
}

// LoggedJobs is ReadLog for a log that must have that many jobs.
func LoggedJobs(t T, log Result, want int) []LoggedJob {
	t.Helper()
	jobs := ReadLog(t, log)
	if log.Status != 0 || len(jobs) != want {
		t.Fatalf("read the log: want %d jobs, got %v", want, log)
	}
	return jobs
}
