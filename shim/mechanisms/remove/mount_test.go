package remove_test

import (
	"strings"
	"testing"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/remove"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/walk"
	"stepshim/test/lab"
)

func TestStalledMountsAreLeftInPlace(t *testing.T) {
	allStale := func(walk.Location, *inode.Info) remove.Verdict { return remove.Stale }
	for name, empty := range map[string]func(inode.Dir, *report.Tally){
		"contents": remove.Contents,
		"sweep":    func(dir inode.Dir, tally *report.Tally) { remove.Sweep(dir, allStale, tally) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := scratch(t, 0, "file", "sub/file")
			lab.StalledMounts(t, dir.Path)
			lab.StalledMounts(t, dir.Join("sub"))
			var tally report.Tally
			lab.MustReturn(t, func() { empty(dir, &tally) })
			check(t, tally.Err())
			wantEntries(t, dir, "sub")
		})
	}
}

func TestStalledMountThatMustGoIsReported(t *testing.T) {
	parent := scratch(t, 0, "sub/file")
	lab.StalledMounts(t, parent.Join("sub"))
	for _, name := range append(lab.StalledMounts(t, parent.Path), "sub") {
		var tally report.Tally
		lab.MustReturn(t, func() { remove.Whole(parent, name, &tally) })
		if err := tally.Err(); err == nil || !strings.Contains(err.Error(), "unmount") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
