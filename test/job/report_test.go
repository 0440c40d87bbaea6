package job_test

import (
	"testing"

	"stepshim/test/lab"
)

// The two-job reproduction of actions/runner#4603 and anthropics/claude-code-action#1287. The tree
// is shaped like Bazel's install base, and a job that finds only part of it fails as Bazel does.
const (
	firstJob = `cd; mkdir -p install/lib; touch install/server.jar install/lib/inner; chmod 555 install/lib
		mkdir "$RUNNER_TEMP/prompts"; echo secret >"$RUNNER_TEMP/prompts/prompt"; chmod 755 "$RUNNER_TEMP/prompts"`
	secondJob = `cd; if [ -d install ] && [ ! -f install/server.jar ]; then echo corrupt; fi
		if [ -f "$RUNNER_TEMP/prompts/prompt" ]; then echo leaked; fi`
)

func TestTwoJobsThroughExec(t *testing.T) {
	r := newRig(t, lab.Busybox)
	for shell, want := range map[string]string{"sh": "corrupt leaked", wrapped: ""} {
		runner, options := r.runner(), lab.JobOptions{Image: r.image, Shell: shell}
		j := runner.StartJob(options)
		r.quiet(j.Run(firstJob))
		if shell == wrapped {
			r.quiet(finish(j))
		}
		r.check(j.End())
		if shell == wrapped {
			r.holds(runner.Temp)
		}
		j = runner.StartJob(options)
		r.prints(j.Run(secondJob), want)
		r.check(j.End())
	}
}

func TestTwoJobsThroughEntrypoint(t *testing.T) {
	r := newRig(t, lab.Busybox)
	// Only an exec inherits umask 0000 from this engine, so here the image's own start-up sets it.
	const loose = `ENTRYPOINT ["sh", "-c", "umask 0; exec \"$@\"", "-"`
	control, cured := r.e.Derive(r.image, loose+"]"), r.e.Derive(r.image, loose+`, "stepshim", "--"]`)
	for image, want := range map[string]string{control: "corrupt leaked", cured: ""} {
		runner := r.runner()
		j := runner.StartJob(lab.JobOptions{})
		r.quiet(action(j, image, firstJob))
		r.check(j.End())
		if image == cured {
			r.holds(runner.Temp)
		}
		j = runner.StartJob(lab.JobOptions{})
		r.prints(action(j, image, secondJob), want)
		r.check(j.End())
	}
}

// jenkinsci/kubernetes-plugin#1500, gitlab-org/gitlab-runner#1736
func TestUmask(t *testing.T) {
	r := newRig(t, lab.Busybox)
	lab.WriteFile(t, lab.UID, r.ws+"/cloned", "", 0o666)
	b := r.box("")
	r.prints(b.exec("", "umask"), "0000")
	r.prints(b.exec("stepshim exec --", "touch new; stat -c %a new cloned"), "644 666")
	r.prints(b.exec("stepshim exec --umask 002 --", "umask; stepshim -- sh -c umask"), "0002 0002")
	r.prints(b.exec("env STEPSHIM_UMASK=0077 stepshim exec --", "umask"), "0077")
	r.prints(b.exec("env STEPSHIM_UMASK=0077 stepshim exec --umask 027 --", "umask"), "0027")
	r.prints(b.exec("", "umask 077; stepshim exec -- sh -c umask"), "0022")
}
