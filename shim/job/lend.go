package job

import (
	"errors"
	"slices"

	"stepshim/shim/mechanisms/handback"
	"stepshim/shim/mechanisms/home"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/report"
)

// Loan names the directories that a third user, who is neither root nor the runner, must
// be able to write. A hand-back takes all of it away again.
type Loan struct {
	// Whole trees become the user's, as a checkout must be. In those of Directories, no
	// file changes, which lets the user create and delete. Only the UID changes in either.
	Whole, Directories []string
	// Shared directories become the user's without their content, and the runner can
	// still write there.
	Shared []string
}

// Lend passes what the runner and previous own to user. What is kept, or cannot be
// passed on, stays as it would be without stepshim, and is not a failure.
func (j *Job) Lend(loan Loan, previous uint32, user inode.Owner) {
	kept := j.excludes()
	if j.r.Workspace != "" {
		listed, _ := keep.Listed(j.r.Workspace) // the hand-back says what is wrong with it
		kept = append(kept, listed...)
	}
	var trees []handback.Tree
	for _, path := range slices.Concat(loan.Whole, loan.Directories, loan.Shared) {
		dir, _, err := inode.PinPath(path)
		if err != nil {
			continue
		}
		defer dir.Close()
		limits := handback.Limits{From: []uint32{j.r.Runner.UID, previous}, OwnerOnly: true, DirectoriesOnly: slices.Contains(loan.Directories, path)}
		if !slices.Contains(loan.Shared, path) {
			trees = append(trees, handback.Tree{Dir: dir, To: user, Limits: limits})
		} else if slices.Contains(limits.From, dir.Owner.UID) {
			_ = home.Share(&dir, user, j.r.Runner)
		}
	}
	handback.Run(trees, handback.Options{Keep: kept}, new(report.Tally))
}

// ReadyForMapping replaces root's user and group by the runner's, in the directories at
// paths. Nobody could change such entries through a mount that shows the runner as root.
func (j *Job) ReadyForMapping(runner inode.Owner, paths []string) error {
	var c Cleanup
	for _, path := range paths {
		info, _ := inode.StatPath(path)
		c.Trees = append(c.Trees, Handback{Path: path, ID: info.ID, To: runner, Limits: handback.Limits{From: []uint32{0}, RootsGroup: true}})
	}
	out := new(Outcome)
	return errors.Join(c.Run(out), out.Err())
}
