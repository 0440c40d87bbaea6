package shield

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

// becomeInit furnishes the new namespaces and replaces itself with tini. It returns only to fail.
func becomeInit(scratch string) error {
	// Set here, since the setting belongs to a thread and only the one that execs survives.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return fmt.Errorf("set parent-death signal: %w", err)
	}
	tini, err := exec.LookPath("tini")
	if err != nil {
		return fmt.Errorf("%w; run test/setup.sh", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, step := range []func() error{mountFresh, protectHomes, overlayAll, reenterDir, raiseLoopback} {
		if err := step(); err != nil {
			return err
		}
	}
	if err := errors.Join(os.WriteFile(marker, []byte(scratch), 0o644), os.Unsetenv(stageEnv)); err != nil {
		return err
	}
	err = unix.Exec(tini, append([]string{"tini", "--", self}, os.Args[1:]...), os.Environ())
	return fmt.Errorf("exec %s: %w", tini, err)
}

func mount(source, target, fstype string, flags uintptr, data string) error {
	if err := unix.Mount(source, target, fstype, flags, data); err != nil {
		return &fs.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}

func mountFresh() error {
	// Alone and first: if it failed, the other mounts would reach the machine.
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return errors.Join(
		mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		mount("tmpfs", "/run", "tmpfs", 0, "mode=755"),
		mount("tmpfs", "/dev/shm", "tmpfs", 0, "mode=1777"),
	)
}

func protectHomes() error {
	for _, dir := range []string{"/root", "/home"} {
		if err := mount(dir, dir, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
			return err
		}
		attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
		if err := unix.MountSetattr(unix.AT_FDCWD, dir, unix.AT_RECURSIVE, &attr); err != nil {
			return &fs.PathError{Op: "make read-only", Path: dir, Err: err}
		}
	}
	return nil
}

// overlayAll includes Go's build cache because go build fails on a read-only one.
func overlayAll() error {
	if err := overlay("/etc"); err != nil {
		return err
	}
	cache, _ := os.UserCacheDir()
	cache = filepath.Join(cache, "go-build")
	if _, err := os.Stat(cache); err == nil {
		return overlay(cache)
	}
	return os.Setenv("GOCACHE", filepath.Join(os.TempDir(), "go-build"))
}

func overlay(dir string) error {
	layers := filepath.Join(filepath.Dir(marker), filepath.Base(dir))
	if err := errors.Join(os.MkdirAll(layers+"/upper", 0o755), os.MkdirAll(layers+"/work", 0o755)); err != nil {
		return err
	}
	return mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", dir, layers))
}

// reenterDir moves a working directory inside a home off the writable mount that is now covered.
func reenterDir() error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	return os.Chdir(dir)
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("raise lo: %w", err)
	}
	defer unix.Close(fd)
	req, _ := unix.NewIfreq("lo") // It fails only for a long name.
	req.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, req); err != nil {
		return fmt.Errorf("raise lo: %w", err)
	}
	return nil
}
