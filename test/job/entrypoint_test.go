package job_test

import (
	"fmt"
	"strings"
	"testing"

	"stepshim/test/lab"
)

const (
	rootsJobHome = "/var/tmp/.stepshim-0/job/home"
	// whereIsHome prints HOME, and where the name of root's home leads.
	whereIsHome = "echo ~; realpath /root; "
	movedHome   = rootsJobHome + " " + rootsJobHome
	// sshPort prints the port that ssh has read from a file in the passwd entry's home.
	sshPort = "mkdir -p ~/.ssh; echo Port 2022 >~/.ssh/config; ssh -TG example | grep '^port '; "
	// describeHome prints all that a copy of the home must keep.
	describeHome = `cd; find . -exec stat -c '%N %A %u:%g %Y' {} + | sort; find . -type f -exec md5sum {} + | sort; `
)

// namedUser gives the image a user who is the runner, and who has a home as useradd makes one.
const namedUser = "RUN echo ci:x:1001:1001::/home/ci:/bin/sh >>/etc/passwd && install -d -m 700 -o 1001 -g 1001 /home/ci\n"

// asWithout checks that a script prints the same through the ENTRYPOINT as without the shim.
func (r *rig) asWithout(flags, script, want string) {
	r.Helper()
	r.prints(r.run(flags, "", script), want)
	r.prints(r.run(flags, "stepshim --", script), want)
}

// startable creates a container, and returns a function that starts it with a script on standard input.
func (r *rig) startable(wrapper string) (id string, start func(script string) *lab.Proc) {
	id = r.e.Name()
	r.e.Must(append([]string{"create", "-i", "--name", id}, r.argv("-a stdin -a stdout -a stderr", wrapper+" sh -e", "")...)...)
	return id, func(script string) *lab.Proc {
		cmd := r.e.Command("start", "-ai", id)
		cmd.Stdin = strings.NewReader(script + "\nexit\n")
		return lab.Start(r, cmd)
	}
}

func TestStockHomeIsMovedAndItsOldNameLeadsThere(t *testing.T) {
	r := newRig(t, lab.Debian)
	r.prints(r.run("", "", whereIsHome+sshPort), "/root /root port 2022")
	r.prints(r.run("", "stepshim --", whereIsHome+sshPort+passwdHome), movedHome+" port 2022 /root")
	r.prints(r.run("--init", "stepshim --", whereIsHome), movedHome)
}

func TestMovedHomeIsAFaithfulCopyAndComesBack(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend(`RUN cd /root && mkdir -p a/b/c/d/e bin && echo deep >a/b/c/d/e/f && cp /etc/passwd bin/tool && chmod 750 bin/tool && \
		ln -s a/b near && ln -s /etc far && ln -s missing broken && chown -hR 70:71 a near && chmod 555 a/b && chmod 751 . && touch -d 2001-01-01 . a bin/tool`)
	want := r.quiet(r.run("", "", describeHome))
	id, start := r.startable("stepshim --")
	for range 2 { // The overlay can rename the home only the second time.
		if got := r.quiet(start(describeHome + "test ~ != /root; rm -r ~/a; touch ~/token").Wait()); got != want {
			t.Errorf("the job's home holds\n%s\nwant\n%s", got, want)
		}
	}
	r.image = r.e.Must("commit", id)
	r.prints(r.run("", "", "find / -xdev -name token -o -name '.root*'"), "")
	if got := r.quiet(r.run("", "", describeHome)); got != want {
		t.Errorf("afterwards the home holds\n%s\nwant\n%s", got, want)
	}
}

func TestNextStartAfterAKillGetsAFreshHome(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend("", lab.File{Path: "/root/.profile", Content: "baked\n"})
	for wrapper, want := range map[string]string{"": "baked more token", "stepshim --": "baked"} {
		id, start := r.startable(wrapper)
		killed := start("echo more >>~/.profile; touch ~/token; echo ready; sleep 1d")
		killed.WaitLine("ready")
		r.e.Must("kill", id)
		killed.Wait()
		r.e.Must("wait", id)
		r.prints(start("cat /root/.profile; find / -xdev -name token -exec basename {} ';'").Wait(), want)
	}
}

