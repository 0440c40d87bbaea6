package runtime

import (
	"os"
	"testing"

	"stepshim/test/lab"
)

func TestActionLeavesTheDataOfARunningContainer(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		j, image := h.runner.StartJob(lab.JobOptions{}), h.Image(lab.Busybox)
		data := j.Workspace + "/pgdata"
		check(t, os.Mkdir(data, 0o700))
		check(t, os.Chown(data, 999, 999))
		database := h.Container("--user", "999", "-v", data+":/data", image, "sleep", "inf")
		succeeds(t, j.Do(lab.Step{Image: image, Args: []string{"touch", "out"}}))
		equal(t, "owner of the action's output", entry(t, j.Workspace, "out").UID, lab.UID)
		h.Must("exec", database, "touch", "/data/still-mine")
		check(t, j.End())
	})
}
