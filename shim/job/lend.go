package job

import (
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
	// Whole trees become the user's, as a checkout must be. Only the UID changes there.
	Whole []string
	// In the trees of Directories no file changes, and the user can create and delete.
	Directories []string
	// Shared directories become the user's without their content, and the runner can
	// still write there.
	Shared []string
}

// Lend passes to user what the runner and lender own, and returns a function that
// undoes that. What is kept, or cannot be passed on, stays as it would be without stepshim.
func (j *Job) Lend(loan Loan, lender uint32, user inode.Owner) (undo func()) {
	var trees, back []handback.Tree
	for _, path := range slices.Concat(loan.Whole, loan.Directories) {
		if dir, _, err := inode.PinPath(path); err == nil {
			onlyDirectories := slices.Contains(loan.Directories, path)
			limits := handback.Limits{From: []uint32{j.r.Runner.UID, lender}, OwnerOnly: true, DirectoriesOnly: onlyDirectories}
			trees = append(trees, handback.Tree{Dir: dir, To: user, Limits: limits})
			limits.From, limits.DropsThatACL = []uint32{user.UID}, onlyDirectories
			back = append(back, handback.Tree{Dir: dir, To: dir.Owner, Limits: limits})
		}
	}
	options := handback.Options{Keep: j.excludes()}
	if j.r.Workspace != "" {
		listed, _ := keep.Listed(j.r.Workspace) // the hand-back says what is wrong with it
		options.Keep = append(options.Keep, listed...)
	}
	sharedBy := j.share(loan.Shared, user)
	handback.Run(trees, options, new(report.Tally))
	return func() {
		handback.Run(back, options, new(report.Tally))
		j.share(loan.Shared, sharedBy)
	}
}

// share gives user the directories at paths, and returns who had them.
func (j *Job) share(paths []string, user inode.Owner) (previous inode.Owner) {
	for _, path := range paths {
		if dir, _, err := inode.PinPath(path); err == nil {
			previous = dir.Owner
			_ = home.Share(&dir, user, j.r.Runner) // the step meets the error that it would have met without stepshim
			dir.Close()
		}
	}
	return previous
}
