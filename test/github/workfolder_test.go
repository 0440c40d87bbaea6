package github_test

import (
	"testing"

	"stepshim/test/lab"
)

// onWorkFolder returns a runner without stepshim whose work folder is an absolute path.
func onWorkFolder(t *testing.T, work string) *lab.Runner {
	r := plain(t)
	r.UseWorkFolder(work)
	return r
}

func TestRepairRefusesACopyOfABusyRunner(t *testing.T) {
	t.Parallel()
	for name, withStepshim := range map[string]bool{"installed": true, "not installed": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := onWorkFolder(t, lab.Dir(t, lab.UID))
			if withStepshim {
				install(t, r)
			}
			j := r.StartJob(lab.JobOptions{}) // With no container, the engine cannot tell of the job.
			j.Must(`echo live >"$RUNNER_TEMP/note"`)
			backup := lab.Dir(t, lab.UID)
			exits(t, r.Run("sh", "-ec", `tar -c --exclude=./externals . | tar -xC "$0"`, backup), 0)

			before := lab.Snapshot(t, r.Work)
			result := r.Run(lab.Ctl(t), "repair", backup)
			unchanged(t, before, r.Work)
			has(t, exits(t, result, 2), "a job is running")
			end(t, j)

			// The control: once the job is over, the copy does reach that folder.
			lab.WriteFile(t, 0, r.Temp+"/old/file", "", 0o644)
			ctl(t, r, 0, "repair", backup)
			wantClean(t, r)
		})
	}
}

func TestSecondRunnerOnAWorkFolderSparesTheLiveJob(t *testing.T) {
	t.Parallel()
	for name, image := range map[string]string{"host job": "", "container job": lab.Default(t).Image(lab.Busybox)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			work := lab.Dir(t, lab.UID)
			first, second := install(t, onWorkFolder(t, work)), install(t, onWorkFolder(t, work))
			live := first.StartJob(inBusybox(first))
			live.Must(`echo home >~/note; echo temp >"$RUNNER_TEMP/note"`)
			const notes = `echo $(cat ~/note "$RUNNER_TEMP/note" 2>&1)`

			// The second runner's own wipe is not stepshim's doing. Its job may be refused.
			other, err := second.TryJob(lab.JobOptions{Repo: "acme/other", Image: image, NoWipe: true})
			lab.Equal(t, "after the other job's start", live.Must(notes), "home temp")
			t.Logf("the other job's start: %v; its end: %v\n%s", err, other.End(), other.Log())
			lab.Equal(t, "after the other job's end", live.Must(notes), "home temp")
			must(t, live.End())
			lab.Equal(t, "the file in HOME after its own job", read(t, first.Temp+"/_github_home/note"), absent)
		})
	}
}
