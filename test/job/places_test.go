package job_test

import (
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestNonRootShim(t *testing.T) {
	r := newRig(t, lab.Busybox)
	const flags = "-u 1001:1001 --cap-drop ALL"
	r.fails(r.run(flags, "", "touch ~/file"), "Permission denied")
	r.prints(r.run(flags, "stepshim --", litter+"touch ~/file; stat -c '%a %u' ~"), "700 1001")
	lab.WantHandedBack(r, r.ws)
}

func TestReadOnlyRoot(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.fails(r.run("--read-only", "", "touch ~/file"), "Read-only")
	r.says(r.run("--read-only", "stepshim --", litter+"touch ~/file"), 0, "/dev/shm")
	lab.WantHandedBack(r, r.ws)
	r.prints(r.run("--read-only --tmpfs /tmp", "stepshim --", "echo ~ | cut -d/ -f2"), "tmp")
	r.says(r.run("--read-only --ipc none", "stepshim --", "touch file"), 0, "tmpfs", "--home")
	lab.WantHandedBack(r, r.ws)
}

func TestImageWithNothingButTheShim(t *testing.T) {
	r := newRig(t, lab.Empty)
	r.extend("", lab.File{Path: "/busybox", From: lab.Cached(t, "engine/bin/busybox")})
	r.prints(r.run("", "stepshim -- /busybox", "echo $USER; : >~/file; : >file"), "root")
	lab.WantHandedBack(r, r.ws)
	r.prints(r.run("", "stepshim --user owner -- /busybox", ": >~/file; /busybox whoami"), "user1001")
	r.says(r.run("-u 1001", "stepshim -- /busybox", ": >~/file"), 0, "/dev/shm")
	r.says(r.run("", "stepshim -- sh", ""), 127, "sh")
	r.says(r.run("", "stepshim -- /src/file", ""), 126, "/src/file")
}

func TestMissingCapabilities(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.says(r.run("--cap-drop CHOWN", "stepshim --", "touch 1 2 3 4 5 6 7 8"), 0, "8 entries", `"/src/`, "CAP_CHOWN")
	r.ws = lab.Dir(t, lab.UID) // Later jobs would name those entries too.
	r.says(r.run("--cap-drop SETUID", "stepshim --user owner -- true", ""), 125, "CAP_SETUID")
	r.says(r.run("--cap-drop CHOWN", "stepshim --user owner -- true", ""), 0, "CAP_CHOWN")
}

func TestRootWithNoCapabilitiesOnGitHub(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, Options: "--cap-drop ALL", Actions: []lab.Step{{Node: ";"}}})
	r.says(j.Run("touch ~/usable"), 0, "/github/home", "CAP_")
	r.quiet(j.Run("test -f ~/usable"))
	r.check(j.End())
	r.holds(runner.Temp)
}

// ramfs stands for any filesystem with neither ACLs nor birth times.
func TestPlainFilesystem(t *testing.T) {
	r := newRig(t, lab.Busybox)
	runner := r.runner()
	r.quiet(r.host(0, "/", "for dir in "+r.ws+" "+runner.Temp+"; do mount -t ramfs none $dir; chown 1001:1001 $dir; done"))
	r.says(r.run("", "stepshim --", "touch file"), 0, "/src/file", "--output")
	r.quiet(r.run("", "stepshim --output /src -- true", ""))
	lab.WantHandedBack(r, r.ws)

	// HOME stays the runner's, or a kill would block the wipe.
	r.extend("", lab.File{Path: "/root/.config/rc", Content: "baked"})
	j := runner.StartJob(lab.JobOptions{Image: r.image, Shell: wrapped, Env: seedHome})
	r.prints(j.Run("stat -c '%a %u' ~; cat ~/.config/rc"), "700 1001 baked")
	r.check(j.End())
	r.holds(runner.Temp)
}

// linuxserver/docker-jenkins-builder#122
func TestUnmappedOwner(t *testing.T) {
	t.Parallel()
	r := rigOn(t, lab.NewEngine(t, lab.EngineOptions{UsernsRemap: true}), lab.Busybox)
	r.check(os.Chmod(r.ws, 0o777))
	r.says(r.run("", "stepshim --", "touch file ~/file"), 0, "user namespace", "65534", "Cure: ")
	r.prints(r.host(0, r.ws, "stat -c %u file"), "300000")
	r.says(r.run("", "stepshim --user owner -- true", ""), 125, "--user", "user namespace")
}