func TestImageCommittedDuringAJobHasItsHome(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend("", lab.File{Path: "/root/.profile", Content: "baked\n"})
	b := r.readyBox("", "stepshim --", "touch ~/token; echo ready; sleep 1d")
	r.image = r.e.Must("commit", b.id)
	r.prints(r.run("", "stepshim --", "ls -A ~/; cat ~/.profile /root/.profile"), ".profile baked baked")
}

func TestHomeThatCannotMoveWholeStays(t *testing.T) {
	for name, c := range map[string]struct{ build, flags string }{
		"many entries":          {build: "touch $(seq 300)"},
		"a large file":          {build: "head -c 5000000 /dev/zero >large"},
		"a hard link":           {build: "touch a && ln a b"},
		"a link that leads out": {build: "ln -s ../etc up"},
		"a setuid program":      {build: "touch tool && chmod 4755 tool"},
		"a mount":               {build: "true", flags: "--tmpfs /root/.cache"},
		"the working directory": {build: "mkdir app", flags: "-w /root/app"},
		"only a tmpfs to go to": {build: "true", flags: "--tmpfs /var/tmp"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, lab.Busybox)
			r.extend("RUN cd /root && " + c.build)
			r.prints(r.run(c.flags, "stepshim --owner 1001:1001 --exclude /src --", whereIsHome+passwdHome), "/root /root /root")
		})
	}
}

func TestNamedUsersSettingsAreUsed(t *testing.T) {
	r := newRig(t, lab.Debian)
	r.extend(namedUser + "USER ci")
	r.asWithout("", "echo ~; "+sshPort+passwdHome, "/home/ci port 2022 /home/ci")
}

func TestVariableThatNamesTheOldHomeFindsTheJobsFiles(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend("ENV CARGO_HOME=/root/.cargo", lab.File{Path: "/root/.cargo/env"})
	r.asWithout("", "echo mine >~/.cargo/config.toml; cat $CARGO_HOME/config.toml", "mine")
}

func TestChosenHomeIsKept(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.asWithout("-u 1001 -e HOME=/tmp", "touch ~/file; echo ~", "/tmp")
	r.asWithout("-e HOME=/home/new", "mkdir ~; echo ~", "/home/new")
}

func TestUnusableHomeIsReplaced(t *testing.T) {
	r := newRig(t, lab.Busybox)
	for flags, uid := range map[string]int{"-u 1001": 1001, "-u 1001 -e HOME=/root": 1001, "-u nobody": 65534} {
		r.fails(r.run(flags, "", "mkdir -p ~/.cache"), "Permission denied")
		r.prints(r.run(flags+" -w /", "stepshim --exclude /src --", "mkdir ~/.cache; echo ~"), fmt.Sprintf("/var/tmp/.stepshim-%d/job/home", uid))
	}
}

func TestEntrypointThatDropsToAnotherUser(t *testing.T) {
	r := newRig(t, lab.Debian)
	r.extend(namedUser + "ENV HOME=/home/ci")
	const drop = "exec setpriv --reuid ci --regid 1001 --clear-groups sh -ec "
	r.asWithout("", drop+`'touch ~/file; echo ~ "[$USER]"'`, "/home/ci []")
}

func TestCheckoutInTheHomeShowsNoChange(t *testing.T) {
	r := newRig(t, lab.Debian)
	stock := r.image
	for _, files := range []int{3, 300} {
		r.image = stock
		r.extend(fmt.Sprintf(`RUN git init -q --template= /root/.nvm && cd /root/.nvm && mkdir test && install -m 755 /dev/null nvm.sh && \
			(cd test && touch $(seq %d)) && git add . && git -c user.name=a -c user.email=a@example.com commit -qm first`, files))
		const status = "git -C ~/.nvm status --short"
		r.asWithout("", status, "")
		r.prints(r.run("", "stepshim exec --", status), "")
	}
}

func TestHomeAlwaysMovesWhereAContainerServesSeveralJobs(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend("RUN cd /root && touch $(seq 300) && echo baked >.profile")
	for _, wrapper := range []string{"stepshim exec --", "stepshim --job a --", "stepshim --home /tmp --"} {
		r.prints(r.run("", wrapper, "test ~ != /root; cat ~/.profile ~/300"), "baked")
	}
}

