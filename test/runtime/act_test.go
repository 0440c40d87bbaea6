package runtime

import (
	"os"
	"testing"

	"stepshim/test/lab"
)

const workflow = `on: push
jobs:
  build:
    runs-on: lab
    defaults: {run: {shell: sh}}
    steps:
      - run: test ! -e ~/note && touch ~/note
      - run: |
          test -e ~/note
          mkdir -p "out/run-$(ls out | wc -l)/ro"
          for dir in out/*/ro; do touch "$dir/file"; chmod 555 "$dir"; done
          echo "umask is $(umask)"
`

// act runs the workflow in a new repository as the runner, with no network, and returns its last log.
func act(h *host, name string, times int) (tree, log string) {
	tree = h.tree(name)
	lab.WriteFile(h.t, lab.UID, tree+"/.github/workflows/ci.yml", workflow, 0o644)
	for range times {
		cmd := h.runner.Command(lab.Tool(h.t, "act"), "push", "--bind", "--pull=false", "--platform", "lab="+h.Image(lab.Busybox),
			"--action-offline-mode", "--no-cache-server", "--artifact-server-addr=127.0.0.1", "--cache-server-addr=127.0.0.1",
			"--container-daemon-socket=-", "--network=none", "--directory", tree)
		cmd.Env = append(cmd.Env, "ACT_DISABLE_VERSION_CHECK=1")
		log = succeeds(h.t, lab.Run(h.t, cmd))
	}
	return tree, log
}

func TestAct(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		tree, log := act(h, "control", 1)
		contains(t, "control", log, "umask is 0000")
		if lab.As(lab.UID, func() error { return os.RemoveAll(tree) }) == nil {
			t.Error("control: the runner can delete the tree")
		}

		h.install()
		tree, log = act(h, "a", 2)
		contains(t, "log", log, "umask is 0022")
		lab.Equal(t, "owner of the second run's file", entry(t, tree, "out/run-1/ro/file").UID, lab.UID)
		check(t, lab.As(lab.UID, func() error { return os.RemoveAll(tree) }))
	})
}
