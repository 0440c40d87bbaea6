package job_test

import (
	"strings"
	"testing"

	"stepshim/test/lab"
)

// runIn is a `docker run` with no CI system's variables, and only the mounts that flags give.
func (r *rig) runIn(image, flags, script string) lab.Result {
	r.Helper()
	return r.e.Docker(append(strings.Fields("run --rm --network none "+flags), image, "sh", "-ec", script)...)
}

func TestOnlyWritableMountIsHandedBackWithoutAWorkingDirectory(t *testing.T) {
	r := newRig(t, lab.Busybox)
	flags := "-v " + r.ws + ":/src -v " + lab.Dir(t, lab.UID) + ":/config:ro"
	r.quiet(r.runIn(r.image, flags, "mkdir /src/control"))
	r.littered(r.ws)
	olderUnchanged := r.freeze(r.ws + "/control")

	r.quiet(r.runIn(r.entrypointImage(), flags, "cd /src; "+litter))
	lab.WantHandedBack(r, r.ws+"/out")
	olderUnchanged()
}

func TestMountThatLiesInTheWorkspaceIsHandedBack(t *testing.T) {
	for name, c := range map[string]struct{ flags, prepare string }{
		"in the working directory": {"-w /src", "mkdir dist"},
		"no working directory":     {"", "mkdir dist"},
		"Docker makes the source":  {"-w /src", "true"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, lab.Busybox)
			build := func(image string) string {
				ws := lab.Dir(t, lab.UID)
				r.quiet(r.host(lab.UID, ws, c.prepare))
				r.quiet(r.runIn(image, c.flags+" -v "+ws+":/src -v "+ws+"/dist:/dist", "touch /src/file; cd /dist; "+litter))
				return ws
			}
			r.littered(build(r.image) + "/dist/out")
			lab.WantHandedBack(r, build(r.entrypointImage()))
		})
	}
}

func TestAnyOtherWritableMountIsNamedOnce(t *testing.T) {
	r := newRig(t, lab.Busybox)
	data := lab.Dir(t, lab.UID)
	flags := "-w /src -v " + r.ws + ":/src -v " + data + ":/pgdata -v " + lab.Dir(t, lab.UID) + ":/config:ro " +
		"-v " + lab.Dir(t, lab.UID) + ":/root/.m2 -v " + lab.Dir(t, lab.UID) + ":/shared -e STEPSHIM_CACHE=/shared"
	got := r.runIn(r.entrypointImage(), flags, litter+"touch /pgdata/one /pgdata/two /root/.m2/jar /shared/entry")
	r.says(got, 0, "/pgdata")
	for _, mount := range []string{"/config", "/root/.m2", "/shared"} {
		if strings.Contains(got.Stderr, mount) {
			t.Errorf("the warning names %s: %s", mount, got.Stderr)
		}
	}
	lab.WantHandedBack(r, r.ws)
	r.littered(data)
}