func TestNamedJobGetsTheImagesHomeAndNotTheEntrypoints(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend("", lab.File{Path: "/root/tool", Content: "#!/bin/sh\necho baked\n", Mode: 0o755})
	b := r.readyBox("", "stepshim --", "touch ~/token; echo ready; exec sleep 1d")
	const script = "ls -A ~; ~/tool"
	r.prints(b.exec("stepshim exec --job a --", script), "tool baked")
	r.quiet(b.exec("stepshim finish", ""))
	r.prints(b.exec("stepshim exec --job a --", script), "tool baked")
}

func TestContainerServesJobAfterJob(t *testing.T) {
	for name, flag := range map[string]string{"unnamed": "", "named": " --job a"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, lab.Busybox)
			b := r.readyBox("", "stepshim --", "echo ready; sleep 2d & wait")
			for range 3 {
				r.prints(b.exec("stepshim exec"+flag+" --", "ls -A ~; touch ~/token; rm -rf out; "+litter+daemon("1d")), "")
				r.prints(b.exec("stepshim exec"+flag+" --", "ls ~"), "token")
				r.quiet(b.exec("stepshim finish"+flag, ""))
				r.prints(b.exec("", sleepers), "2d")
				lab.WantHandedBack(r, r.ws)
			}
		})
	}
}

func TestDatabaseThatAppearsInTheMountIsUntouched(t *testing.T) {
	r := newRig(t, lab.Busybox)
	open := lab.Gate(t, r.ws+"/gate")
	job := r.e.Start(append([]string{"run", "--rm"}, r.argv("", "stepshim --", "mkdir own; echo ready; read _ <gate")...)...)
	job.WaitLine("ready")
	r.readyBox("-v "+r.ws+"/pgdata:/data", "", "touch /data/table; chown -R 999:999 /data; chmod 700 /data; echo ready; sleep 1d")
	unchanged := r.freeze(r.ws + "/pgdata")
	open()
	r.prints(job.Wait(), "ready")
	unchanged()
	lab.WantHandedBack(r, r.ws+"/own")
}

func TestWhatAKilledRunLeftIsNamedWithItsCure(t *testing.T) {
	r := newRig(t, lab.Busybox)
	killed := r.readyBox("", "stepshim --", "mkdir left; touch left/file; echo ready; sleep 1d")
	r.e.Must("kill", killed.id)
	r.says(r.run("", "stepshim -- true", ""), 0, `"/src/left"`, "STEPSHIM_OUTPUT")
	r.says(r.run("", "stepshim --strict -- true", ""), 125, `"/src/left"`)
	r.quiet(r.run("", "stepshim --strict --exclude /src/left -- true", ""))
	r.littered(r.ws)
	r.quiet(r.run("-e STEPSHIM_OUTPUT=/src", "stepshim --strict -- true", ""))
	lab.WantHandedBack(r, r.ws)
}

func TestMountPointThatTheEngineMadeIsNamedWithItsCure(t *testing.T) {
	r := newRig(t, lab.Busybox)
	const volume = "-v /src/node_modules"
	r.says(r.run(volume, "stepshim -- true", ""), 0, `"/src/node_modules"`, "create it yourself")
	r.littered(r.ws)
	r.quiet(r.host(lab.UID, r.ws, "rmdir node_modules; mkdir node_modules"))
	r.quiet(r.run(volume, "stepshim -- true", ""))
	lab.WantHandedBack(r, r.ws)
}

func TestHomeInSharedMemoryIsSaidOnceWithItsCure(t *testing.T) {
	r := newRig(t, lab.Busybox)
	const cure = "--tmpfs /var/tmp:exec"
	r.says(r.run("--read-only", "stepshim --", "touch ~/file"), 0, "/dev/shm", cure)
	r.prints(r.run("--read-only "+cure, "stepshim --", "cp /bin/busybox ~; ~/busybox echo ~"), rootsJobHome)
	b := r.box("--read-only")
	r.says(b.exec("stepshim exec -- true", ""), 0, "/dev/shm", cure)
	r.quiet(b.exec("stepshim exec -- true", ""))
}
