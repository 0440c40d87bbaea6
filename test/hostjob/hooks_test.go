package hostjob_test

import (
	"os"
	"path/filepath"
	"testing"

	"stepshim/test/lab"
)

func TestBeginAndEnd(t *testing.T) {
	u := newUser(t)
	u.dir += "/not/yet"
	u.job("begin")
	u.exits(u.sh(`mkdir -p "$DIR"; `+build), 0)
	u.wantRoots("out", "out/file") // The hook's exit did not end the job.
	u.job("end")
	u.wantHandedBack()

	unchanged := u.freeze(u.dir)
	lab.Equal(u, "a second end", u.job("end"), lab.Result{})
	unchanged()
}

// A pipeline's last step can remove the directory.
func TestEndWithoutTheDirectory(t *testing.T) {
	u := newUser(t)
	u.dir += "/removed"
	u.job("begin")
	u.exits(u.sh(`rm -rf "$DIR"`), 0)
	lab.Equal(u, "the end", u.job("end"), lab.Result{})
	u.exits(u.sh(`test ! -e "$DIR"`), 0)
}

func TestBeginFinishesAJobThatNeverEnded(t *testing.T) {
	u := newUser(t)
	u.job("begin")
	u.exits(u.sh(build), 0)
	u.has(u.exits(u.sh(wipe), 1).Stderr, "Permission denied")
	u.job("begin")
	u.wantHandedBack()
	u.job("end")
}

func TestFirstBeginCleansUpWhatItNeverSaw(t *testing.T) {
	u := newUser(t)
	u.exits(u.sh(build), 0)
	u.wantRoots("out", "out/file")
	u.job("begin")
	u.wantHandedBack()
	u.job("end")
}

func TestADirectoryThatIsNotTheCallersIsRefused(t *testing.T) {
	u := newUser(t)
	top := lab.Dir(t, 0)
	lab.WriteFile(t, 0, top+"/roots/file", "", 0o600)
	others := lab.Dir(t, 1002)
	lab.WriteFile(t, 1002, others+"/file", "", 0o600)
	if err := os.Chmod(others, 0o777); err != nil {
		t.Fatal(err)
	}
	u.exits(u.sh("ln -s "+top+"/roots ."), 0)
	checks := []func(){u.freeze(top), u.freeze(others)}
	for _, dir := range []string{top + "/roots", top + "/missing", others, u.home + "/roots"} {
		for _, call := range []string{"run " + dir + " -- echo ran", "begin " + dir, "end " + dir} {
			mayOnlyWarn := call == "end "+top+"/missing" // a job may have deleted its directory
			if result := u.sh(`"$CTL" job ` + call); result.Status == 0 && !mayOnlyWarn || result.Stdout != "" {
				t.Errorf("job %s: want a refusal, got %v", call, result)
			} else {
				u.has(result.Stderr, filepath.Base(dir))
			}
		}
	}
	for _, unchanged := range checks {
		unchanged()
	}
}
