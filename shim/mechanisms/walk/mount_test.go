package walk_test

import (
	"errors"
	"slices"
	"testing"

	"stepshim/shim/mechanisms/walk"
	"stepshim/test/lab"
)

func TestStalledMountsAreLeftOut(t *testing.T) {
	top := lab.Dir(t, 0)
	lab.StalledMounts(t, top+"/a")
	lab.WriteFile(t, 0, top+"/a/file", "", 0o644)
	for _, limit := range limits {
		var visited []string
		var pinned, mounted int
		withDescriptors(t, limit, func() {
			lab.MustReturn(t, func() {
				visited = list(t, top)
				run(t, top, walk.Visitor{
					Mounted: func(walk.Location) { mounted++ },
					File: func(e *walk.Entry) error {
						f, err := e.Pin()
						if f.Close(); !errors.Is(err, walk.ErrMount) {
							pinned++
						}
						return err
					},
				})
			})
		})
		if !slices.Equal(visited, []string{"a", "a/file"}) || pinned != 1 || mounted != 2 {
			t.Errorf("limit %d: visited %q, pinned %d files, saw %d mounted directories", limit, visited, pinned, mounted)
		}
	}
}

// On a filesystem that is not known to be local, Stat takes another way.
func TestOtherFilesystemsAreWalkedToo(t *testing.T) {
	const top = "/proc/sys/kernel/random"
	if got, want := list(t, top), lab.List(t, top); len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("visited %q, want %q", got, want)
	}
}
