package doctor

import (
	"time"

	"stepshim/shim/mechanisms/joblog"
	"stepshim/shim/mechanisms/report"
)

// checkRecentJobs looks at the latest job in a log, and at those of the last hour. dir is
// what `stepshimctl log` takes for that log.
func (d *doctor) checkRecentJobs(log, dir string) {
	entries, _ := joblog.Read(log) // the other checks say that this user cannot look
	var troubled []joblog.Entry
	for i, e := range entries {
		if isRecent := i == len(entries)-1 || time.Since(e.Began) < time.Hour; isRecent && len(e.Trouble) > 0 {
			troubled = append(troubled, e)
		}
	}
	if len(troubled) > 0 {
		d.add(Check{
			Topic: "jobs", Status: Finding, Count: len(troubled),
			Summary: report.Count(len(troubled), "recent job", "recent jobs") + " had trouble; the last: " + troubled[len(troubled)-1].Trouble[0],
			Cure:    "see " + commandOn("log --trouble", dir) + ". This is reported until an hour has passed and a later job has gone well",
		})
	}
}
