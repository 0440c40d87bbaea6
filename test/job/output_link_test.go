package job_test

import (
	"testing"

	"stepshim/test/lab"
)

// withRootsFile returns a directory of the runner's, in which a hand-back would change sub/file.
func withRootsFile(r *rig) string {
	dir := lab.Dir(r, lab.UID)
	r.quiet(r.host(lab.UID, dir, "mkdir sub"))
	lab.WriteFile(r, 0, dir+"/sub/file", "", 0o600)
	return dir
}

func TestOutputThroughAnEarlierJobsLinkIsRefused(t *testing.T) {
	r := newRig(t, lab.Busybox)
	target := withRootsFile(r)
	mount := "-v " + target + ":/data"
	// One link has been handed back, and the other is still root's.
	r.quiet(r.run(mount, "stepshim --exclude /data -- ln -s /data out", ""))
	r.quiet(r.run(mount, "ln -s ../data kept", ""))
	b := r.box(mount)
	targetUnchanged, workspaceUnchanged := r.freeze(target), r.freeze(r.ws)
	for _, path := range []string{"out", "out/", "out/sub", "/src/out", "/src/out/sub", "kept", "/src/kept/sub"} {
		r.says(b.exec("stepshim --output "+path+" -- touch ran", ""), 125, "--output", "link")
	}
	r.says(b.exec("stepshim exec --output out -- touch ran", ""), 125, "--output", "link")
	targetUnchanged()
	workspaceUnchanged()

	// The control: by its own name, the target is handed back.
	r.says(b.exec("stepshim --output /data -- true", ""), 0, "/src/kept", "older")
	lab.WantHandedBack(r, target)
}

func TestOutputThroughAnEarlierJobsLinkIsRefusedOutsideAContainer(t *testing.T) {
	t.Parallel()
	r := &rig{T: t, ws: lab.Dir(t, lab.UID)}
	target := withRootsFile(r)
	r.quiet(r.host(lab.UID, r.ws, "ln -s "+target+" out"))
	targetUnchanged, workspaceUnchanged := r.freeze(target), r.freeze(r.ws)
	for _, path := range []string{"out", "out/sub", r.ws + "/out", r.ws + "/out/sub"} {
		r.says(r.host(0, r.ws, lab.Shim(t)+" --home "+lab.Dir(t, 0)+" --output "+path+" -- touch ran"), 125, "--output", "link")
	}
	targetUnchanged()
	workspaceUnchanged()
}

func TestOutputThroughTheOperatorsLink(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend("RUN ln -s /data /out")
	for _, below := range []string{"", "/sub"} {
		target := withRootsFile(r)
		r.quiet(r.run("-v "+target+":/data", "stepshim --output /out"+below+" -- true", ""))
		lab.WantHandedBack(r, target)

		target = withRootsFile(r)
		link := lab.Dir(t, lab.UID) + "/out"
		r.quiet(r.host(lab.UID, "/", "ln -s "+target+" "+link))
		r.quiet(r.host(0, r.ws, lab.Shim(t)+" --home "+lab.Dir(t, 0)+" --output "+link+below+" -- true"))
		lab.WantHandedBack(r, target)
	}
}
