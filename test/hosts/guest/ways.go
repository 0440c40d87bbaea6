package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"stepshim/test/lab"
)

const (
	// litter leaves, in the working directory, what the runner can neither list nor delete.
	litter = "mkdir -p out/shut; echo secret >out/shut/file; chmod 0 out/shut"
	// litterAll also fills HOME and the runner's temporary directory.
	litterAll = `for dir in . ~ "$RUNNER_TEMP"; do (cd "$dir"; ` + litter + `); done`
	// checkout is how actions/checkout begins in a workspace that has been used.
	checkout  = "git init -q; git clean -ffdxq; test $(ls -A) = .git"
	seesNoOne = `test -z "$(ls -A ~)"; test ! -e "$RUNNER_TEMP/out"`
)

func scripts(texts ...string) (steps []lab.Step) {
	for _, text := range texts {
		steps = append(steps, lab.Step{Run: text})
	}
	return steps
}

func inContainer(image string, texts ...string) request {
	return request{Options: lab.JobOptions{Image: image}, Steps: scripts(texts...)}
}

func onHost(texts ...string) request { return request{Steps: scripts(texts...)} }

func dockerRun(flags, image, script string) string {
	return fmt.Sprintf(`docker run --rm %s -v "$PWD:/src" -w /src %s sh -ec '%s'`, flags, image, script)
}

// wantCleanStart wants the next job's checkout to pass, with nothing of another's in the work folder.
func (r runner) wantCleanStart() {
	log := r.pass(onHost(checkout, `test -z "$(find "$RUNNER_WORKSPACE/.." ! -user runner -o -name out)"`))
	if strings.Contains(log, "warning") {
		r.Fatalf("the next job has a warning:\n%s", log)
	}
}

func (r runner) wantBrokenCheckout() {
	next := r.submit(onHost(checkout))
	if r.want("the control's checkout", next.Log, "Permission denied"); !next.Failed {
		r.Fatalf("the control's checkout passed")
	}
}

func controlAndRepair(g guest) {
	r := g.runner("control")
	r.pass(inContainer(g.image(""), litterAll))
	r.wantBrokenCheckout()
	r.ctl("repair")
	r.wantCleanStart()
}

