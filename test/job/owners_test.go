package job_test

import (
	"testing"

	"stepshim/test/lab"
)

func TestWhatGoesBackFromAMount(t *testing.T) {
	for name, c := range map[string]struct{ flags, want string }{
		"guessed":   {"", "0 999 1001 1001 999"},
		"an output": {"--output /src", "1001 1001 1001 1001 1001"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, lab.Busybox)
			r.quiet(r.host(0, r.ws, "chmod 777 .; mkdir old-roots old-others; chown 999 old-others"))
			open := lab.Gate(t, r.ws+"/gate")
			job := r.e.Start(append([]string{"run", "--rm"}, r.argv("", "stepshim --user 1234 "+c.flags+" --", "mkdir own; echo ready; read _ <gate")...)...)
			job.WaitLine("ready")
			r.quiet(r.host(0, r.ws, "mkdir roots others; chown 999 others"))
			open()
			job.Must()
			r.prints(r.host(0, r.ws, "stat -c %u old-roots old-others own roots others"), c.want)
		})
	}
}

func TestSecondRunRebuildsOnlyWhatChanged(t *testing.T) {
	for name, wrapper := range map[string]string{"shim": "stepshim --", "control": ""} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, lab.Debian)
			r.prints(r.run("", wrapper, lab.IncrementalBuild+lab.ChangeOnlyContent("a")), "a b c")
			r.prints(r.run("", wrapper, lab.IncrementalBuild), "a")
		})
	}
}

// GitLab cleans up as root, and the next job may have an image that trusts only root's clones.
func TestGitLabsProjectIsNotHandedBack(t *testing.T) {
	r := newRig(t, lab.Debian)
	r.quiet(r.host(0, r.ws, gitLabClone))
	r.quiet(gitLabJob(r, "1")("git status -s; mkdir build ../app.tmp/cache"))
	r.prints(r.host(0, r.ws+"/acme", "stat -c %u app app/.git app/build app.tmp/cache"), "0 0 0 0")
	r.quiet(r.run("-w /src/acme/app", "", "git status -s"))
}
