package doctor

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"

	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/systems/github"
)

// Audit says what a neighbouring job on this host can read of a running job's.
type Audit struct {
	Channels []Channel `json:"channels"`
	// SameUID and OtherUID are the other runners that were found.
	SameUID  []string `json:"runners_with_same_uid"`
	OtherUID []string `json:"runners_with_other_uid"`
	HidePID  bool     `json:"hidepid"`
	// Docker says who can reach the engine, and so read everything.
	Docker string `json:"docker_socket"`
}

// Channel is one way of passing a secret, and who can read it there.
type Channel struct {
	Name string `json:"name"`
	// SameUID is a neighbour with the UID of the process that has the secret.
	SameUID  bool   `json:"same_uid"`
	OtherUID bool   `json:"other_uid"`
	Docker   bool   `json:"docker_socket"`
	Why      string `json:"why"`
}

func audit(r *github.Runner, e engine.Engine) Audit {
	a := Audit{HidePID: hidesProcesses(), Docker: socketAccess(e)}
	a.SameUID, a.OtherUID = neighbours(r)
	commandLines := "/proc has no hidepid, so every user sees them, containers' included"
	if a.HidePID {
		commandLines = "/proc has hidepid, which hides them from other users only"
	}
	a.Channels = []Channel{
		{Name: "command lines", SameUID: true, OtherUID: !a.HidePID, Docker: true, Why: commandLines},
		{Name: "environments", SameUID: true, Docker: true,
			Why: "a user can read its own processes', and the runner's docker client has each step's"},
		{Name: "private files", SameUID: true, Docker: true,
			Why: "the UID that the step runs as can reach them through /proc/PID/root"},
	}
	return a
}

func hidesProcesses() bool {
	mounts, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != "/proc", false })
	if len(mounts) == 0 {
		return false
	}
	return slices.ContainsFunc(strings.Split(mounts[len(mounts)-1].VFSOptions, ","), func(option string) bool {
		return strings.HasPrefix(option, "hidepid=") && option != "hidepid=0" && option != "hidepid=off"
	})
}

// neighbours finds the runners that are listening, or lie beside this one.
func neighbours(r *github.Runner) (same, other []string) {
	uids := map[string]uint32{}
	parent := filepath.Dir(r.Dir)
	siblings, _ := os.ReadDir(parent)
	for _, sibling := range siblings {
		if info, err := inode.StatPath(filepath.Join(parent, sibling.Name(), ".runner")); err == nil && sibling.IsDir() {
			uids[filepath.Join(parent, sibling.Name())] = info.Owner.UID
		}
	}
	for _, p := range github.Processes(github.Listener) {
		if info, err := inode.StatPath(p.Path("")); err == nil {
			uids[p.Dir] = info.Owner.UID
		}
	}
	delete(uids, r.Dir)
	same, other = []string{}, []string{}
	for _, dir := range slices.Sorted(maps.Keys(uids)) {
		if uids[dir] == r.Owner.UID {
			same = append(same, dir)
		} else {
			other = append(other, dir)
		}
	}
	return same, other
}

func socketAccess(e engine.Engine) string {
	if e.Client == nil {
		return "unknown: the engine was not reached"
	}
	socket, err := inode.StatPath(inode.Resolved(e.Socket()))
	if e.Socket() == "" || err != nil {
		return "whoever can reach " + e.DaemonHost()
	}
	const jobs = ", and every container job, since the runner mounts it"
	group := strconv.FormatUint(uint64(socket.Owner.GID), 10)
	if named, err := user.LookupGroupId(group); err == nil {
		group = named.Name
	}
	switch {
	case socket.Perm()&0o002 != 0:
		return "every user" + jobs
	case socket.Perm()&0o020 != 0:
		return fmt.Sprintf("UID %d, group %s%s", socket.Owner.UID, group, jobs)
	}
	return fmt.Sprintf("UID %d%s", socket.Owner.UID, jobs)
}

func (a Audit) write(w io.Writer) {
	yes := map[bool]string{true: "yes", false: "no"}
	line(w, "What a neighbouring job on this host can read while a job runs:")
	line(w, "  %-15s%-10s%-13s%s", "", "same UID", "another UID", "with the Docker socket")
	for _, c := range a.Channels {
		line(w, "  %-15s%-10s%-13s%s", c.Name, yes[c.SameUID], yes[c.OtherUID], yes[c.Docker])
	}
	line(w, "")
	for _, c := range a.Channels {
		line(w, "  %-15s%s", c.Name, c.Why)
	}
	line(w, "")
	line(w, "  Other runners with this runner's UID: %s", cmp.Or(strings.Join(a.SameUID, ", "), "none found"))
	line(w, "  Other runners with another UID: %s", cmp.Or(strings.Join(a.OtherUID, ", "), "none found"))
	line(w, "  The Docker socket is open to: %s", a.Docker)
}
