package job

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
)

// A Leftover is something of a job's that can break the next one, and that is not stepshim's to remove.
// It is a process, a container that has exited and still has its name, or a mount.
type Leftover struct {
	Base string
	// Name is that of the process's program or of the container, or the mount point.
	Name      string
	Process   process.Mark `json:",omitzero"`
	Container string       `json:",omitzero"`
	// NeedsRoot says that the process is another user's.
	NeedsRoot bool `json:",omitzero"`
}

// Topic returns "processes", "containers" or "mounts".
func (l Leftover) Topic() string {
	switch {
	case l.Process.PID != 0:
		return "processes"
	case l.Container != "":
		return "containers"
	}
	return "mounts"
}

func (l Leftover) String() string {
	switch {
	case l.Process.PID != 0:
		return fmt.Sprintf("the process %d, %q, began during a job and still works in its directories", l.Process.PID, l.Name)
	case l.Container != "":
		return "a job that failed has left the container " + l.Name + ", so that name is taken"
	}
	return fmt.Sprintf("something is mounted on %q, which keeps the runner from deleting it", l.Name)
}

// Cure says how to be rid of it.
func (l Leftover) Cure() string {
	switch {
	case l.NeedsRoot:
		return fmt.Sprintf("if it is not wanted, run `sudo kill %d`", l.Process.PID)
	case l.Process.PID != 0:
		return fmt.Sprintf("if it is not wanted, run `kill %d`", l.Process.PID)
	case l.Container != "":
		return "if it is not wanted, run `docker rm " + l.Name + "`"
	}
	return "run `sudo umount " + report.ShellWord(l.Name) + "`, or list it in " + keep.FileName
}

// leftoversFile lists the processes and containers among them, which only the job that left them can tell from others.
const leftoversFile = "leftovers.json"

// leftovers returns those of these directories that are still there. It first stores what this job leaves.
func (k *keptList) leftovers() []Leftover {
	s := k.j.store
	isGone := func(l Leftover) bool {
		if l.Container != "" {
			return k.listed && !k.exited[l.Container]
		}
		return !l.Process.Runs()
	}
	all := s.readLeftovers()
	if len(k.left) > 0 && s.Lock(unix.LOCK_EX) == nil {
		all = slices.DeleteFunc(s.readLeftovers(), func(l Leftover) bool { return isGone(l) || slices.ContainsFunc(k.left, l.is) })
		all = append(all, k.left...)
		_ = s.write(leftoversFile, formatLine(all)) // This job's line in the log still names them.
		_ = s.Lock(unix.LOCK_UN)
	}
	all = slices.DeleteFunc(all, func(l Leftover) bool { return isGone(l) || !k.j.r.overlaps(l.Base) })
	return append(append([]Leftover{}, all...), k.mounts()...) // An empty list replaces an earlier one, where nil would not.
}

func (l Leftover) is(other Leftover) bool {
	return l.Process.PID == other.Process.PID && l.Container == other.Container
}

func (s *Store) readLeftovers() (all []Leftover) {
	text, _ := s.ReadFile(leftoversFile)
	_ = json.Unmarshal(text, &all) // It is replaced whole, so it is valid or missing.
	return all
}

// mounts returns those inside the directories that a job must be able to empty, the latest first.
func (k *keptList) mounts() (found []Leftover) {
	tops := append([]string{k.j.r.PerJob.Temp, k.j.r.PerJob.Actions}, k.workspaces...)
	for _, workspace := range k.workspaces {
		repository, _ := k.j.treeHolding(workspace)
		tops = append(tops, repository)
	}
	for _, m := range slices.Backward(container.CurrentMounts()) {
		isInside := slices.ContainsFunc(tops, func(top string) bool { return top != "" && inode.Within(m.Point, top) })
		isOperatorsDisk := slices.Contains(tops, m.Point) && m.Has("rw")
		if isInside && !isOperatorsDisk && !k.isAskedFor(m.Point) {
			found = append(found, Leftover{Base: k.j.r.Base, Name: m.Point})
		}
	}
	return found
}

// isAskedFor reports whether the user has asked to keep path.
func (k *keptList) isAskedFor(path string) bool {
	rules := k.j.excludes()
	for _, entry := range k.entries {
		if entry.Why == OnRequest {
			rules = append(rules, entry.Rules...)
		}
	}
	for _, workspace := range k.workspaces {
		listed, _ := keep.Listed(workspace) // The hand-back says what is wrong with it.
		rules = append(rules, listed...)
	}
	return slices.ContainsFunc(rules, func(rule keep.Rule) bool { return inode.Within(path, rule.Path) })
}

// noteTakenName is for a container that stays. A job that succeeds must free its names itself to pass
// twice, and a name that has the number of its run is never wanted again.
func (k *keptList) noteTakenName(c Container, s standing) {
	isUnique := k.j.r.RunID != "" && strings.Contains(c.Name, k.j.r.RunID)
	if s.named && !isUnique && !s.autoRemove && !c.Running && !k.j.succeeded() {
		k.left = append(k.left, Leftover{Base: k.j.r.Base, Name: c.Name, Container: c.ID})
	}
}

func (j *Job) succeeded() bool { return j.r.Result != Failed && j.r.Result != CutShort }
