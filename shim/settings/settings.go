// Package settings reads stepshim's command line and STEPSHIM_* variables.
// Every flag has a variable, and the flag wins. A bad value is an error that
// names its source; nothing here changes anything.
package settings

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// Mode is the first word of the command line.
type Mode string

// The modes. Those after Copy are for stepshim's own images and host tool.
const (
	Whole  Mode = ""       // run a whole job
	Exec   Mode = "exec"   // run one step
	Finish Mode = "finish" // end the job of the steps
	Copy   Mode = "copy"   // copy this program into a directory
	Begin  Mode = "begin"  // prepare the job, and run nothing
	Idle   Mode = "idle"   // be the PID 1 of a container that runs steps
	Hold   Mode = "hold"   // keep standard input open, and so its lock
)

// Ender is what has promised to end a job, so that its steps need not.
type Ender string

// The values of --ended-by.
const (
	ByNobody Ender = ""
	// ByFinish is a later `stepshim finish` in the same container.
	ByFinish Ender = "finish"
	// ByHost is stepshimctl, once the container has gone.
	ByHost Ender = "host"
	// ByHostLater is stepshimctl too, but only after further steps on the host.
	ByHostLater Ender = "host-later"
)

// MountedDir holds what stepshimctl mounts into a job's containers.
const MountedDir = "/.stepshim"

// MountedShim is where it mounts the shim.
const MountedShim = MountedDir + "/stepshim"

// MountedCache is where it mounts the cache.
const MountedCache = MountedDir + "/cache"

// Ready is the line with which a job container's PID 1 tells stepshimctl that it runs.
const Ready = "stepshim is ready"

// KeepHome is the value of --home that leaves HOME alone.
const KeepHome = "keep"

// Settings is one invocation.
type Settings struct {
	Mode    Mode
	Command []string

	Umask        *int
	Outputs      []string
	Excludes     []string
	Owner        *inode.Owner
	Home         string
	SeedHome     bool
	Job          string
	Cache        string
	CacheScope   string
	User         string
	PrivateEnv   []string
	PrivateStdin string
	Grace        time.Duration
	Strict       bool
	SignalChild  bool
	EndedBy      Ender
	// ImageUser is the user that Docker would have chosen, had the host tool not
	// started the shim as root.
	ImageUser string
	// Lifeline says that standard input leads to a client on the host, and is not the command's.
	Lifeline bool
	Disable  bool

	// Ignored says why each variable that has no effect has none.
	Ignored []error
}

// Requests for text instead of a job.
var (
	ErrHelp    = flag.ErrHelp
	ErrVersion = errors.New("version requested")
)

const prefix = "STEPSHIM_"

// RunnerVariable is how stepshimctl tells the shim who the runner is. It is no setting.
const RunnerVariable = prefix + "RUNNER_IDS"

// The shim sets these variables, which are no settings.
const (
	JobDirVariable   = prefix + "JOB_DIR"
	JobBeganVariable = prefix + "JOB_BEGAN"
)

// Variable returns the name of the variable that stands for a flag.
func Variable(flagName string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(flagName, "-", "_"))
}

// Parse reads args, which lack the program's name, and then env.
func Parse(args []string, env process.Env) (*Settings, error) {
	s := &Settings{Grace: 2 * time.Second}
	if len(args) > 0 && slices.Contains([]Mode{Exec, Finish, Copy, Begin, Idle, Hold}, Mode(args[0])) {
		s.Mode, args = Mode(args[0]), args[1:]
	}
	given, err := s.parseFlags(args)
	if err != nil {
		return nil, err
	}
	if s.Disable = s.Disable || IsDisabled(env); s.Disable { // no other setting matters, not even a bad one
		return s, s.check()
	}
	for _, o := range options {
		if !slices.Contains(given, o.name) {
			if err := s.applyVariable(o, env); err != nil {
				return nil, err
			}
		}
	}
	for _, entry := range env {
		if name, _, _ := strings.Cut(entry, "="); isMisspelt(name) {
			s.Ignored = append(s.Ignored, fmt.Errorf("%s looks misspelt; see stepshim --help", name))
		}
	}
	return s, s.check()
}

