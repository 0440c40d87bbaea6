package main

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"stepshim/test/lab"
)

func init() { register(10, "wrap", wrap) }

// usualStack is what people write when they have no shim. It runs under tini.
const usualStack = `#!/bin/sh
umask 0022
HOME=$(mktemp -d)
export HOME
"$@"
status=$?
chown -R 1001:1001 .
rm -rf "$HOME"
exit $status
`

type wrapper struct {
	name, line string
	cleans     bool // it sets the umask and HOME, and hands back
}

var stack = wrapper{"The usual stack", "/usr/bin/tini -s -- /opt/stack", true}

var otherWrappers = []wrapper{
	stack,
	{"Bare Go: fork and wait", "/opt/forkwait", false},
	{"tini", "/usr/bin/tini -s --", false},
	{"dumb-init", "/opt/dumb-init --", false},
	{"catatonit", "/opt/catatonit --", false},
}

func wrap(t lab.T) {
	engine := lab.Default(t)
	files := []lab.File{
		{Path: "/opt/stack", Content: usualStack, Mode: 0o755},
		{Path: "/opt/stopwatch", From: tool(t, "stopwatch")}, {Path: "/opt/forkwait", From: tool(t, "forkwait")},
	}
	for _, name := range []string{"dumb-init", "catatonit"} {
		path, err := exec.LookPath(name)
		check(t, err)
		files = append(files, lab.File{Path: "/opt/" + name, From: path})
	}
	image := engine.Derive(engine.WithShim(engine.Image(lab.Debian)), "", files...)

	columns := []string{"Way in", "stepshim"}
	for _, w := range otherWrappers {
		columns = append(columns, w.name)
	}
	table("Wrapping one step", "Milliseconds to run `/bin/true` in a Debian container, with the runner's empty workspace mounted. "+
		"The usual stack is tini and a shell script (`umask`, `mktemp -d`, `chown -R`, `rm -rf`). The target is 2x that, and the goal 2.5x.",
		append(columns, "Against the stack", "Bare Go against it", "Peak MB")...)
	for _, way := range []struct{ name, args, position string }{
		{"`stepshim --` as PID 1", "--", "pid1"}, {"`stepshim --`", "--", "child"}, {"`stepshim exec`", "exec --", "child"},
	} {
		wrappers := append([]wrapper{{way.name, lab.ShimPath + " " + way.args, true}}, otherWrappers...)
		results := raceWrappers(t, engine, image, way.position, wrappers)
		cells := []string{way.name}
		for _, r := range results {
			cells = append(cells, r.String())
		}
		row(append(cells, ratio(results[0], results[1], 2), ratio(results[2], results[1], 0), results[0].megabytes())...)
	}
}

// raceWrappers takes a new container, so that no way in finds another's job there.
func raceWrappers(t lab.T, engine *lab.Engine, image, position string, wrappers []wrapper) (results []result) {
	workspace := lab.Dir(t, lab.UID)
	args := []string{"--volume", workspace + ":/work", "--workdir", "/work", image, "sleep", "infinity"}
	if position == "pid1" { // for a PID namespace per run
		args = append([]string{"--cap-add", "SYS_ADMIN"}, args...)
	}
	container := engine.With(t).Container(args...)
	stopwatch := func(rounds int, command []string, wrappers ...wrapper) lab.Result {
		line := []string{"exec", container, "/opt/stopwatch", strconv.Itoa(rounds), position}
		for _, w := range wrappers {
			line = slices.Concat(line, strings.Fields(w.line), command, []string{",,"})
		}
		return engine.Docker(line[:len(line)-1]...)
	}
	for _, w := range wrappers {
		output := stopwatch(1, []string{"/bin/sh", "-c", "echo $(umask) $HOME; touch made"}, w)
		cleaned := strings.HasPrefix(output.Stderr, "0022 /") && output.Stderr != "0022 /root\n" && lab.NotHandedBack(t, workspace, lab.UID) == nil
		if err := os.Remove(workspace + "/made"); err != nil || cleaned != w.cleans {
			t.Fatalf("%s did other work than expected: %v\n%v", w.name, err, output)
		}
	}
	runs := readStopwatch(t, stopwatch(rounds(400), []string{"/bin/true"}, wrappers...))
	for i := range wrappers {
		results = append(results, summarize(runs[i]))
		check(t, results[i].err)
	}
	return results
}
