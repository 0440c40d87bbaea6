package contained_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/contained"
	"stepshim/test/hub"
	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A host runs the Compose recipe as it is written. That fixes the work folder's path, so one test runs at a time.
type host struct {
	*lab.Engine
	recipe string
}

const work = "/home/runner/_work"

func newHost(t *testing.T) host {
	h := host{lab.Default(t), lab.Dir(t, 0) + "/compose.yaml"}
	contained.BuildImage(t, h.Engine)
	text, err := os.ReadFile(lab.Source(t, "images/runner/compose.yaml"))
	lab.Check(t, err)
	lab.WriteFile(t, 0, h.recipe, string(text), 0o644)
	lab.Check(t, unix.Mount(lab.Dir(t, 0), "/home", "", unix.MS_BIND, ""))
	t.Cleanup(func() { lab.Check(t, unix.Unmount("/home", unix.MNT_DETACH)) })
	return h
}

// runner has a new work folder. service is the rest of its `compose run`. Its containers are removed when t ends.
func (h host) runner(t *testing.T, ephemeral bool, service ...string) *hub.Runner {
	lab.Check(t, os.RemoveAll(work))
	r := hub.Launched(t, ephemeral, func(config string) *lab.Proc {
		cmd := exec.Command(lab.Cached(t, "compose-5/bin/docker-compose"), append([]string{"-f", h.recipe, "run", "--rm"}, service...)...)
		cmd.Env = append(h.Env(), fmt.Sprint("DOCKER_GID=", lab.UID), "ACTIONS_RUNNER_INPUT_JITCONFIG="+config)
		return lab.Start(t, cmd)
	})
	t.Cleanup(func() {
		h.Docker(append([]string{"rm", "--force"}, strings.Fields(h.Must("ps", "--all", "--quiet"))...)...)
	})
	return r
}

func TestARunnerWithTheHostsSocket(t *testing.T) {
	h := newHost(t)
	for _, c := range contained.Cases {
		t.Run("control/"+c.Name, func(t *testing.T) {
			c.ShowsDisease(t, h.runner(t, false, "runner", contained.WithoutStepshim), h.Workload())
		})
	}

	t.Run("that lasts", func(t *testing.T) {
		contained.AllPass(t, h.runner(t, false, "runner"), h.Workload())
		ctl := func(verb string) lab.Result {
			return h.Docker("exec", h.Must("ps", "--quiet", "--filter", "ancestor="+contained.Image), "stepshimctl", verb, ".")
		}
		lab.Equal(t, "the status of a repair, which waits for the last clean-up", ctl("repair").Status, 0)
		lab.WriteFile(t, 0, work+"/app/app/out/file", "", 0o600)
		for _, turn := range [][2]string{{"repair", "handed back"}, {"doctor", "and runs the shim"}} {
			if got := ctl(turn[0]); got.Status != 0 || !strings.Contains(got.Stdout, turn[1]) {
				t.Errorf("%s: want %q, got %v", turn[0], turn[1], got)
			}
		}
		lab.WriteFile(t, 0, work+"/app/app/out/other/file", "", 0o600)
		if got := ctl("doctor"); got.Status != 1 || !strings.Contains(got.Stdout, "out/other") {
			t.Errorf("doctor misses root's files: %v", got)
		}
		if left := lab.List(t, "/home/runner"); slices.Contains(left, ".stepshim") {
			t.Error("the engine has made a .stepshim on its side")
		}
	})

	t.Run("with a tool cache of its own", func(t *testing.T) {
		tools := lab.Dir(t, lab.UID)
		r := h.runner(t, false, "-v", tools+":"+tools, "-e", "RUNNER_TOOL_CACHE="+tools, "runner")
		for _, w := range []hub.Workflow{
			{Container: &hub.Container{Image: h.Workload()}, Steps: []hub.Step{{Run: `build "$RUNNER_TOOL_CACHE"`}}},
			{Steps: []hub.Step{{Run: `rm -r "$RUNNER_TOOL_CACHE/out"`}}},
		} {
			contained.Expect(t, w.Steps[0].Run, r.Submit(w).Wait(), hub.Succeeded)
		}
	})

	t.Run("for one job", func(t *testing.T) {
		r := h.runner(t, true, "runner")
		contained.AllPass(t, r, h.Workload())
		for _, script := range []string{
			`docker run -d --name db --network none -v "$PWD/data:/data" "$IMAGE" sleep 1d; docker exec db sh -c 'build /data; chown -R 999 /data'`,
			`docker rm --force db`,
			`test "$(stat -c %u data)" = 999`,
		} {
			w := hub.Workflow{Env: map[string]string{"IMAGE": h.Workload()}, Steps: []hub.Step{{Run: script}}}
			contained.Expect(t, script, r.Submit(w).Wait(), hub.Succeeded)
		}
	})
}
