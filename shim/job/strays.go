package job

import (
	"maps"
	"slices"
	"time"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/process"
)

// noteProcesses finds the processes that began while the job was open, and still have their working
// directory in its trees. It stops none: one may be a deployment, or a person's.
func (k *keptList) noteProcesses(engine Controller) {
	j := k.j
	if j.r.Ticks == 0 || j.r.Boot != process.Boot() {
		return
	}
	open := time.Duration(j.r.Over - j.r.start())
	suspects := process.Detached(j.r.Ticks, open)
	dirs, hidden := process.WorkingDirectories(suspects)
	if len(hidden) > 0 && account.Self().UID != 0 {
		maps.Copy(dirs, engine.WorkingDirectories(hidden))
	}
	for _, p := range suspects {
		top, inTree := j.treeHolding(dirs[p.PID])
		if inTree && j.r.Trees[top].Origin != Guessed && !k.isAskedFor(dirs[p.PID]) {
			k.left = append(k.left, Leftover{Base: j.r.Base, Name: p.Name(), Process: process.MarkOf(p.PID), NeedsRoot: slices.Contains(hidden, p)})
		}
	}
}
