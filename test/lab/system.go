package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// dropFileRights acts on the calling thread alone, as these wrappers do.
func dropFileRights(uid int) error {
	return errors.Join(unix.Setgroups(nil), unix.Setfsgid(uid), unix.Setfsuid(uid))
}

// mountsBelow lists the mount points at or under dir, oldest first.
func mountsBelow(dir string) ([]string, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var points []string
	for line := range strings.Lines(string(table)) {
		if point := unescape.Replace(strings.Split(line, " ")[4]); strings.HasPrefix(point+"/", dir+"/") {
			points = append(points, point)
		}
	}
	return points, err
}

func unmountBelow(dir string) error {
	points, err := mountsBelow(dir)
	for _, point := range slices.Backward(points) {
		// EINVAL and ENOENT: it went along with another.
		if e := unix.Unmount(point, unix.MNT_DETACH); e != nil && !errors.Is(e, unix.EINVAL) && !errors.Is(e, unix.ENOENT) {
			err = errors.Join(err, &fs.PathError{Op: "unmount", Path: point, Err: e})
		}
	}
	return err
}

func bindReadOnly(source, target string) error {
	err := unix.Mount(source, target, "", unix.MS_BIND, "")
	if err == nil {
		err = unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	}
	if err != nil {
		return &fs.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}

// processesWith lists the shield's processes whose /proc file, such as environ, contains text.
func processesWith(file, text string) []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)); strings.Contains(string(data), text) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// killAll kills the processes that processesWith finds, until all have exited.
func killAll(file, text string) {
	for killAndWait(processesWith(file, text)) {
	}
}

// killAndWait reports whether any of the processes was still alive.
func killAndWait(pids []int) (alive bool) {
	var dying []unix.PollFd
	for _, pid := range pids {
		fd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			continue
		}
		defer unix.Close(fd)
		exited := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		if n, _ := unix.Poll(exited, 0); n <= 0 && unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) == nil {
			dying = append(dying, exited...)
		}
	}
	for i := range dying {
		// Bounded, since a container's init waits for processes that only the next round finds.
		_, _ = unix.Poll(dying[i:i+1], 1000)
	}
	return len(dying) > 0
}
