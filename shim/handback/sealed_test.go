package handback_test

import (
	"maps"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/shim/handback"
	"stepshim/shim/report"
	"stepshim/test/lab"
)

func handStopped(t *testing.T, top string, stopped bool) (handback.Result, int) {
	var tally report.Tally
	return handback.Run([]handback.Tree{tree(t, top)}, handback.Options{Stopped: stopped}, &tally), len(tally.Problems)
}

func TestStoppedJobGetsTheSameResult(t *testing.T) {
	outside := lab.Dir(t, 0)
	files(t, outside, "linked", "mounted")
	for seed := range uint64(6) {
		var outcomes [2]lab.Tree
		var results [2]handback.Result
		for i, stopped := range []bool{false, true} {
			top := lab.Dir(t, lab.UID)
			lab.RandomTree(t, top, seed, 500, outside, 0, 0, 0, lab.UID, 7)
			lab.Generate(t, top+"/wide", lab.TreeOptions{Shape: lab.Flat, Entries: int(seed) * 2500, RootShare: 1})
			files(t, top, "odd/setuid", "odd/capable")
			check(t, os.Chown(top+"/wide", 0, 0))
			check(t, os.Link(outside+"/linked", top+"/odd/linked"))
			check(t, unix.Chmod(top+"/odd/setuid", 0o4755))
			check(t, unix.Chmod(top+"/odd/capable", 0o755))
			check(t, exec.Command("/usr/sbin/setcap", "cap_net_raw+ep", top+"/odd/capable").Run())
			check(t, unix.Mknod(top+"/odd/null", unix.S_IFCHR|0o644, int(unix.Mkdev(1, 3))))
			lab.Bind(t, outside+"/mounted", top+"/odd/mounted")

			untouched, problems := unchanged(t, outside), 0
			if results[i], problems = handStopped(t, top, stopped); problems != 2 {
				t.Errorf("seed %d: %d kinds of problem, want the link and the device", seed, problems)
			}
			untouched()
			outcomes[i] = lab.Snapshot(t, top)
		}
		same := func(a, b lab.Entry) bool { return a.UID == b.UID && a.GID == b.GID && a.Mode == b.Mode }
		if !maps.EqualFunc(outcomes[0], outcomes[1], same) || results[0].Changed != results[1].Changed || results[0].Disarmed.Count != results[1].Disarmed.Count {
			t.Errorf("seed %d: the results differ: %+v", seed, results)
		}
	}
}

// The runner outlives the job, and must never be able to swap a file under a chown by name.
func TestStoppedJobIsSafeFromTheRunner(t *testing.T) {
	outside, top := lab.Dir(t, 0), lab.Dir(t, lab.UID)
	files(t, outside, "secret")
	files(t, top, "dir/plain")
	check(t, os.Link(outside+"/secret", top+"/dir/link"))
	plain, err := os.Open(top + "/dir/plain")
	check(t, err)
	defer plain.Close()
	done, swapped := make(chan struct{}), make(chan error)
	go func() {
		swapped <- lab.As(lab.UID, func() error {
			for {
				select {
				case <-done:
					return nil
				default:
					_ = unix.Renameat2(unix.AT_FDCWD, top+"/dir/plain", unix.AT_FDCWD, top+"/dir/link", unix.RENAME_EXCHANGE)
				}
			}
		})
	}()
	whole := tree(t, top)
	for round := range 4000 {
		check(t, os.Chown(top+"/dir", 0, 0))
		check(t, os.Chmod(top+"/dir", []os.FileMode{0o755, 0o777}[round%2]))
		check(t, plain.Chown(0, 0))
		handback.Run([]handback.Tree{whole}, handback.Options{Stopped: true}, new(report.Tally))
	}
	close(done)
	check(t, <-swapped)
	if owner := lab.Snapshot(t, outside)["secret"].UID; owner != 0 {
		t.Errorf("a file outside the tree went to UID %d", owner)
	}
}
