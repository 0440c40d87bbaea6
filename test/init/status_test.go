package init_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestStatusIsTheCommands(t *testing.T) {
	each(t, everywhere, func(t *testing.T, p place) {
		for _, code := range []int{0, 1, 2, 125, 255} {
			want(t, lab.Run(t, p.script(t, fmt.Sprint("exit ", code))), lab.Result{Status: code})
		}
		for _, sig := range []int{1, 2, 9, 11, 13, 15, 34, 64} {
			script := fmt.Sprintf("ulimit -c 0; kill -%d $$", sig)
			want(t, lab.Run(t, p.command(t, "sh", "-c", script)), lab.Result{Status: 128 + sig})
		}
	})
}

// env(1) calls execvp, and gives its failures the usual statuses.
func TestCommandIsFoundAsByExecvp(t *testing.T) {
	dir := lab.Dir(t, 0)
	for name, content := range map[string]string{
		"plain": `echo plain "$@"; exit 3`, "second/shadowed": "#!/bin/sh\necho second",
		"orphaned": "#!/no/such/shell\n", "first/stale": "#!/no/such/shell\n", "second/stale": "#!/bin/sh\necho fresh",
		"first/folder/file": "", "second/folder": "#!/bin/sh\necho file",
	} {
		lab.WriteFile(t, 0, filepath.Join(dir, name), content, 0o755)
	}
	lab.WriteFile(t, 0, dir+"/first/shadowed", "", 0o644)
	lab.WriteFile(t, 0, dir+"/first/data", "", 0o644)
	run := func(t *testing.T, p place, name string) lab.Result {
		cmd := p.after("env PATH=first:second::/usr/bin").command(t, name, "a b")
		cmd.Dir = dir
		return lab.Run(t, cmd)
	}
	statuses := map[string]int{
		"missing": 127, "./missing": 127, "": 127, "./orphaned": 127,
		"data": 126, "first/data": 126, "./first": 126, "plain/below": 126,
		"./plain": 3, "plain": 3, "shadowed": 0, "stale": 0, "folder": 0,
	}
	each(t, []place{ordinary, nested, step}, func(t *testing.T, p place) {
		for name, status := range statuses {
			got, control := run(t, p, name), run(t, bare, name)
			if got.Status != status || control.Status != status || got.Stdout != control.Stdout {
				t.Errorf("%q: got %v\nexecvp: %v\nwant status %d", name, got, control, status)
			}
			if status >= 126 && (!strings.HasPrefix(got.Stderr, "stepshim: run "+name) || strings.Count(got.Stderr, "\n") != 1) {
				t.Errorf("%q: want one line that names it, got %q", name, got.Stderr)
			}
		}
	})
}

func TestForeignProgramIsNotReadAsAScript(t *testing.T) {
	path := lab.Dir(t, 0) + "/program"
	lab.WriteFile(t, 0, path, "\x7fELF\x00\x00\necho ran\n", 0o755)
	if got := lab.Run(t, ordinary.command(t, path)); got.Status != 126 || got.Stdout != "" {
		t.Errorf("got %v", got)
	}
}

func TestCommandIsFoundWithoutPath(t *testing.T) {
	want(t, lab.Run(t, ordinary.after("env -u PATH").command(t, "echo", "found")), lab.Result{Stdout: "found\n"})
}
