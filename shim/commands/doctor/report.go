// Package doctor examines a runner and its host. It changes nothing of the
// runner's; on the engine it runs helper containers, and keeps their image.
package doctor

import (
	"fmt"
	"io"
	"strings"

	"stepshim/shim/mechanisms/report"
)

// Status says how a check came out.
type Status string

// A Finding needs the operator. A Note is worth knowing, and is not a fault.
const (
	OK      Status = "ok"
	Note    Status = "note"
	Finding Status = "finding"
)

// Check is one thing that was looked at.
type Check struct {
	// Topic is engine, umask, mapping, install, runtime, disk, usage, jobs, containers, processes, mounts, home, files, git or bazel.
	Topic   string   `json:"topic"`
	Status  Status   `json:"status"`
	Summary string   `json:"summary"`
	Count   int      `json:"count,omitempty"`
	Bytes   int64    `json:"bytes,omitempty"`
	Paths   []string `json:"paths,omitempty"`
	Cure    string   `json:"cure,omitempty"`
}

// Report is the result of an examination.
type Report struct {
	Runner   string `json:"runner"`
	Findings int    `json:"findings"`
	// Version is the one that is installed.
	Version string `json:"version,omitempty"`
	// ExecUmask is as measured, or "" if it could not be.
	ExecUmask string `json:"exec_umask"`
	// Mapped says that the OCI runtime was seen to map the work directory.
	Mapped bool    `json:"mapped"`
	Checks []Check `json:"checks"`
	Audit  Audit   `json:"audit"`
	// Error, if set, says why nothing could be examined.
	Error string `json:"error,omitempty"`
}

func (r *Report) add(c Check) {
	if r.Checks = append(r.Checks, c); c.Status == Finding {
		r.Findings++
	}
}

// shownPaths is how many of a check's paths a terminal gets. JSON has more.
const shownPaths = 3

// Text lays the report out for a terminal.
func (r *Report) Text(withNeighbours bool) string {
	var b strings.Builder
	line(&b, "Runner %s", r.Runner)
	for i, c := range r.Checks {
		r.writeCheck(&b, c)
		// Checks in a row that have one cure say it once.
		if c.Cure != "" && (i+1 == len(r.Checks) || r.Checks[i+1].Cure != c.Cure) {
			line(&b, "%21sCure: %s", "", c.Cure)
		}
	}
	if withNeighbours && r.Audit.Channels != nil {
		line(&b, "")
		r.Audit.write(&b)
		line(&b, "")
	}
	if r.Findings == 0 {
		line(&b, "No findings.")
	} else {
		line(&b, "%s.", report.Count(r.Findings, "finding", "findings"))
	}
	return b.String()
}

func (r *Report) writeCheck(w io.Writer, c Check) {
	label := string(c.Status)
	if c.Status == Finding {
		label = "FINDING"
	}
	line(w, "%-9s%-12s%s", label, c.Topic, c.Summary)
	shown := c.Paths[:min(len(c.Paths), shownPaths)]
	for _, path := range shown {
		line(w, "%23s%s", "", r.short(path))
	}
	if len(shown) > 0 && c.Count > len(shown) {
		line(w, "%23sand %d more", "", c.Count-len(shown))
	}
}

// short leaves out the runner's directory, which heads the report.
func (r *Report) short(path string) string { return strings.TrimPrefix(path, r.Runner+"/") }

func line(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, report.Text(fmt.Sprintf(format, args...)))
}
