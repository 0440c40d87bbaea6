package job_test

import (
	"strings"
	"testing"

	"stepshim/test/lab"
)

func addUsers(r *rig) {
	r.extend("",
		lab.File{Path: "/etc/passwd", Content: "root:x:0:0::/root:/bin/sh\nci:x:1001:1002::/home/ci:/bin/sh\n"},
		lab.File{Path: "/etc/group", Content: "root:x:0:\nci:x:1002:\nvideo:x:44:other,ci\naudio:x:29:other\n"},
		lab.File{Path: "/home/ci/.profile", Content: "baked\n", UID: lab.UID})
}

func TestUserFollowsDockersGrammar(t *testing.T) {
	r := newRig(t, lab.Busybox)
	addUsers(r)
	b := r.box("-w /")
	const ids = "id -u; id -g; id -G"
	for _, user := range []string{"ci", "1001", "ci:audio", "1001:29", "ci:7", "77:88", "root"} {
		docker := r.quiet(b.start("-u "+user, "", ids).Wait())
		r.prints(b.exec("stepshim --user "+user+" --", ids), strings.Join(strings.Fields(docker), " "))
	}
	r.prints(b.exec("stepshim --user 77 --", ids), "77 77 77") // Docker would give it root's group.
	r.prints(b.start("-w /src", "stepshim --user owner --", "id -u; id -g").Wait(), "1001 1001")
	r.says(r.e.Docker("run", "--rm", "--network=none", r.image, "stepshim", "--user", "owner", "--", "true"), 125, "--owner")
	r.says(b.start("-u ci", "stepshim --user root -- true", "").Wait(), 125, "cannot become")
}

func TestUserGetsAHomeAndStdio(t *testing.T) {
	r := newRig(t, lab.Busybox)
	addUsers(r)
	r.extend("", lab.File{Path: "/root/roots-own"})
	const script = `echo $USER >/dev/stdout; ls -A ~; echo more >>~/.profile; stat -c '%a %u' ~; grep CapEff /proc/self/status; ` + litter
	r.prints(r.run("", "stepshim --user ci --", script), "ci .profile 755 1001 CapEff: 0000000000000000")
	lab.WantHandedBack(r, r.ws)
	r.prints(r.run("-t", "stepshim --user ci --", "echo ok >$(tty)"), "ok")
	r.fails(r.run("", "", "su ci -c 'echo >/dev/stdout'"), "Permission denied") // The control: a bare drop.
}

func TestUserWithNoPasswdEntryCanRunSSH(t *testing.T) {
	r := newRig(t, lab.Debian)
	const script = "ssh -TG example | grep '^user '"
	r.fails(r.run("-u 1001", "", script), "No user exists")
	r.prints(r.run("", "stepshim --user owner --", script), "user user1001")
	r.prints(r.run("", "stepshim --user owner --job a --", script), "user user1001")
	r.prints(r.run("", "stepshim --user owner --home keep --", script), "user user1001")
}

func TestUserWhoCannotWriteTheWorkspace(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.says(r.run("", "stepshim --user 4321 -- true", ""), 0, "UID 4321", "UID 1001", "--user owner")
}

func TestUserOnGitHub(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: "stepshim exec --user owner -- sh -e {0}", Env: endedByFinish})
	r.quiet(unwrapped(j, "mkdir -m700 ~/.cache"))
	r.prints(j.Run(`touch file ~/.cache/file; echo A=b >>"$GITHUB_ENV"; stat -c '%a %u' ~; `+passwdHome), "700 1001 /github/home")
	r.quiet(finish(j))
	r.check(j.End())
	r.holds(runner.Temp)
}

func TestConcurrentUsersCannotReadEachOther(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.box("-w /")
	a := b.start("-e TOKEN=hunter2", "stepshim exec --job a --user 2001 --private-env TOKEN --", `
		echo x | tee ~/file $TMPDIR/file $XDG_RUNTIME_DIR/file >/dev/null; chmod 644 $TOKEN_FILE
		echo ready ~/file $TMPDIR/file $XDG_RUNTIME_DIR/file $TOKEN_FILE /proc/$$/environ; exec sleep 1d`)
	read := `for f in ` + strings.TrimPrefix(a.WaitLine("ready"), "ready") + `; do cat $f >/dev/null 2>&1 && echo read || echo denied; done`
	r.prints(b.exec("stepshim exec --job b --user 2002 --", read), "denied denied denied denied denied")
	r.prints(b.exec("stepshim exec --job c --user 2001 --", read), "read read read read read")
	r.quiet(b.exec("stepshim finish --job a", ""))
	if got := a.Wait(); got.Status != 143 {
		t.Errorf("finish did not stop the step: %v", got)
	}
	r.prints(b.exec("", read), "denied denied denied denied denied")
}

func TestSetuidShimRefusesToRun(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.box("")
	for _, mode := range []string{"4755", "2755"} {
		r.quiet(b.exec("chmod "+mode+" "+lab.ShimPath, ""))
		r.says(b.start("-u 1001:1001", "stepshim -- touch ran", "").Wait(), 125, "setuid")
	}
	r.holds(r.ws)
}

func TestStepsOfOneJobWithDifferentUsers(t *testing.T) {
	r := newRig(t, lab.Busybox)
	addUsers(r)
	b := r.box("")
	r.quiet(b.exec("stepshim exec --", "mkdir -m700 ~/.cache"))
	r.prints(b.exec("stepshim exec --user ci --", "touch ~/.cache/file; cat ~/.profile"), "baked")
	r.prints(b.exec("stepshim exec --", "ls ~/.cache"), "file")
	r.quiet(b.exec("stepshim finish", ""))
	r.prints(b.exec("cut -d: -f6 /etc/passwd", ""), "/root /home/ci")
}
