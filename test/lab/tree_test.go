package lab

import (
	"os"
	"slices"
	"testing"
)

func TestGenerate(t *testing.T) {
	const n = 2000
	for _, shape := range Shapes {
		for share, want := range map[float64]int{0: 0, 1: n} {
			dir := Dir(t, UID)
			Generate(t, dir, TreeOptions{Shape: shape, Entries: n, RootShare: share})
			if all, wrong := len(List(t, dir)), len(NotHandedBack(t, dir, UID)); all != n || wrong != want {
				t.Errorf("%s with share %v: %d entries and %d wrong, want %d and %d", shape, share, all, wrong, n, want)
			}
		}
	}
}

func TestSnapshot(t *testing.T) {
	dir := Dir(t, UID)
	WriteFile(t, UID, dir+"/a", "one", 0o600)
	before := Snapshot(t, dir)
	if diff := before.Diff(Snapshot(t, dir)); diff != nil || before["a"].UID != UID {
		t.Errorf("untouched tree %v differs from itself: %q", before, diff)
	}
	check(t, os.Rename(dir+"/a", dir+"/b"))
	if diff := before.Diff(Snapshot(t, dir)); !slices.Contains(diff, "removed a") || !slices.Contains(diff, "added b") {
		t.Errorf("a rename gives %q", diff)
	}
}
