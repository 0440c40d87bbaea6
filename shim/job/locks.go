package job

import (
	"cmp"

	"stepshim/shim/mechanisms/git"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/remove"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/walk"
)

// locksAfter returns the time from which git's locks are a dead git's of this job, or 0 if
// none is. In a person's own directory, they may be that person's.
func (j *Job) locksAfter() inode.Time {
	isPersons := j.r.Trees[j.r.Workspace].Origin == Project && j.r.Repository == ""
	if j.r.Result != CutShort || !j.r.Hooked || isPersons {
		return 0
	}
	return j.r.start()
}

// removeLocks removes the locks that git has made in the workspaces while the job was open.
func (c Cleanup) removeLocks(out *Outcome) {
	for _, workspace := range c.Workspaces {
		dir, _, err := inode.PinPath(workspace)
		if err != nil {
			continue
		}
		kept := keep.For(workspace, c.Runner.UID, fromDeletion(c.Keep))
		out.Unlocked.Merge(remove.Sweep(dir, func(at walk.Location, info *inode.Info) remove.Verdict {
			born := cmp.Or(info.Born, info.Changed)
			switch {
			case kept.Holds(at, info):
				return remove.Keep
			case !info.IsDir() && git.IsLock(at) && !born.SurelyBefore(c.LocksAfter) && born <= c.LocksBefore:
				return remove.Stale
			}
			return remove.Search
		}, new(report.Tally))) // Doctor names a lock that stays.
		dir.Close()
	}
}
