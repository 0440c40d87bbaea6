package inside

import (
	"cmp"
	"errors"
	"os"

	"stepshim/shim/mechanisms/account"
)

// pointPasswd makes ssh and Java, which go by the passwd entry, find a HOME that
// was moved. Jobs that share a container may share a UID, so there it cannot follow.
func (c *call) pointPasswd() error {
	sharesContainer := c.job.Name() != containersJob && (c.Job != "" || c.isWhole() && os.Getpid() != 1)
	if sharesContainer {
		return c.listUser("/") // Java takes this for "use $HOME"
	}
	if c.Account.Home == c.home.Path || account.Self().UID != 0 {
		return nil
	}
	if err := c.job.NotePasswdHome(c.Account.UID, cmp.Or(c.Account.Home, "/")); err != nil {
		return err
	}
	return c.setPasswdHome(c.home.Path)
}

// listUser adds a passwd entry for a user that --user chose and that has none. ssh
// refuses to run without.
func (c *call) listUser(home string) error {
	if c.Account.Listed || c.User == "" {
		return nil
	}
	return c.setPasswdHome(cmp.Or(home, "/"))
}

func (c *call) setPasswdHome(path string) error {
	if err := account.SetHome(c.Account, path); !errors.Is(err, account.ErrNotOurs) {
		return err
	}
	return nil
}
