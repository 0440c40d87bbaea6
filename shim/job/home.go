package job

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"stepshim/shim/account"
	"stepshim/shim/ci"
	"stepshim/shim/container"
	"stepshim/shim/handback"
	"stepshim/shim/home"
	"stepshim/shim/inode"
	"stepshim/shim/jobdir"
	"stepshim/shim/settings"
)

// prepareHome chooses the job's HOME, makes it the user's, and points the
// environment and the passwd entry at it.
func (j *job) prepareHome() error {
	old := j.oldHomes()
	isNew, err := j.chooseHome()
	if j.home == nil {
		if j.User != "" && j.user.Listed && j.Home != settings.KeepHome {
			j.env.Set("HOME", j.user.Home)
		}
		return errors.Join(err, j.listUser(j.env.Get("HOME")))
	}
	home.Move(&j.env, j.home.Path, old)
	if !isNew {
		return err
	}
	// What a Docker action's image has at home must not turn up in other steps.
	if j.home == j.layout.Home && j.isAction() {
		if slices.ContainsFunc(old, hasSubdirectory) {
			return errors.Join(err, j.listUser(j.home.Path))
		}
		old = nil
	}
	seed := home.Seed{User: j.user.Owner, WorkingDir: j.cwd}
	if j.home == j.layout.Home {
		seed.Guest, seed.Skip = j.homeGuest(), home.Caches
	}
	for _, path := range old {
		err = errors.Join(err, seed.Fill(*j.home, path))
	}
	return errors.Join(err, j.pointPasswd())
}

// oldHomes returns where the command's tools would have looked without the shim.
func (j *job) oldHomes() (homes []string) {
	candidates := []string{j.env.Get("HOME"), j.user.Home}
	if j.user.UID != account.Self().UID {
		candidates = candidates[1:]
	}
	if j.dir != nil { // an earlier step has changed the entry, and Docker's HOME with it
		for _, line := range j.dir.State.All(keyPasswd, 2) {
			if line[0] == j.uid() {
				candidates = append(candidates, line[1])
			}
		}
	}
	for _, path := range candidates {
		path = filepath.Clean(path)
		ours := path == ci.GitHubHome || j.dir != nil && inode.Within(path, filepath.Dir(j.dir.Path))
		if filepath.IsAbs(path) && path != "/" && !ours && !slices.Contains(homes, path) {
			homes = append(homes, path)
		}
	}
	return homes
}

func (j *job) uid() string { return strconv.FormatUint(uint64(j.user.UID), 10) }

func hasSubdirectory(path string) bool {
	dir, err := inode.OpenPath(path) // os.ReadDir would link in the poller and a sort
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Names()
	return slices.ContainsFunc(names, func(name string) bool {
		info, err := dir.Stat(name)
		return err == nil && info.IsDir()
	})
}

// isAction reports whether this container is only one step of a GitHub job.
func (j *job) isAction() bool { return j.Mode == settings.Whole && j.layout.Work == nil }

// chooseHome sets j.home, and reports whether that is new to the user.
func (j *job) chooseHome() (isNew bool, err error) {
	switch {
	case j.Home == settings.KeepHome:
		return false, nil
	case j.usesRunnersHome():
		if isNew, err = j.claimRunnersHome(); errors.Is(err, unix.EPERM) {
			j.warnOnce("%s stays the runner's: %v. Cure: give the container CAP_CHOWN and CAP_FOWNER.", ci.GitHubHome, err)
			err = nil
		}
		if j.canWrite(j.layout.Home.File) {
			j.home = j.layout.Home
			return isNew, err
		}
	case j.Home == "" && j.Job == "" && (j.homeIsMounted() || j.workflowChoseHome()):
		return false, nil
	}
	if j.dir == nil {
		return false, err
	}
	_, missing := j.dir.Stat("home")
	dir, err := j.dir.Ensure("home", 0o700)
	if err != nil {
		return false, err
	}
	j.home = &dir
	isNew = missing != nil || j.fresh() || j.mustTakeOver(dir)
	if j.mustTakeOver(dir) {
		j.takeOver(j.home)
	}
	return isNew, nil
}

// usesRunnersHome reports whether the job's HOME is the one that GitHub mounts.
// A job within the container's job, or one whose HOME was moved, has its own.
func (j *job) usesRunnersHome() bool {
	if j.layout.Home == nil || j.Home != "" || j.Job != "" {
		return false
	}
	inner := j.Mode == settings.Whole && j.layout.Work != nil && os.Getpid() != 1 && os.Getppid() != 1
	return !inner && (j.Mode == settings.Finish || j.env.Get("HOME") == ci.GitHubHome)
}

// workflowChoseHome reports whether a step has set HOME, against the runner's choice.
func (j *job) workflowChoseHome() bool {
	return j.layout.Work != nil && j.layout.Home != nil && j.env.Get("HOME") != ci.GitHubHome
}

