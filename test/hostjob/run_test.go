package hostjob_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"stepshim/test/lab"
)

// microsoft/azure-pipelines-tasks#16156, cirruslabs/docker-images-flutter#107
func TestRunHandsTheDirectoryBack(t *testing.T) {
	u := newUser(t)
	const buildAndTake = build + `; docker run --rm --network none -v "$DIR:/src" "$IMAGE" chown -R 0:0 /src`
	lab.Equal(u, "the job", u.start(buildAndTake).Wait(), lab.Result{})
	u.wantHandedBack()
	u.exits(u.sh(wipe), 0)

	u.exits(u.sh(buildAndTake), 0)
	u.has(u.exits(u.sh(wipe), 1).Stderr, "Permission denied")
}

func TestRunKeepsStreamsAndStatus(t *testing.T) {
	u := newUser(t)
	cmd := u.jobCommand("sh", "-c", build+`; cat; printf '[%s]' "$PWD" "$@"; echo err >&2; exit 7`, "sh", "--help", "a b", "")
	cmd.Stdin = strings.NewReader("in\n")
	lab.Equal(u, "the job", lab.Run(t, cmd), lab.Result{Stdout: "in\n[" + u.home + "][--help][a b][]", Stderr: "err\n", Status: 7})
	u.wantHandedBack()

	lab.WriteFile(t, lab.UID, u.home+"/text", "", 0o644)
	for program, status := range map[string]int{"nosuch": 127, "./text": 126} {
		u.has(u.exits(lab.Run(t, u.jobCommand(program)), status).Stderr, program)
	}
	u.exits(u.start(build+"; kill -KILL $$").Wait(), 137)
	u.wantHandedBack()
}

func TestRunForwardsSignals(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1} {
		t.Run(signal.String(), func(t *testing.T) {
			u := newUser(t)
			job := u.start(fmt.Sprintf(`%s; trap 'kill $! 2>/dev/null || true; exit 42' %d; sleep 1d & echo ready; wait`, build, signal))
			job.WaitLine("ready")
			job.Signal(signal)
			u.exits(job.Wait(), 42)
			u.wantHandedBack()
		})
	}
}

func TestRunKeepsTheTerminal(t *testing.T) {
	u := newUser(t)
	// The quotes keep the terminal's echo of a line from passing for its output.
	const reader = `sh -c 'test -t 0 && test -t 1 && ` + build + ` && echo "job"-ready && while read -r line </dev/tty; do echo "got-$line"; done'`
	shell, press := lab.StartOnTerminal(t, u.command("bash", "--norc", "--noediting", "-i"))
	for _, turn := range [][2]string{
		{`PS1='status-$?\n'; "$CTL" job run "$DIR" -- ` + reader + "\n", "job-ready"},
		{"one\n", "got-one"},
		{"\x1a", "Stopped"}, // Ctrl-Z
		{"fg\ntwo\n", "got-two"},
		{"\x03", "status-130"}, // Ctrl-C
	} {
		press(turn[0])
		shell.WaitLine(turn[1])
	}
	u.wantHandedBack()
}

func TestRunStopsTheContainerThatAKilledCommandWasAttachedTo(t *testing.T) {
	for name, script := range map[string]string{
		"docker run":      serve,
		"sudo docker run": "sudo " + serve,
		"docker compose up": `cat >compose.yaml <<END
name: $NAME
services:
  db: {container_name: $NAME, image: $IMAGE, network_mode: none, command: serve /src, volumes: ["$DIR:/src"]}
END
docker compose up`,
	} {
		for way, wrapped := range map[string]bool{"job": true, "control": false} {
			t.Run(name+"/"+way, func(t *testing.T) {
				u := newUser(t)
				u.account.AddCompose()
				lab.AllowSudo(t)
				// The script's shell is killed, which leaves its client attached.
				argv := []string{"-ec", "echo shell $$\n" + script + " 2>&1; true"}
				cmd := u.command("sh", argv...)
				if wrapped {
					cmd = u.jobCommand(append([]string{"sh"}, argv...)...)
				}
				job := lab.Start(t, cmd)
				shell := strings.TrimPrefix(job.WaitLine("shell "), "shell ")
				job.WaitLine("ready")
				u.exits(u.sh("kill -KILL "+shell), 0)
				job.AwaitExit()
				lab.Equal(u, "the container runs", u.e.State(u.name) == "running", !wrapped)
				lab.Equal(u, "the directory can be emptied", u.sh(wipe).Status == 0, wrapped)
			})
		}
	}
}

