package runtime

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"stepshim/test/lab"
	"stepshim/test/shield"
)

// tap returns a program that notes each call in log and then runs next. It notes the arguments, the
// umask, the environment, and the file that the engine describes a container or an exec in.
func tap(t *testing.T, log, next string) string {
	path := lab.Dir(t, 0) + "/tap"
	lab.WriteFile(t, 0, path+".sh", fmt.Sprintf(`#!/bin/sh
note=$(printf '[%%s]' "$@"; umask; env | sort; for arg; do
	case $last in --bundle) cat "$arg/config.json";; --process) cat "$arg";; esac; last=$arg
done)
echo "$note" >>%s
exec %s "$@"
`, log, next), 0o644)
	// Copied by another process: a descriptor of ours could leak into a fork, and give ETXTBSY.
	lab.Start(t, exec.Command("install", path+".sh", path)).Must()
	return path
}

func TestOtherContainersPassThrough(t *testing.T) {
	t.Parallel()
	h, logs := newPlainHost(t, true), lab.Dir(t, 0)
	h.InstallRuntime(h.runner.Work, "--map-root", "--runc", tap(t, logs+"/out", h.Runc()))
	tapped := tap(t, logs+"/in", h.RuntimeDir()+"/stepshim-runtime")
	lab.WriteFile(t, 0, h.DaemonJSON, fmt.Sprintf(`{"default-runtime": "runc", "runtimes": {"tapped": {"path": %q}}}`, tapped), 0o644)
	h.Reload()
	calls := func(tree string) (in, out string) {
		check(t, os.RemoveAll(logs+"/in"))
		check(t, os.RemoveAll(logs+"/out"))
		id := h.idle(tree, "--runtime=tapped")
		for _, args := range [][]string{{"exec", id, "true"}, {"pause", id}, {"unpause", id}, {"top", id}, {"update", "--cpu-shares=2", id}, {"rm", "-f", id}} {
			h.Must(args...)
		}
		return read(t, logs+"/in"), read(t, logs+"/out")
	}

	sibling := h.runner.Work + "2" // its path begins with the work directory's
	lab.WriteFile(t, lab.UID, sibling+"/file", "", 0o644)
	in, out := calls(sibling)
	lab.Equal(t, "what runc got", out, in)
	for _, verb := range strings.Fields("create start exec pause resume ps update kill delete") {
		contains(t, "the calls", in, "["+verb+"]")
	}

	in, out = calls(h.tree("a"))
	contains(t, "control: what runc got for a job", out, "uidMappings")
	for line := range strings.Lines(in) {
		if args, _, _ := strings.Cut(line, "]0"); strings.HasPrefix(args, "[--root]") {
			contains(t, "a job's command lines", out, args)
		}
	}
}

func TestUnknownSpecFieldsSurvive(t *testing.T) {
	t.Parallel()
	h, bundle := newHost(t, true), lab.Dir(t, 0)
	tree := h.tree("a")
	// No engine writes such fields, so this test calls the runtime itself.
	const unknown = `"future":{"z":[18446744073709551615,1.50,"<\u00e9>"],"a":null}`
	spec := fmt.Sprintf(`{%[1]s,"ociVersion":"1.0.2","root":{"path":"rootfs"},
		"process":{%[1]s,"cwd":"/w","env":["JENKINS_URL=x"],"args":["cat"],"user":{%[1]s,"uid":0,"gid":0}},
		"mounts":[{"destination":"/proc","type":"proc","source":"proc"},{%[1]s,"destination":"/w","source":%[2]q,"options":["rbind"]}],
		"linux":{%[1]s,"cgroupsPath":%[3]q,"namespaces":[{"type":"mount"},{"type":"pid"}]}}`, unknown, tree, shield.Cgroup()+"/unknown")
	lab.WriteFile(t, 0, bundle+"/config.json", spec, 0o644)
	check(t, os.Mkdir(bundle+"/rootfs", 0o755))
	runtime := func(args ...string) error { // with no pipes, which the container would hold open
		return exec.Command(filepath.Join(h.RuntimeDir(), "stepshim-runtime"), append([]string{"--root", bundle + "/state"}, args...)...).Run()
	}
	check(t, runtime("create", "--bundle", bundle, "one"))
	check(t, runtime("delete", "--force", "one"))
	edited := read(t, bundle+"/config.json")
	contains(t, "the spec", edited, "uidMappings")
	lab.Equal(t, "the spec is JSON", json.Valid([]byte(edited)), true)
	lab.Equal(t, "unknown fields", strings.Count(edited, unknown), strings.Count(spec, unknown))
}
