package github_test

import (
	"testing"
	"time"

	"stepshim/test/lab"
)

func TestRepairAfterTheClockWasSetBack(t *testing.T) {
	t.Parallel()
	r := plain(t)
	poison(t, r)
	lab.MoveToDisk(t, r.Work, lab.DiskTimes{Ahead: time.Hour})
	lab.Equal(t, "the runner is poisoned", len(dirt(t, r)) > 0, true)
	ctl(t, r, 0, "repair", r.Dir)
	wantClean(t, r)
	lab.Equal(t, "the workspace's file", read(t, r.Work+"/app/app/out/file"), "content")
}
