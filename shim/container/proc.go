package container

import (
	"strconv"
	"strings"
	"sync"

	"stepshim/shim/inode"
	"stepshim/shim/process"
)

var initProcess = sync.OnceValue(func() process.Process {
	p, _ := process.Find(1) // hidepid can hide it
	return p
})

// Run tells one start of the container from another.
func Run() string {
	return strconv.FormatUint(pidNamespace(), 36) + "." + strconv.FormatUint(initProcess().Started, 36)
}

// Started returns when the container's first process started, or a little
// earlier. It returns 0 if that is hidden.
func Started() inode.Time {
	if initProcess().PID == 0 {
		return 0
	}
	return inode.Now().Add(-initProcess().Age())
}

// SourceOf returns which directory of its filesystem the mount that holds f
// shows, as proc_pid_mountinfo(5) spells it.
func SourceOf(f inode.File) string {
	table, _ := inode.ReadFile("/proc/self/mountinfo")
	id := strconv.FormatUint(f.Mount, 10)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[0] == id {
			return fields[3]
		}
	}
	return ""
}
