package process

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"stepshim/shim/mechanisms/inode"
)

// Detached lists the processes that began in a span of time and have lost whoever started them, with
// their descendants of that span. It leaves out this process's ancestors, and all that belongs to a container.
func Detached(from uint64, span time.Duration) (found []Process) {
	all, _ := All() // Then none is found.
	ancestors := Ancestors()
	all = slices.DeleteFunc(all, func(p Process) bool {
		return p.Started < from || p.Started > from+uint64(span/tick)+1 || p.PID == os.Getpid() || slices.Contains(ancestors, p)
	})
	inContainer := map[int]bool{}
	for _, p := range all {
		if p.IsInInnerNamespace() {
			inContainer[p.PID], inContainer[p.Parent] = true, true
		}
	}
	found = withDescendants(all, func(p Process) bool { return p.Parent == os.Getpid() || adoptsOrphans(p.Parent) })
	return slices.DeleteFunc(found, func(p Process) bool { return inContainer[p.PID] })
}

// adoptsOrphans goes by the name for a user's own systemd, since the kernel does not show that setting.
func adoptsOrphans(pid int) bool { return pid == 1 || Process{PID: pid}.Name() == "systemd" }

// Name returns the name of p's program, and none of its arguments.
func (p Process) Name() string {
	name, _ := inode.ReadFile(p.Path("comm"))
	return strings.TrimSuffix(string(name), "\n")
}

// WorkingDirectories returns them by PID. hidden holds the other users' processes that share this
// one's cgroup, as those do that were started through sudo.
func WorkingDirectories(of []Process) (dirs map[int]string, hidden []Process) {
	dirs = map[int]string{}
	own, _ := inode.ReadFile("/proc/self/cgroup")
	for _, p := range of {
		dir, err := os.Readlink(p.Path("cwd"))
		if now, _ := Find(p.PID); err == nil && now.Started == p.Started {
			dirs[p.PID] = strings.TrimSuffix(dir, " (deleted)")
		} else if theirs, _ := inode.ReadFile(p.Path("cgroup")); errors.Is(err, fs.ErrPermission) && bytes.Equal(own, theirs) {
			hidden = append(hidden, p)
		}
	}
	return dirs, hidden
}
