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
		lab.Equal(t, "owner of the action's output", entry(t, j.Workspace, "out").UID, lab.UID)
		h.Must("exec", database, "touch", "/data/still-mine")
		check(t, j.End())
	})
}

// The runtime sweeps before each Docker action, since it cannot tell which is a job's first.
func TestActionKeepsWhatEarlierStepsPutInTemp(t *testing.T) {
	h := newHost(t, true)
	lab.WriteFile(t, lab.UID, h.runner.Home+"/cache/old", "", 0o644)
	check(t, h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox)}).End())
	j := h.runner.StartJob(lab.JobOptions{Actions: []lab.Step{{Node: "// stands for the checkout"}}})
	j.Must(`mv ~/cache "$RUNNER_TEMP"; touch "$RUNNER_TEMP/cache/new" "$RUNNER_TEMP/file"`)
	succeeds(t, j.Do(lab.Step{Image: h.Image(lab.Busybox), Args: []string{"true"}}))
	// actions/checkout@v1 has the runner write this file again.
	j.Must(`touch "$RUNNER_TEMP"/../_PipelineMapping/*/*/PipelineFolder.json`)
	succeeds(t, j.Do(lab.Step{Image: h.Image(lab.Busybox), Args: []string{"true"}}))
	j.Must(`cd "$RUNNER_TEMP"; ls cache/old cache/new file`)
	check(t, j.End())
}