// submariner-io/shipyard#710
func TestRootless(t *testing.T) {
	r := newRig(t, lab.Busybox)
	home := lab.Dir(t, lab.UID)
	r.e.Must("export", "-o", home+"/image.tar", r.box("").id)
	r.quiet(r.host(0, home, "chmod 644 image.tar; echo 1001:500000:65536 | tee -a /etc/subuid >>/etc/subgid"))
	r.quiet(r.host(lab.UID, home, "mkdir root; tar -xf image.tar -C root --exclude dev/*"))
	podman := func(script string) lab.Result {
		return r.host(lab.UID, home, "unset USER; HOME=$PWD XDG_RUNTIME_DIR=/dev/shm/podman; export HOME XDG_RUNTIME_DIR; mkdir -p $XDG_RUNTIME_DIR; "+
			"podman --log-level error --storage-driver vfs --cgroup-manager cgroupfs --events-backend none --runtime runc "+
			"run --rm --network none -v "+r.ws+":/src -w /src --rootfs $PWD/root "+script)
	}
	r.quiet(podman("sh -c 'touch control; chown 1001 control'"))
	r.prints(r.host(0, r.ws, "stat -c %u control; rm control"), "501000")
	r.quiet(podman("stepshim -- sh -ec '" + litter + "'"))
	lab.WantHandedBack(r, r.ws)
	r.quiet(r.host(lab.UID, r.ws, "rm -rf out"))
	for _, hint := range []string{"", "--owner 1001:1001"} {
		r.quiet(podman("stepshim --output /src " + hint + " -- sh -ec '" + litter + "touch ~/file; chown -R 33 out'"))
		lab.WantHandedBack(r, r.ws)
		r.quiet(r.host(lab.UID, r.ws, "rm -rf out"))
	}
}

func TestHostFilesMountedInAreNotChanged(t *testing.T) {
	r := newRig(t, lab.Busybox)
	etc, home := lab.Dir(t, 0), lab.Dir(t, lab.UID)
	r.quiet(r.host(0, etc, "echo root:x:0:0::/root:/bin/sh >passwd; touch hosts hostname resolv.conf; mkdir -m500 ssl "+home+"/roots"))
	lab.WriteFile(t, lab.UID, home+"/.ssh/id", "key", 0o600)
	etcUnchanged, homeUnchanged := r.freeze(etc), r.freeze(home)
	for _, c := range [][2]string{
		{"-v " + etc + ":/etc -w /etc", "--owner 1001:1001"},
		{"-v " + etc + ":/etc -w /etc -e BUILDKITE_JOB_ID=1", "--owner 1001:1001"},
		{"-v " + etc + ":/etc", "--user 4321:1001"},
		{"-v " + etc + "/passwd:/etc/passwd", ""},
		{"-v " + home + ":/root -w /root", ""},
		{"-v " + home + ":/home/me -e HOME=/home/me -w /home/me", ""},
		{"-v " + home + ":/home/me -e HOME=/home/me -w /home/me", "--user owner"},
	} {
		if got := r.run(c[0], "stepshim "+c[1]+" -- true", ""); got.Status != 0 {
			t.Errorf("%q: %v", c, got)
		}
		etcUnchanged()
		homeUnchanged()
	}
}

func TestOutsideAContainer(t *testing.T) {
	r := newRig(t, lab.Busybox)
	home, homes := lab.Dir(t, 0), lab.Dir(t, 0)
	lab.WriteFile(t, 0, home+"/.profile", "mine\n", 0o644)
	passwd, unchanged := r.quiet(r.host(0, "/", "grep ^root: /etc/passwd")), r.freeze(home)
	// The shield's /var/tmp and /root are the machine's, so both are covered with scratch directories.
	r.prints(r.host(0, r.ws, "unshare -m sh -ec 'cp "+lab.Shim(t)+" .; mount --bind "+home+" /root; mount --bind "+homes+" /var/tmp; "+
		`HOME=/root ./stepshim -- sh -ec "cat ~/.profile; echo more >>~/.profile; touch file; grep ^root: /etc/passwd"'`), "mine "+strings.Join(strings.Fields(passwd), " "))
	unchanged()
	r.holds(homes, ".stepshim-0")
	r.prints(r.host(0, r.ws, "stat -c %u file"), "0")
}