// applyVariable passes over a bad value where the workflow did not ask for the shim,
// and so must not fail for it. It never does so where a secret would be exposed.
func (s *Settings) applyVariable(o option, env process.Env) error {
	before := *s
	err := s.parseVariable(o, env)
	if err != nil && s.FromHost() && !o.secret {
		*s = before
		s.Ignored, err = append(s.Ignored, err), nil
	}
	return err
}

// FromHost reports whether stepshimctl has put the shim here, and not the image.
func (s *Settings) FromHost() bool { return s.EndedBy == ByHost || s.EndedBy == ByHostLater }

// IsVariable reports whether name stands for a flag.
func IsVariable(name string) bool {
	return slices.ContainsFunc(options, func(o option) bool { return Variable(o.name) == name })
}

// IsDisabled reports whether env asks for a job's containers to be left alone.
func IsDisabled(env process.Env) (disabled bool) {
	return setSwitch(&disabled, strings.TrimSpace(env.Get(Variable("disable")))) == nil && disabled
}

func (s *Settings) parseFlags(args []string) (given []string, err error) {
	if len(args) > 0 && args[0] == "--" { // the usual case, and the hot one
		s.Command = args[1:]
		return nil, nil
	}
	flags := flag.NewFlagSet("stepshim", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	version := flags.Bool("version", false, "")
	var invalid error // package flag would reword it
	for _, o := range options {
		set := func(value string) error {
			given, invalid = append(given, o.name), s.set(o, "--"+o.name, value)
			return invalid
		}
		if o.isSwitch {
			flags.BoolFunc(o.name, "", set)
		} else {
			flags.Func(o.name, "", set)
		}
	}
	switch err := flags.Parse(args); {
	case invalid != nil:
		return nil, invalid
	case errors.Is(err, ErrHelp):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w; see stepshim --help", err)
	case *version:
		return nil, ErrVersion
	}
	s.Command = flags.Args()
	return given, nil
}

// parseVariable takes an empty variable for an unset one, as CI systems that
// expand a missing value expect. Space around a value, such as the CR of an
// env file from Windows, is dropped.
func (s *Settings) parseVariable(o option, env process.Env) error {
	name := Variable(o.name)
	for _, value := range split(env.Get(name), o.separators) {
		if err := s.set(o, name, value); err != nil {
			return err
		}
	}
	return nil
}

func split(text, separators string) (values []string) {
	for value := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if value = strings.TrimSpace(value); value != "" {
			values = append(values, value)
		}
	}
	return values
}

const pathSeparators = ":\n"

func (s *Settings) set(o option, source, value string) error {
	err := errors.New("the value is empty")
	if value != "" {
		err = o.set(s, value)
	}
	switch {
	case err == nil:
		return nil
	case o.secret: // perhaps the value was given in place of its name
		return fmt.Errorf("%s: %w", source, err)
	}
	return fmt.Errorf("%s %q: %w", source, value, err)
}

func (s *Settings) check() error {
	runs := s.Mode == Whole || s.Mode == Exec
	switch {
	case runs && len(s.Command) == 0:
		return errors.New("no command to run; in a Dockerfile, ENTRYPOINT erases the base image's CMD, so repeat that after it; see stepshim --help")
	case s.Mode == Copy && len(s.Command) != 1:
		return errors.New("copy takes one directory; see stepshim --help")
	case !runs && s.Mode != Copy && len(s.Command) > 0:
		return fmt.Errorf("%s takes no command; see stepshim --help", s.Mode)
	case slices.Contains(s.PrivateEnv, s.PrivateStdin):
		return fmt.Errorf("--private-env and --private-stdin both name %s", s.PrivateStdin)
	}
	return nil
}
