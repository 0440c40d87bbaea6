package init_test

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"testing"

	"stepshim/test/lab"
	"stepshim/test/shield"
)

// pidsCgroup makes a cgroup with the pids controller, of either version.
func pidsCgroup(t *testing.T) string {
	top := "/sys/fs/cgroup/pids" + shield.Cgroup()
	_, err := os.Stat("/sys/fs/cgroup/cgroup.controllers")
	unified := err == nil
	if unified {
		top = "/sys/fs/cgroup" + shield.Cgroup()
	}
	check(t, os.MkdirAll(top, 0o755))
	if unified {
		check(t, os.WriteFile(top+"/cgroup.subtree_control", []byte("+pids"), 0))
	}
	dir, err := os.MkdirTemp(top, "")
	check(t, err)
	return dir
}

// A Go program dies if it cannot start a thread. GOMAXPROCS stands in for the machine's size, and
// GOGC for a tree that is large enough to start the collector.
func TestCleanUpSurvivesAFullPidsMax(t *testing.T) {
	each(t, []place{ordinary, asPID1, step}, func(t *testing.T, p place) {
		rooms := []int{0, 5, 12, 100}
		if testing.Short() {
			rooms = []int{5}
		}
		for _, room := range rooms {
			cleanUpWithRoom(t, p, room, "GOMAXPROCS=32", "GOGC=1")
			cleanUpWithRoom(t, p, room, "GOMAXPROCS=32")
		}
		cleanUpWithRoom(t, p, 0, "GOMAXPROCS=1", "GOGC=10")
	})
}

// With one CPU the runtime starts with the fewest threads. A shim that reserved none died in about
// one of these runs in ten.
func TestThreadsAreThereBeforeTheyAreNeeded(t *testing.T) {
	tree := lab.Dir(t, lab.UID)
	lab.Generate(t, tree, lab.TreeOptions{Shape: lab.NodeModules, Entries: scaled(15_000), RootShare: 1})
	for i := range scaled(40) { // Each new owner makes the shim change every entry again.
		p := ordinary.with(fmt.Sprintf("--output %s --owner %d:%[2]d", tree, lab.UID+i))
		if got := runWithRoom(t, p, 0, "GOMAXPROCS=1", "GOGC=1"); got != (lab.Result{Status: 3}) {
			t.Fatalf("run %d: %.200s", i, got)
		}
	}
}

func TestReservedThreadsLeaveRoomForTheCommand(t *testing.T) {
	cgroup := pidsCgroup(t)
	check(t, os.WriteFile(cgroup+"/pids.max", []byte("7"), 0))
	script := "echo $$ >" + cgroup + "/cgroup.procs; GOMAXPROCS=1 exec " + lab.Shim(t) + " -- echo ran"
	want(t, lab.Run(t, bare.script(t, script)), lab.Result{Stdout: "ran\n"})
}

func cleanUpWithRoom(t *testing.T, p place, room int, env ...string) {
	tree := lab.Dir(t, lab.UID)
	lab.Generate(t, tree, lab.TreeOptions{Shape: lab.NodeModules, Entries: 4500, RootShare: 1})
	got := runWithRoom(t, p.with("--output "+tree), room, env...)
	if wrong := lab.NotHandedBack(t, tree, lab.UID); got.Status != 3 || len(wrong) > 0 {
		t.Errorf("room for %d threads, %s: %d entries not handed back; %.200s", room, env, len(wrong), got)
	}
}

// runWithRoom runs a command that exits with 3, once the shim may start only room more threads.
func runWithRoom(t *testing.T, p place, room int, env ...string) lab.Result {
	started, startedEnd := pipe(t)
	cmd := p.script(t, "exec 3>&-; read -r; exit 3")
	cmd.Env, cmd.ExtraFiles = append(cmd.Env, env...), []*os.File{startedEnd}
	input, err := cmd.StdinPipe()
	check(t, err)
	proc := lab.Start(t, cmd)
	startedEnd.Close()
	_, err = io.ReadAll(started) // the shim closes its copy once it is waiting for the command
	check(t, err)
	confine(t, pidsCgroup(t), proc.Cmd.Process.Pid, room)
	input.Close()
	return proc.Wait()
}

// confine moves a process into cgroup, and lets it start only room more threads.
func confine(t *testing.T, cgroup string, pid, room int) {
	check(t, os.WriteFile(cgroup+"/cgroup.procs", []byte(strconv.Itoa(pid)), 0))
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	check(t, err)
	check(t, os.WriteFile(cgroup+"/pids.max", []byte(strconv.Itoa(len(threads)+room)), 0))
}

func TestCleanUpSurvivesALowHardLimitOnDescriptors(t *testing.T) {
	tree, doomed := lab.Dir(t, lab.UID), lab.Dir(t, 0)
	for _, top := range []string{tree, doomed + "/tree"} {
		for _, shape := range lab.Shapes {
			lab.Generate(t, top+"/"+string(shape), lab.TreeOptions{Shape: shape, Entries: scaled(5000), RootShare: 1})
		}
	}
	homes := lab.Dir(t, 0)
	p := ordinary.with("--strict --home " + homes + " --output " + tree).after("prlimit --nofile=32:32")
	want(t, lab.Run(t, p.script(t, "mv "+doomed+"/tree ~")), lab.Result{})
	if wrong, left := lab.NotHandedBack(t, tree, lab.UID), lab.List(t, homes); len(wrong) > 0 || len(left) > 1 {
		t.Errorf("%d entries not handed back, and %d left of HOME", len(wrong), len(left))
	}
}