// homeIsMounted reports whether the user has given the container a HOME, which
// then is meant to be written to and to last.
func (j *job) homeIsMounted() bool {
	path := j.env.Get("HOME")
	if j.user.UID != account.Self().UID {
		path = j.user.Home
	}
	dir, err := inode.OpenPath(path)
	for parent := path; errors.Is(err, unix.ENOENT) && filepath.IsAbs(parent); { // the command may create it
		parent = filepath.Dir(parent)
		dir, err = inode.OpenPath(parent)
	}
	if err != nil {
		return false
	}
	defer dir.Close()
	ours := j.dir != nil && inode.Within(path, filepath.Dir(j.dir.Path))
	return container.Inside() && container.Mounted(dir.File) && !ours
}

// mustTakeOver reports whether the command could not use dir as it is.
func (j *job) mustTakeOver(dir inode.Dir) bool {
	return account.Self().UID == 0 && j.user.UID != 0 && dir.Owner.UID != j.user.UID
}

// takeOver gives a HOME and its content to the command's user.
func (j *job) takeOver(dir *inode.Dir) {
	handback.Run([]handback.Tree{{Dir: *dir, To: j.user.Owner}}, handback.Options{}, &j.tally)
	_ = dir.Refresh() // the walk would have reported a failure
}

// homeGuest returns the runner's UID if it must keep a way into HOME. Unless
// the host will end the job, a HOME that it could not list would stop all its
// later wipes.
func (j *job) homeGuest() *uint32 {
	if j.EndedBy == settings.ByHost || j.EndedBy == settings.ByHook || j.layout.RunnerErr != nil {
		return nil
	}
	return &j.layout.Runner.UID
}

func (j *job) claimRunnersHome() (isNew bool, err error) {
	dir, self := j.layout.Home, account.Self().UID
	unclaimed := dir.Owner.UID == j.layout.Runner.UID
	switch {
	case !j.fresh() && !j.mustTakeOver(*dir):
		return false, nil
	case self != 0 && dir.Owner.UID != self, errors.Is(j.layout.RunnerErr, container.ErrUnmapped):
		return true, nil
	case j.isAction() && (j.EndedBy == settings.ByHost || j.EndedBy == settings.ByFinish || !unclaimed):
		// HOME is the job container's, and stays so.
		if j.mustTakeOver(*dir) {
			err = home.Admit(dir, j.user.UID)
		}
		return true, err
	}
	j.visiting = j.isAction() && j.layout.RunnerErr == nil
	lent := unclaimed && dir.Owner.UID != j.user.UID && dir.Perm() == 0o700 // to the runner, by an earlier action
	err = home.Claim(dir, j.user.Owner, j.homeGuest())
	if err == nil && dir.Owner.UID == j.user.UID && (lent || self == 0 && j.user.UID != 0) {
		j.takeOver(dir)
	}
	return true, err
}

// pointPasswd makes ssh and Java, which go by the passwd entry, find HOME. Jobs
// that share a container may share a UID, so there the entry cannot follow.
func (j *job) pointPasswd() error {
	if j.dir == nil || filepath.Base(j.dir.Path) != "job" && (j.Job != "" || os.Getpid() != 1 && j.endsJob()) {
		return j.listUser("/") // Java takes this for "use $HOME"
	}
	if j.user.Home == j.home.Path || account.Self().UID != 0 {
		return nil
	}
	if !j.dir.State.Has(keyPasswd, j.uid()) {
		if err := j.dir.State.Add(keyPasswd, j.uid(), cmp.Or(j.user.Home, "/")); err != nil {
			return err
		}
	}
	return j.setPasswdHome(j.home.Path)
}

// listUser adds a passwd entry for a user that has none. ssh refuses to run without.
func (j *job) listUser(home string) error {
	if j.user.Listed {
		return nil
	}
	return j.setPasswdHome(cmp.Or(home, "/"))
}

func (j *job) setPasswdHome(path string) error {
	if err := account.SetHome(j.user, path); !errors.Is(err, account.ErrNotOurs) {
		return err
	}
	return nil
}

// restorePasswd undoes pointPasswd.
func restorePasswd(state *jobdir.Record) {
	for _, line := range state.All(keyPasswd, 2) {
		if uid, ok := account.ParseID(line[0]); ok {
			user := account.Database{}.Lookup(inode.Owner{UID: uid, GID: uid})
			_ = account.SetHome(user, line[1]) // the next job of this container sets it again
		}
	}
}

// adoptHome finds the HOME that an outer shim has made.
func (j *job) adoptHome() {
	path := j.env.Get("HOME")
	if path != ci.GitHubHome && path != j.env.Get(jobdir.Variable)+"/home" {
		return
	}
	dir, err := inode.OpenPath(path)
	if err != nil {
		return
	}
	if j.home = &dir; j.mustTakeOver(dir) {
		j.takeOver(j.home)
	}
	if j.User != "" {
		if err := j.listUser(path); err != nil {
			j.warnOnce("%v", err)
		}
	}
}
