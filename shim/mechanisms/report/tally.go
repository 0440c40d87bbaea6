package report

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	maxPaths      = 5
	maxPathLength = 240
)

// Sample counts entries and keeps the first few paths.
type Sample struct {
	Count int      `json:"count"`
	Paths []string `json:"paths"`
}

// Add counts an entry. It calls path only if there is room to keep the result.
func (s *Sample) Add(path func() string) {
	if s.Count++; len(s.Paths) == maxPaths {
		return
	}
	p := path()
	if len(p) > maxPathLength {
		p = p[:maxPathLength/2] + "..." + p[len(p)-maxPathLength/2:]
	}
	s.Paths = append(s.Paths, p)
}

// Merge adds the entries of other.
func (s *Sample) Merge(other Sample) {
	s.Count += other.Count
	s.Paths = append(s.Paths, other.Paths[:min(len(other.Paths), maxPaths-len(s.Paths))]...)
}

func (s Sample) String() string {
	paths := Quoted(s.Paths)
	if s.Count > len(s.Paths) {
		paths += ", ..."
	}
	return fmt.Sprintf("%s (%s)", Count(s.Count, "entry", "entries"), paths)
}

// Quoted words a list of paths.
func Quoted(paths []string) string {
	quoted := make([]string, len(paths))
	for i, path := range paths {
		quoted[i] = strconv.Quote(path)
	}
	return strings.Join(quoted, ", ")
}

// Count words a number of things.
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

// Obstacle is a failure that knows its cure.
type Obstacle struct{ Cause, Cure string }

func (o *Obstacle) Error() string { return o.Cause }

// ErrNoAnswer says that the engine is there, and has missed a deadline.
var ErrNoAnswer = &Obstacle{Cause: "the Docker engine does not answer", Cure: "restart Docker and containerd"}

// Problem is a kind of failure and the entries that it befell.
type Problem struct {
	Action string `json:"action"`
	Cause  string `json:"cause"`
	Cure   string `json:"cure"`
	Sample
}

func (p Problem) String() string {
	if slices.Equal(p.Paths, []string{""}) { // it befell no entry
		return fmt.Sprintf("could not %s: %s. Cure: %s.", p.Action, p.Cause, p.Cure)
	}
	return fmt.Sprintf("could not %s %s: %s. Cure: %s.", p.Action, p.Sample, p.Cause, p.Cure)
}

// Tally gathers the failures of a clean-up, so that they are said once. The
// zero value is ready, and safe for concurrent use.
type Tally struct {
	mu       sync.Mutex
	Problems []Problem `json:"problems"`
}

// Add records that action failed on an entry.
func (t *Tally) Add(action string, path func() string, err error) {
	cause, cure := explain(err)
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.Problems, func(p Problem) bool { return p.Action == action && p.Cause == cause })
	if i < 0 {
		i, t.Problems = len(t.Problems), append(t.Problems, Problem{Action: action, Cause: cause, Cure: cure})
	}
	t.Problems[i].Add(path)
}

// AddPath is Add for a path that is at hand. It ignores a nil error.
func (t *Tally) AddPath(action, path string, err error) {
	if err != nil {
		t.Add(action, func() string { return path }, err)
	}
}

// Err sums the failures up, or returns nil if there were none.
func (t *Tally) Err() error {
	if len(t.Problems) == 0 {
		return nil
	}
	parts := make([]string, len(t.Problems))
	for i, p := range t.Problems {
		parts[i] = p.String()
	}
	return errors.New("clean-up incomplete: " + strings.Join(parts, " Also "))
}

func explain(err error) (cause, cure string) {
	if obstacle, ok := errors.AsType[*Obstacle](err); ok {
		return obstacle.Cause, obstacle.Cure
	}
	const repair = "run `stepshimctl repair` on the runner"
	errno, ok := errors.AsType[unix.Errno](err)
	if !ok {
		return err.Error(), repair
	}
	switch errno {
	case unix.EPERM, unix.EACCES:
		cure = "run stepshim as root with CAP_CHOWN, CAP_FOWNER and CAP_DAC_OVERRIDE, or run the job as the runner's UID"
		if errno == unix.EPERM && hasPowerOverFiles() {
			cure = "it or its directory is probably immutable; run `sudo chattr -R -ia` on that directory, then " + repair
		}
	case unix.EROFS:
		cure = "mount it read-write, or name it with --exclude"
	case unix.EINVAL, unix.EOVERFLOW:
		cure = "map both owners into the container's user namespace, or " + repair
	case unix.ENOSPC, unix.EDQUOT:
		cure = "free some space, then " + repair
	case unix.EMFILE, unix.ENFILE:
		cure = "raise the limit on open files"
	case unix.EBUSY, unix.ENOTEMPTY:
		cure = "unmount what is mounted there, and stop what still writes there"
	default:
		cure = repair
	}
	return errno.Error(), cure
}

func hasPowerOverFiles() bool {
	const needed = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
	var sets [2]unix.CapUserData
	return unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) == nil && sets[0].Effective&needed == needed
}

// ShellWord quotes text, if need be, for a command that a person will paste.
func ShellWord(text string) string {
	if strings.ContainsAny(text, " \t'\"$`\\;&|()<>*?[]#~!{}") {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return text
}
