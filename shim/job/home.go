package job

import (
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/handback"
	"stepshim/shim/mechanisms/home"
	"stepshim/shim/mechanisms/inode"
)

// ProvideHome readies the HOME that the runner made for a step that runs as user.
// It becomes that user's, content and all, unless another container of the job is
// using it. Either way the runner keeps its access, and nobody else gains any.
func (j *Job) ProvideHome(dir *inode.Dir, user inode.Owner, inUse bool) error {
	if inUse {
		if user.UID == 0 || user.UID == dir.Owner.UID {
			return nil
		}
		return home.Admit(dir, user.UID)
	}
	err := home.Claim(dir, user, j.r.Runner)
	if err == nil && dir.Owner.UID == user.UID && account.Self().UID == 0 {
		j.TakeOver(dir, user)
	}
	return err
}

// TakeOver gives user a HOME and what earlier steps left in it. Tools such as
// Bazel refuse another user's directories, even as root.
func (j *Job) TakeOver(dir *inode.Dir, user inode.Owner) {
	handback.Run([]handback.Tree{{Dir: *dir, To: user}}, handback.Options{}, &j.Outcome().Tally)
	_ = dir.Refresh() // the walk would have reported a failure
}

// emptyHostHome leaves only what is kept there.
func (c Cleanup) emptyHostHome(out *Outcome) error {
	switch {
	case c.HostHome == "":
	case c.Unprivileged && holdsForeign(c.HostHome, c.Keep):
		return errNeedsRoot
	default:
		c.sweep(c.HostHome, Sweep{}, out)
	}
	return nil
}
