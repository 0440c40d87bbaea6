package shield

import (
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) { Main(m) }

func TestProcesses(t *testing.T) {
	if comm, err := os.ReadFile("/proc/1/comm"); string(comm) != "tini\n" || os.Getppid() != 1 {
		t.Errorf("PID 1 is %q (%v) and the parent is %d, want tini as both", comm, err, os.Getppid())
	}
}

func TestNetwork(t *testing.T) {
	links, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range links {
		if up := l.Flags&net.FlagUp != 0; up != (l.Name == "lo") {
			t.Errorf("%s has flags %v, want only lo up", l.Name, l.Flags)
		}
	}
}

func TestFilesystems(t *testing.T) {
	var st unix.Statfs_t
	for _, dir := range []string{"/root", "/home"} {
		if err := unix.Statfs(dir, &st); err != nil || st.Flags&unix.ST_RDONLY == 0 {
			t.Errorf("%s is not read-only (%v)", dir, err)
		}
	}
	for dir, want := range map[string]int64{"/etc": unix.OVERLAYFS_SUPER_MAGIC, "/run": unix.TMPFS_MAGIC} {
		if err := unix.Statfs(dir, &st); err != nil || st.Type != want {
			t.Errorf("%s has type %#x (%v), want %#x", dir, st.Type, err, want)
		}
	}
	if info, err := os.Stat(os.TempDir()); err != nil || info.Mode().Perm() != 0o755 || os.TempDir() != Scratch() {
		t.Errorf("TMPDIR %s is not the scratch directory with mode 0755 (%v)", os.TempDir(), err)
	}
}
