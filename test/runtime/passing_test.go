package runtime

import (
	"strings"
	"testing"

	"stepshim/test/lab"
)

// These jobs pass without stepshim, which is the control, and so must pass by every way in.

func withoutStepshim(t *testing.T) way {
	e := lab.Default(t)
	return way{lab.NewRunner(t, e), t, e.Image(lab.Busybox), ""}
}

var allWaysAndNone = ways{"runtime": byRuntime, "wrapper": byWrapper, "image": byImage, "control": withoutStepshim}

// debianJob starts a job in an image that has files of its build in /root.
func (w way) debianJob() *lab.Job {
	image := w.Engine.Image(lab.Debian)
	if w.shell != "" {
		image = w.Engine.WithShim(image)
	}
	image = w.Engine.Derive(image, "",
		lab.File{Path: "/root/.gitconfig", Content: "[user]\nname = builder\n"},
		lab.File{Path: "/root/.cargo/registry/cache/index/baked.crate"})
	return w.StartJob(lab.JobOptions{Image: image, Shell: w.shell})
}

// The comparison in test/compare does the same for npm and Maven.
func TestHomeIsAsOnAHostedRunner(t *testing.T) {
	allWaysAndNone.each(t, func(t *testing.T, w way) {
		j := w.debianJob()

		j.Must(`echo {} >~/matcher.json; echo "::add-matcher::$HOME/matcher.json"`)

		lab.Equal(t, "the image's git settings", j.Must("git config user.name || echo unset"), "unset")

		j.Must(`umask 077; mkdir /root/.ssh; printf 'Host deploy\nPort 2222\n' >/root/.ssh/config`)
		for _, env := range []map[string]string{nil, {"HOME": "/root", "STEPSHIM_HOME": "keep"}} {
			contains(t, "ssh's settings", succeeds(t, j.Do(lab.Step{Run: "ssh -G deploy", Env: env})), "port 2222")
		}

		j.Must("mkdir -p ~/.cargo/registry/cache/index; echo crate >~/.cargo/registry/cache/index/new.crate; tar -cf saved.tar -C ~ .cargo/registry/cache")
		lab.Equal(t, "what the archive restores", j.Must("mkdir restored; tar -xf saved.tar -C restored; find restored ! -type d -printf '%y %f'"), "f new.crate")
		check(t, j.End())
	})
}

func TestContainersUserAndCommandAreDockers(t *testing.T) {
	allWaysAndNone.each(t, func(t *testing.T, w way) {
		j := w.StartJob(lab.JobOptions{Image: w.image, Shell: w.shell, Options: "--user 1001"})
		lab.Equal(t, "IDs with --user 1001", j.Must("echo $(id -u) $(id -g)"), "1001 0")
		cleared := w.Engine.Derive(w.image, `ENTRYPOINT [""]`+"\n"+`CMD ["echo", "ran"]`)
		lab.Equal(t, "an action with an empty ENTRYPOINT", succeeds(t, j.Do(lab.Step{Image: cleared})), "ran")
		check(t, j.End())
	})
}

func TestRootClonesTheWorkspace(t *testing.T) {
	allWaysAndNone.each(t, func(t *testing.T, w way) {
		j := w.debianJob()
		succeeds(t, j.Do(lab.Step{Run: "git init -q", Shell: "sh", Host: true}))
		// Git 2.34 does not read safe.directory from these variables.
		for _, script := range []string{`git clone -q "$GITHUB_WORKSPACE" /tmp/clone`, "unset GIT_CONFIG_COUNT; git status"} {
			result := j.Run(script)
			if strings.HasSuffix(t.Name(), "/control") {
				contains(t, script, result.Stderr, "dubious ownership")
			} else {
				succeeds(t, result)
			}
		}
		check(t, j.End())
	})
}

// Each script runs under plain runc, and then under the runtime with its default settings.
func TestOtherContainersRunAsUnderRunc(t *testing.T) {
	t.Parallel()
	h := newHost(t, false)
	for name, runtime := range map[string]string{"control": withoutRuntime, "runtime": "--runtime=stepshim"} {
		tree := h.tree(name)
		succeeds(t, h.run(tree, "mkdir data; chown 999 data", runtime))
		succeeds(t, h.run(tree, "touch data/row", runtime, "--user=999"))

		h.tree(name + "/older")
		succeeds(t, h.run(tree+"/older", "chown 999 .", runtime))
		succeeds(t, h.run(tree+"/older", "touch row", runtime, "--user=999"))

		succeeds(t, h.run(tree, "echo host:x:1001:1001::/:/bin/sh >>/etc/passwd; su host -c 'touch dropped'", runtime))

		id, files := h.idle(tree, runtime), lab.Dir(t, 0)
		lab.WriteFile(t, 0, files+"/in/file", "", 0o644)
		h.Must("cp", files+"/in", id+":/w")
		h.sh(id, "rm -r in; echo report >~/out")
		h.Must("cp", id+":/root/out", files)
		lab.Equal(t, name+": copied out of HOME", read(t, files+"/out"), "report\n")

		missing := h.Docker("run", "--detach", "--name", h.Name(), "--network=none", runtime, "-v", tree+":/w", h.Image(lab.Busybox), "nosuch")
		lab.Equal(t, name+": status for a missing command", missing.Status, 127)
	}
}

func TestHealthCheckThatTimesOutLeavesNoProcess(t *testing.T) {
	t.Parallel()
	h := newHost(t, false)
	// Docker 20.10 itself loses a probe that times out before it has started, so the limit is generous.
	health := []string{"--health-cmd=echo $$ >>/probes; exec sleep 1d", "--health-interval=1s", "--health-timeout=5s", "--health-retries=1"}
	ids := map[string]string{}
	for name, kind := range map[string]string{"control": withoutRuntime, "other": "--runtime=stepshim", "job": asJob} {
		ids[name] = h.idle(h.tree(name), append(health, kind)...)
	}
	for name, id := range ids {
		h.Start("events", "--since=0", "--filter=container="+id).WaitLine("health_status: unhealthy")
		first := h.sh(id, "head -n1 /probes")
		gone := h.Docker("exec", id, "timeout", "10", "sh", "-c", "while test -e /proc/"+first+"; do :; done")
		lab.Equal(t, name+": the wait for the first probe's end", gone, lab.Result{})
	}
}
