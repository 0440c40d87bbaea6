package doctor

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/joblog"
	"stepshim/shim/mechanisms/report"
)

// checkRoom looks at the disks of the runner's records and of its work.
func (d *doctor) checkRoom() {
	const leastBytes, leastInodes = 100 << 20, 1000
	for _, dir := range []string{d.runner.Dir, d.runner.Work} {
		var fs unix.Statfs_t
		if unix.Statfs(dir, &fs) != nil {
			continue
		}
		if free := fs.Bavail * uint64(fs.Bsize); free < leastBytes || fs.Files != 0 && fs.Ffree < leastInodes {
			summary := fmt.Sprintf("the disk of %s is full: %d MiB and %d inodes are free", dir, free>>20, fs.Ffree)
			d.add(Check{Topic: "disk", Status: Finding, Summary: summary, Cure: "free some space"})
			return
		}
	}
}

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
