package job_test

import (
	"slices"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// gitLabJob creates a build container as the docker executor does, and returns a function that runs
// a stage: the same container is started again, with the script on standard input.
func gitLabJob(r *rig, id string) func(script string) lab.Result {
	container := r.e.Must("create", "-i", "-a", "stdin", "-a", "stdout", "-a", "stderr", "--network", "none", "-v", r.ws+":/builds",
		"-e", "CI_BUILDS_DIR=/builds", "-e", "CI_PROJECT_DIR=/builds/acme/app", "-e", "CI_JOB_ID="+id,
		r.entrypointImage(), "sh", "-c", "if [ -x /bin/bash ]; then exec /bin/bash; else exec /bin/sh; fi")
	r.Cleanup(func() { r.e.Docker("rm", "--force", container) })
	return func(script string) lab.Result {
		cmd := r.e.Command("start", "-ai", container)
		cmd.Stdin = strings.NewReader("set -e; cd $CI_PROJECT_DIR; " + script + "\nexit\n")
		return lab.Run(r, cmd)
	}
}

// The helper container clones as root, under umask 0000.
const gitLabClone = "umask 0; mkdir -p acme/app.tmp; git init -q acme/app"

func TestGitLab(t *testing.T) {
	r := newRig(t, lab.Debian)
	r.quiet(r.host(0, r.ws, gitLabClone))
	stage := gitLabJob(r, "1")
	home := r.quiet(stage(litter + "touch ~/token; echo ~"))
	r.prints(stage("git status -s -uno; echo ~; realpath /root; ls ~"), home+" "+home+" token") // after_script
	r.prints(gitLabJob(r, "2")("echo ~; ls ~"), home)
}

func TestBuildkite(t *testing.T) {
	r := newRig(t, lab.Busybox)
	plugin := func(image string, flags ...string) lab.Result {
		return r.e.Docker(slices.Concat([]string{"run", "-t", "--rm", "--init", "--network", "none", "--volume", r.ws + ":/workdir", "--workdir", "/workdir"},
			flags, []string{image, "/bin/sh", "-e", "-c", "test -t 1; " + litter + whereIsHome})...)
	}
	r.prints(plugin(r.image), "/root /root")
	r.littered(r.ws)
	// Only a system that names its workspace gets an earlier job's litter handed back too.
	got := strings.Fields(r.quiet(plugin(r.entrypointImage(), "--env", "BUILDKITE_JOB_ID=1")))
	if len(got) != 2 || got[0] == "/root" || got[0] != got[1] {
		t.Errorf("HOME and the target of /root are %q, want the job's own twice", got)
	}
	lab.WantHandedBack(r, r.ws)
	r.quiet(r.host(lab.UID, r.ws, "rm -rf out"))
	r.quiet(plugin(r.entrypointImage(), "-u", "1001:1001"))
	lab.WantHandedBack(r, r.ws)
}

func TestJenkins(t *testing.T) {
	r := newRig(t, lab.Busybox)
	for _, user := range []string{"1001:1001", "1001:1001 -u root"} { // The second is `args '-u root'`.
		ws := lab.Dir(t, lab.UID) + "/app"
		r.quiet(r.host(lab.UID, "/", "mkdir "+ws+" "+ws+"@tmp"))
		b := box{r, r.e.Container(strings.Fields("-t --network none -u " + user + " -w " + ws + " -v " + ws + ":" + ws + ":rw,z -v " + ws + "@tmp:" + ws +
			"@tmp:rw,z -e JENKINS_URL=http://jenkins/ -e WORKSPACE=" + ws + " " + r.entrypointImage() + " cat")...)}
		for tries := 0; !strings.Contains(r.e.Must("top", b.id, "-eo", "pid,comm"), " cat"); tries++ {
			if tries == 20 { // Jenkins looks once, but this machine may be busy.
				t.Fatal("docker top does not show cat")
			}
		}
		r.quiet(b.exec("stepshim exec --", "touch ~/token"))
		r.prints(b.exec("stepshim exec --", "ls ~"), "token")
		r.quiet(b.exec("", litter+"cd $WORKSPACE@tmp; "+litter))
		r.littered(ws)
		r.e.Must("stop", "--time=1", b.id)
		lab.WantHandedBack(r, ws, ws+"@tmp")
		r.prints(r.e.Docker("logs", b.id), "")
	}
}

func TestAsTheEnginesInit(t *testing.T) {
	t.Parallel()
	e := lab.NewEngine(t, lab.EngineOptions{DaemonJSON: `{"init-path": "` + lab.Shim(t) + `"}`})
	r := &rig{t, e, e.Image(lab.Busybox), lab.Dir(t, lab.UID)}
	r.prints(r.run("--init", "", litter+"test ~ = /root; /proc/1/exe --version | cut -d' ' -f1"), "stepshim")
	lab.WantHandedBack(r, r.ws)

	// With the shim in the image too, there is still one clean-up.
	r.image = e.WithShim(r.image)
	r.says(r.run("--init", "stepshim --", "mknod null c 1 3; test ~ = /root"), 0, "1 entry")
}
