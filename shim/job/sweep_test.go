package job

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/inode"
)

// nextTick returns a time that is later than every timestamp so far, and no later than any to come.
func nextTick() inode.Time {
	for latest := inode.PreciseNow(); ; {
		if now := inode.Now(); now > latest {
			return now
		}
	}
}

func TestSweepTellsTheRunnersOldEntriesFromThisJobs(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(paths ...string) {
		for _, path := range paths {
			must(os.MkdirAll(filepath.Dir(path), 0o755))
			must(os.WriteFile(path, []byte("text"), 0o644))
		}
	}
	write("temp/half-wiped/gone", "temp/half-wiped/left", "temp/one-name", "temp/rewritten", "elsewhere/inside")
	must(os.Link("temp/one-name", "temp/another-name"))

	start := Start{AsRunner: nextTick()}
	must(os.Remove("temp/half-wiped/gone"))
	write("temp/new")

	start.FirstStep = nextTick()
	write("temp/rewritten")
	must(os.Rename("elsewhere", "temp/moved"))

	temp, err := filepath.Abs("temp")
	must(err)
	Cleanup{Runner: account.Self()}.sweep(temp, Sweep{Before: start}, new(Outcome))
	top, _ := filepath.Glob("temp/*")
	beneath, _ := filepath.Glob("temp/*/*")
	want := []string{"temp/moved", "temp/new", "temp/rewritten", "temp/moved/inside"}
	if left := append(top, beneath...); !slices.Equal(left, want) {
		t.Errorf("the sweep left %q, want %q", left, want)
	}
}
