package runtime

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"stepshim/test/lab"
)

const subordinateBase = 500000

// rootlessPodman returns a function that runs Podman as the runner, with storage of its own.
func rootlessPodman(t *testing.T) func(args ...string) lab.Result {
	for _, path := range []string{"/etc/subuid", "/etc/subgid"} { // the shield throws this away
		old, _ := os.ReadFile(path)
		check(t, os.WriteFile(path, fmt.Appendf(old, "%d:%d:65536\n", lab.UID, subordinateBase), 0o644))
	}
	home, run := lab.Dir(t, lab.UID), lab.Dir(t, lab.UID)
	return func(args ...string) lab.Result {
		cmd := lab.Command(lab.UID, "podman", append([]string{"--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=none"}, args...)...)
		cmd.Dir, cmd.Env = home, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_RUNTIME_DIR=" + run}
		return lab.Run(t, cmd)
	}
}

func TestRootlessPodman(t *testing.T) {
	podman, work, dir, rootfs := rootlessPodman(t), lab.Dir(t, lab.UID), lab.Dir(t, lab.UID), lab.Dir(t, lab.UID)
	runc := lab.Tool(t, "runc")
	for _, cmd := range []*exec.Cmd{
		lab.Command(lab.UID, "install", "-D", lab.Cached(t, "engine/bin/busybox"), rootfs+"/bin/sh"),
		lab.Command(lab.UID, "mkdir", work+"/control", work+"/a"),
		lab.Command(lab.UID, lab.Ctl(t), "install", "runtime", "--daemon-json", dir+"/daemon.json", "--runc", runc, "--work-dir", work),
	} {
		lab.Start(t, cmd).Must()
	}
	job := func(runtime, tree string) {
		id := succeeds(t, podman("--runtime", runtime, "run", "--detach", "--network=none", asJob,
			"-v", tree+":/w", "-w", "/w", "--rootfs", rootfs, "/bin/sh", "-e", "-c", "sleep 1d"))
		succeeds(t, podman("--runtime", runtime, "exec", id, "/bin/sh", "-ec", "touch roots; mkdir -m 700 theirs; chown 1234:1234 theirs"))
		succeeds(t, podman("--runtime", runtime, "rm", "--force", "--time=0", id))
	}
	job(runc, work+"/control")
	lab.Equal(t, "control: owner", entry(t, work, "control/theirs").UID, subordinateBase+1233)
	job(dir+"/stepshim/stepshim-runtime", work+"/a")
	lab.WantHandedBack(t, work+"/a")
}
