package container

import (
	"slices"
	"strconv"
	"strings"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// Run tells one start of the container from another. Each mounts /proc anew,
// which dates its top directory.
func Run() string {
	proc, _ := inode.StatPath("/proc")
	return strconv.FormatUint(pidNamespace(), 36) + "." + strconv.FormatInt(int64(proc.Changed), 36)
}

// Started returns when the container's first process started, or a little
// earlier. It returns 0 if hidepid hides that.
func Started() inode.Time {
	first, found := process.Find(1)
	if !found {
		return 0
	}
	return inode.Now().Add(-first.Age())
}

// EngineInits are the paths at which Docker and Podman mount the init that --init asks for.
var EngineInits = []string{"/sbin/docker-init", "/dev/init", "/run/podman-init"}

// IsThisOne reports whether this process runs in the container of that ID. Docker and Podman
// mount a container's /etc/hostname from a directory that is named after it.
func IsThisOne(id string) bool {
	return slices.ContainsFunc(Mounts(), func(m Mount) bool { return m.Point == "/etc/hostname" && strings.Contains(m.Source, "/"+id+"/") })
}
