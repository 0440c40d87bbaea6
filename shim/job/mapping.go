package job

import (
	"errors"

	"stepshim/shim/mechanisms/gitindex"
	"stepshim/shim/mechanisms/handback"
	"stepshim/shim/mechanisms/inode"
)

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

// MapRepositories is for a job whose steps are about to see the runner's files in the directory
// at path as root's. Until the End, git's indexes there say so too.
func (j *Job) MapRepositories(runner inode.Owner, path string) {
	if j.note(record{MappedRepositories: map[string]inode.Owner{path: runner}}) == nil {
		gitindex.Renumber(path, runner, inode.Owner{})
	}
}

func (j *Job) unmapRepositories() {
	for path, runner := range j.r.MappedRepositories {
		gitindex.Renumber(path, inode.Owner{}, runner)
	}
}