// inScratch runs a script as the runner's user in a new directory, and returns that.
func (g guest) inScratch(script string) (dir string) {
	dir = lab.Dir(g, lab.UID)
	cmd := exec.Command("runuser", "-u", "runner", "--", "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, g.engine.Env()
	lab.Start(g, cmd).Must()
	g.want("what the job made", strings.Join(lab.List(g, dir), " "), "out")
	return dir
}

func (g guest) imageWithShim(instructions string) string {
	return g.image(instructions, lab.File{Path: lab.ShimPath, From: lab.Shim(g)})
}

func tryEntrypoint(g guest) {
	g.wantLitter(g.inScratch(dockerRun("", g.image(""), litter)))
	image := g.imageWithShim(`ENTRYPOINT ["stepshim", "--strict", "--"]`)
	for _, flags := range []string{"", "--pids-limit 12", "--read-only --security-opt no-new-privileges"} {
		g.wantHandedBack(g.inScratch(dockerRun(flags, image, "test $HOME != /root; sleep 1d & "+litter)))
	}
}

func tryExec(g guest) {
	g.wantHandedBack(g.inScratch(`id=$(docker run -d -v "$PWD:/src" -w /src ` + g.imageWithShim("") + ` sleep 1d)
		docker exec "$id" stepshim exec --ended-by finish -- sh -ec 'touch ~/note; ` + litter + `'
		docker exec "$id" stepshim exec --ended-by finish -- sh -ec 'test -e ~/note; test $(stat -c %u out) = 0'
		docker exec "$id" stepshim finish --strict
		docker rm -f "$id"`))
}

func tryJobRun(g guest) {
	g.wantHandedBack(g.inScratch("stepshimctl job run . -- " + dockerRun("", g.image(""), litter)))
}

func (r runner) install() runner {
	r.ctl("install", "github")
	r.sh("systemctl restart " + r.name)
	return r
}

// wrapped returns the runner that has `install github`.
func (g guest) wrapped() runner {
	r := g.runner("wrapped")
	if _, err := os.Stat(r.Dir + "/.stepshim"); err != nil {
		r.install()
	}
	return r
}

func tryWrapper(g guest) {
	r, image := g.wrapped(), g.image("")
	for _, job := range []request{
		inContainer(image, "test $(umask) = 0022; test $(cat /proc/1/comm) = stepshim", litterAll),
		inContainer(g.image("USER 1234"), seesNoOne, `echo a=b >>"$GITHUB_OUTPUT"`, litterAll),
		{Steps: []lab.Step{{Image: image, Entrypoint: "sh", Args: []string{"-ec", litter}}}},
		onHost(dockerRun("", image, litter)),
		onHost("sudo sh -ec '" + litter + "'"),
	} {
		r.pass(job)
		r.wantCleanStart()
	}
	r.ctl("doctor")
}

func tryRuntime(g guest) {
	r := g.runner("under-runtime")
	g.sh("stepshimctl install runtime --default --work-dir " + r.Work + "; systemctl restart docker")
	for _, job := range []request{
		inContainer(g.image(""), "test $(umask) = 0022; test $(cat /proc/1/comm) = stepshim", litterAll),
		onHost(dockerRun("", g.image(""), litter)),
	} {
		r.pass(job)
		r.wantCleanStart()
	}
	// Neither system's runc can map mounts, so the hand-back must take over.
	g.sh("stepshimctl install runtime --map-root --work-dir " + r.Work)
	r.pass(inContainer(g.image(""), seesNoOne, litterAll))
	r.wantCleanStart()

	r = g.wrapped()
	r.pass(inContainer(g.image(""), seesNoOne, litterAll))
	r.wantCleanStart()
}

// Root in a rootless container is the runner, so there it is other users' files that stay.
func tryRootless(g guest) {
	const asRunner = "runuser -u runner -- env XDG_RUNTIME_DIR=/run/user/1001 "
	g.sh(`loginctl enable-linger runner; systemctl start user@1001; modprobe -a overlay tun nf_tables br_netfilter veth
		` + asRunner + `systemd-run --user --unit docker -p Delegate=yes -E PATH=$PATH /usr/share/docker.io/contrib/dockerd-rootless.sh`)
	journal := lab.Start(g, exec.Command("journalctl", "--follow", "--lines=all", "_SYSTEMD_USER_UNIT=docker.service"))
	journal.WaitLine("API listen on")
	journal.Signal(os.Kill)
	g.engine = lab.MachinesEngine(g, "/run/user/1001/docker.sock")
	g.want("the engine", g.engine.Must("info", "--format", "{{.SecurityOptions}}"), "rootless")
	const ofAnother = litter + "; chown -R 999:999 out"
	r := g.runner("rootless")
	r.pass(onHost(dockerRun("", g.image(""), ofAnother)))
	r.wantBrokenCheckout()
	r.ctl("repair")
	r.install()
	for _, job := range []request{
		inContainer(g.image(""), "test $(cat /proc/1/comm) = stepshim", litterAll+"; chown -R 999:999 out ~/out"),
		inContainer(g.image("USER 1234"), seesNoOne, `echo a=b >>"$GITHUB_OUTPUT"`, litterAll),
		onHost(dockerRun("", g.image(""), ofAnother)),
	} {
		r.pass(job)
		r.wantCleanStart()
	}
	r.ctl("doctor")
	// Another user's entries go back only from a directory that is named for that.
	g.wantHandedBack(g.inScratch(dockerRun("", g.image(""), ofAnother) + "; stepshimctl job end ."))
	g.wantHandedBack(g.inScratch(dockerRun("-e STEPSHIM_OUTPUT=/src", g.imageWithShim(`ENTRYPOINT ["stepshim", "--strict", "--"]`), ofAnother)))
	g.sh(asRunner + "systemctl --user stop docker")
}
