package job_test

import (
	"strings"
	"testing"

	"stepshim/test/lab"
)

// A script often passes a CI system's variables on to a container that has other mounts.
func TestVariablesThatNameNoMountLeaveTheGuess(t *testing.T) {
	r := newRig(t, lab.Busybox)
	temp := lab.Dir(t, lab.UID)
	for _, flags := range []string{
		"-e JENKINS_URL=http://jenkins/",
		"-e JENKINS_URL=http://jenkins/ -e WORKSPACE=HOSTPATH",
		"-e GITHUB_WORKSPACE=HOSTPATH -e RUNNER_TEMP=/runner-temp -v " + temp + ":/runner-temp",
	} {
		r.ws = lab.Dir(t, lab.UID)
		lab.WriteFile(t, 0, r.ws+"/older", "", 0o644)
		r.says(r.run(strings.ReplaceAll(flags, "HOSTPATH", r.ws), "stepshim --", litter+`cd "${RUNNER_TEMP:-.}"; touch file`), 0, "/src/older")
		// In a guessed tree, what the job did not make stays as it is.
		if left := lab.NotHandedBack(t, r.ws, lab.UID); len(left) != 1 || !strings.HasPrefix(left[0], "older ") {
			t.Errorf("with %s: want only the older file to stay root's, got %q", flags, left)
		}
	}
	r.holds(temp, "file")
	lab.WantHandedBack(r, temp)
}
