package settings

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/inode"
)

// Usage is the text of --help.
const Usage = `stepshim gives a CI job a clean start, and leaves the runner clean.

Usage:
  stepshim [flags] -- CMD...        run a whole job, as ENTRYPOINT or PID 1
  stepshim exec [flags] -- CMD...   run one step of a job
  stepshim finish [flags]           end the job that exec steps ran in
  stepshim copy DIR                 copy this program into DIR, such as a volume

Flags:
  --umask MODE          the command's umask (default 0022)
  --output DIR          a tree to hand back, beside the detected ones; repeatable
  --exclude PATH        leave this out of the hand-back; repeatable
  --owner UID:GID       whom to hand back to (default: the tree's owner)
  --home DIR|keep       where job homes live, or leave HOME alone
  --seed-home           bring the image's home along where the runner chose HOME
  --job ID              which job, in a container that serves several
  --cache DIR           keep the caches of build tools here between jobs
  --cache-scope NAME    who shares a cache (default: jobs of one repository)
  --user USER[:GROUP]   run the command as this user; "owner" is the runner
  --private-env NAME    move $NAME into a file, named by $NAME_FILE; repeatable
  --private-stdin NAME  the same, from standard input
  --grace DURATION      between TERM and KILL for leftover processes (default 2s)
  --signal-child        forward signals to the command, not to its whole group
  --strict              fail when the clean-up was incomplete
  --disable             do nothing but run the command
  --help, --version

Each flag has a variable, such as STEPSHIM_UMASK for --umask. The flag wins.
In a variable, separate paths with ":" and names with ",".

Exit status: the command's own; 128+n after signal n; 127 not found;
126 not executable; 125 a failure of stepshim itself.
`

type option struct {
	name       string
	isSwitch   bool
	secret     bool
	separators string // between the values in a variable
	set        func(*Settings, string) error
}

var options = []option{
	{name: "umask", set: setUmask},
	{name: "output", separators: pathSeparators, set: func(s *Settings, v string) error { return addPath(&s.Outputs, v) }},
	{name: "exclude", separators: pathSeparators, set: func(s *Settings, v string) error { return addPath(&s.Excludes, v) }},
	{name: "owner", set: setOwner},
	{name: "home", set: setHome},
	{name: "seed-home", isSwitch: true, set: func(s *Settings, v string) error { return setSwitch(&s.SeedHome, v) }},
	{name: "job", set: func(s *Settings, v string) error { s.Job = v; return nil }},
	{name: "cache", set: func(s *Settings, v string) (err error) { s.Cache, err = absolute(v); return err }},
	{name: "cache-scope", set: func(s *Settings, v string) error { s.CacheScope = v; return nil }},
	{name: "user", set: func(s *Settings, v string) error { s.User = v; return nil }},
	{name: "private-env", secret: true, separators: ",: \n", set: addPrivateEnv},
	{name: "private-stdin", secret: true, set: func(s *Settings, v string) error { s.PrivateStdin = v; return checkName(v) }},
	{name: "grace", set: setGrace},
	{name: "signal-child", isSwitch: true, set: func(s *Settings, v string) error { return setSwitch(&s.SignalChild, v) }},
	{name: "strict", isSwitch: true, set: func(s *Settings, v string) error { return setSwitch(&s.Strict, v) }},
	{name: "disable", isSwitch: true, set: func(s *Settings, v string) error { return setSwitch(&s.Disable, v) }},
	{name: "ended-by", set: setEnder},
	{name: "image-user", set: func(s *Settings, v string) error { s.ImageUser = v; return nil }},
	{name: "lifeline", isSwitch: true, set: func(s *Settings, v string) error { return setSwitch(&s.Lifeline, v) }},
}

func setUmask(s *Settings, value string) error {
	mask, err := strconv.ParseUint(strings.TrimPrefix(value, "0o"), 8, 9)
	if err != nil {
		return errors.New("want an octal mode from 0000 to 0777")
	}
	s.Umask = new(int(mask))
	return nil
}

func setOwner(s *Settings, value string) error {
	owner, err := account.ParseOwner(value)
	s.Owner = &owner
	return err
}

func absolute(value string) (string, error) {
	path, err := inode.Abs(value)
	if path == "/" {
		err = errors.New("the root directory is never a job's")
	} else if !utf8.ValidString(path) {
		err = errors.New("the path is not UTF-8")
	}
	return path, err
}

func addPath(paths *[]string, value string) error {
	path, err := absolute(value)
	*paths = append(*paths, path)
	return err
}

func setHome(s *Settings, value string) (err error) {
	if s.Home = value; value != KeepHome {
		s.Home, err = absolute(value)
	}
	return err
}

func checkName(name string) error {
	const digits = "0123456789"
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_" + digits
	if len(name) > 200 || strings.Trim(name, allowed) != "" || strings.Contains(digits, name[:1]) {
		return errors.New("want the name of a variable, not its value")
	}
	return nil
}

func addPrivateEnv(s *Settings, name string) error {
	if !slices.Contains(s.PrivateEnv, name) {
		s.PrivateEnv = append(s.PrivateEnv, name)
	}
	return checkName(name)
}

func setGrace(s *Settings, value string) (err error) {
	if strings.Trim(value, "0123456789.") == "" { // seconds, as docker stop takes them
		value += "s"
	}
	if s.Grace, err = time.ParseDuration(value); err != nil || s.Grace < 0 {
		return errors.New("want a duration, such as 500ms or 5s")
	}
	return nil
}

func setSwitch(on *bool, value string) error {
	switch strings.ToLower(value) {
	case "1", "true", "yes", "on":
		*on = true
	case "0", "false", "no", "off":
		*on = false
	default:
		return errors.New("want true or false")
	}
	return nil
}

func setEnder(s *Settings, value string) error {
	if s.EndedBy = Ender(value); !slices.Contains([]Ender{ByFinish, ByHost, ByHostLater}, s.EndedBy) {
		return errors.New("want finish")
	}
	return nil
}
