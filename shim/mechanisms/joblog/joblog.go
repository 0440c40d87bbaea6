// Package joblog keeps one JSON line for each job that has ended, in a file of
// bounded size. A line holds no secret and no command line. It does name files, so
// only the file's owner can read it.
package joblog

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
)

// FileName is the log's name, in whichever directory has one.
const FileName = "jobs.jsonl"

// Entry is one job.
type Entry struct {
	ID string `json:"id"`
	// Version is that of the program that cleaned up. Runner is not stored: it is the directory whose log this is.
	Version string `json:"version,omitempty"`
	Runner  string `json:"runner,omitempty"`
	// Way is github, runtime or job.
	Way        string    `json:"way"`
	Repository string    `json:"repository"`
	Run        string    `json:"run"`
	Job        string    `json:"job"`
	Began      time.Time `json:"began"`
	// Ending is how it ended, and FinishedBy who then cleaned up.
	Ending     string `json:"ending"`
	FinishedBy string `json:"finished_by"`
	// Seconds is how long that took.
	Seconds    float64 `json:"seconds"`
	Disabled   bool    `json:"disabled,omitempty"`
	HandedBack int64   `json:"handed_back"`
	// Swept holds what earlier jobs had left when it began, and what it left itself.
	Swept    report.Sample `json:"swept"`
	Stripped report.Sample `json:"stripped,omitzero"`
	// Unlocked holds the locks of git's that were removed.
	Unlocked report.Sample `json:"unlocked,omitzero"`
	// These name containers.
	Stopped     []string `json:"stopped,omitempty"`
	Removed     []string `json:"removed,omitempty"`
	LeftRunning []string `json:"left_running,omitempty"`
	// Leftovers words what stays and can break the next job, each with its cure.
	Leftovers []string `json:"leftovers,omitempty"`
	// Trouble holds each fallback, and each thing that was left undone.
	Trouble []string `json:"trouble,omitempty"`
}

// Reserve sets room aside for the next lines, since a job may leave the disk full.
func Reserve(path string) {
	const room = 16 << 10
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return // Append tries again
	}
	defer unix.Close(fd)
	if end, err := unix.Seek(fd, 0, unix.SEEK_END); err == nil {
		_ = unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, end, room) // not every filesystem can
	}
}

// Append adds e to the log at path.
func Append(path string, e Entry) error {
	const mostItems, longestText = 50, 2000
	for _, text := range []*string{&e.Repository, &e.Run, &e.Job} { // a job can set these
		*text = (*text)[:min(len(*text), longestText)]
	}
	for _, list := range []*[]string{&e.Stopped, &e.Removed, &e.LeftRunning, &e.Leftovers, &e.Trouble} {
		*list = slices.Clone((*list)[:min(len(*list), mostItems)])
		for i, text := range *list {
			(*list)[i] = text[:min(len(text), longestText)]
		}
	}
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return report.AppendLine(path, line)
}

// Read returns the jobs of the logs at paths, oldest first. It passes over a line that
// was cut short. A clean-up that was killed can leave two lines, of which the first counts.
func Read(paths ...string) (entries []Entry, err error) {
	type key struct {
		id    string
		began int64
	}
	seen := map[key]bool{}
	for _, path := range paths {
		for _, file := range []string{path + report.OlderSuffix, path} {
			text, err := inode.ReadFile(file)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			for line := range bytes.Lines(text) {
				if e := (Entry{}); json.Unmarshal(line, &e) == nil && !seen[key{e.ID, e.Began.UnixNano()}] {
					seen[key{e.ID, e.Began.UnixNano()}], entries = true, append(entries, e)
				}
			}
		}
	}
	Sort(entries)
	return entries, nil
}

// Sort puts the oldest job first.
func Sort(entries []Entry) {
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Began.Compare(b.Began) })
}
