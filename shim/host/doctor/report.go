// Package doctor examines a runner and its host. It changes nothing of the
// runner's; on the engine it runs helper containers, and keeps their empty image.
package doctor

import (
	"fmt"
	"io"
	"strings"

	"stepshim/shim/report"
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
	// Topic is engine, umask, mapping, install, runtime, files or bazel.
	Topic   string   `json:"topic"`
	Status  Status   `json:"status"`
	Summary string   `json:"summary"`
	Count   int      `json:"count,omitempty"`
	Paths   []string `json:"paths,omitempty"`
	Cure    string   `json:"cure,omitempty"`
}

// Report is the result of an examination.
type Report struct {
	Runner   string `json:"runner"`
	Findings int    `json:"findings"`
	// ExecUmask is as measured, or "" if it could not be.
	ExecUmask string `json:"exec_umask"`
	// Mapped says that the OCI runtime was seen to map the work directory.
	Mapped bool    `json:"mapped"`
	Checks []Check `json:"checks"`
	Audit  Audit   `json:"audit"`
}

func (r *Report) add(c Check) {
	if r.Checks = append(r.Checks, c); c.Status == Finding {
		r.Findings++
	}
}

// String lays the report out for a terminal.
func (r *Report) String() string {
	var b strings.Builder
	line(&b, "Runner %s", r.Runner)
	line(&b, "")
	for _, c := range r.Checks {
		label := string(c.Status)
		if c.Status == Finding {
			label = "FINDING"
		}
		line(&b, "%-8s%-9s%s", label, c.Topic, c.Summary)
		for _, path := range c.Paths {
			line(&b, "%19s%q", "", path)
		}
		if len(c.Paths) > 0 && c.Count > len(c.Paths) {
			line(&b, "%19sand %d more", "", c.Count-len(c.Paths))
		}
		if c.Cure != "" {
			line(&b, "%17sCure: %s", "", c.Cure)
		}
	}
	line(&b, "")
	r.Audit.write(&b)
	line(&b, "")
	line(&b, "%s.", report.Count(r.Findings, "finding", "findings"))
	return b.String()
}

func line(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, report.Text(fmt.Sprintf(format, args...)))
}
