package inside

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/private"
	"stepshim/shim/mechanisms/remove"
)

// storeSecrets keeps private inputs in memory if the container has some of its
// own, and else in the job's directory. They last as long as this step.
func (c *call) storeSecrets() error {
	if len(c.Secrets) == 0 {
		return nil
	}
	defer c.Secrets.Forget()
	name := private.NewName()
	err := c.job.NoteSecrets(name)
	switch {
	case err != nil, c.storeInMemory(name) == nil:
	case c.Layout.Workspace != "" && inode.Within(c.job.Dir.Path, c.Layout.Workspace):
		err = errors.New("the container has no /dev/shm to use, and --home lies in the workspace")
	default:
		err = c.Secrets.Store(*c.job.Dir, name, c.Account.Owner, &c.Env)
	}
	if err != nil {
		return fmt.Errorf("store private inputs: %w", err)
	}
	return nil
}

func (c *call) storeInMemory(name string) error {
	memory, err := inode.OpenPath(private.Memory)
	if err != nil {
		return err
	}
	defer memory.Close()
	if !container.Private(memory) || container.FilesystemOf(memory.File) != unix.TMPFS_MAGIC {
		return errors.ErrUnsupported
	}
	if err = c.Secrets.Store(memory, name, c.Account.Owner, &c.Env); err != nil {
		remove.Tree(memory, name, &c.job.Outcome().Tally)
	}
	return err
}