// killedJob starts a job whose command is attached to a container, and kills stepshimctl.
func (u *user) killedJob() {
	u.Helper()
	job := u.start(serve)
	job.WaitLine("ready")
	job.Signal(syscall.SIGKILL)
	job.AwaitExit()
}

func TestWatcherEndsTheJobOfAKilledRun(t *testing.T) {
	u := newUser(t)
	u.killedJob()
	lab.AwaitMentions(t, u.home)
	lab.Equal(u, "the container", u.e.State(u.name), lab.Gone)
	u.wantHandedBack()
}

// The kill races whatever stepshimctl does after the command's start, so it is tried many times.
func TestRunKilledAtOnceLeavesNoCommand(t *testing.T) {
	u := newUser(t)
	for range 20 {
		job := u.start("echo ready; exec sleep 1d")
		job.WaitLine("ready")
		job.Signal(syscall.SIGKILL)
		job.AwaitExit()
		lab.AwaitMentions(t, u.home)
	}
}

func TestNextJobWaitsForTheEndOfAKilledRun(t *testing.T) {
	for name, next := range map[string]string{
		"run":   `"$CTL" job run "$DIR" -- ` + wipe,
		"begin": `"$CTL" job begin "$DIR"; ` + wipe,
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.killedJob()
			u.exits(u.sh(next), 0)
			lab.Equal(u, "the container", u.e.State(u.name), lab.Gone)
		})
	}
}

func TestRunLeavesADetachedContainerAndItsData(t *testing.T) {
	u := newUser(t)
	result := u.exits(u.start(build+"; "+deploy).Wait(), 0)
	u.has(result.Stderr, u.name)
	u.awaitServer()
	lab.Equal(u, "the container", u.e.State(u.name), "running")
	lab.Equal(u, "owners", u.sh(`cd "$DIR"; stat -c %u out/file pgdata pgdata/out`).Stdout, "1001\n0\n0\n")

	u.e.Must("rm", "--force", u.name)
	u.exits(u.start(wipe).Wait(), 0)
}

func TestRunHonoursExclude(t *testing.T) {
	u := newUser(t)
	u.env = append(u.env, "STEPSHIM_EXCLUDE=rootfs:"+u.dir+"/cache")
	u.start(`docker run --rm --network none -v "$DIR:/src" -w /src "$IMAGE" mkdir -p rootfs/etc cache out`).Must()
	u.wantRoots("cache", "rootfs", "rootfs/etc")
}

func TestKeepFile(t *testing.T) {
	u := newUser(t)
	lab.WriteFile(t, lab.UID, u.dir+"/.stepshim-keep", "# What the build needs as root's.\nrootfs\n", 0o644)
	u.start(`docker run --rm --network none -v "$DIR:/src" -w /src "$IMAGE" mkdir -p rootfs/etc out`).Must()
	u.wantRoots("rootfs", "rootfs/etc")
	u.job("begin")
	u.job("end")
	u.job("end")
	u.wantRoots("rootfs", "rootfs/etc")
}

func TestStateIsInTheUsersStateDirectory(t *testing.T) {
	u := newUser(t)
	elsewhere := lab.Dir(t, lab.UID)
	u.exits(u.sh(`XDG_STATE_HOME=`+elsewhere+` "$CTL" job run "$DIR" -- true`), 0)
	lab.Equal(u, "in HOME", fmt.Sprint(lab.List(t, u.home)), "[]")
	u.start("true").Must()
	for _, dir := range []string{elsewhere + "/stepshim", u.home + "/.local/state/stepshim"} {
		if _, err := os.Stat(dir); err != nil {
			t.Error(err)
		}
	}
	lab.Equal(u, "in the job's directory", fmt.Sprint(lab.List(t, u.dir)), "[]")
}

func TestCtrlCStopsAScriptThatCallsRun(t *testing.T) {
	u := newUser(t)
	shell, press := lab.StartOnTerminal(t, u.command("bash", "--norc", "--noediting", "-i"))
	press(`PS1='status-$?\n'; bash -c '"$CTL" job run "$DIR" -- sh -c "echo job-\$((1+1)); exec sleep 1d"; exit 7'` + "\n")
	shell.WaitLine("job-2")
	press("\x03")
	u.has(shell.WaitLine("status-"), "status-130")
}

func TestRunRefusesAPathThatIsNotUTF8(t *testing.T) {
	u := newUser(t)
	u.has(u.exits(u.sh(`"$CTL" job run "$DIR/$(printf '\377')" -- true`), 125).Stderr, "not UTF-8")
}
