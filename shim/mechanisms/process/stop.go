package process

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/report"
)

// killTimeout bounds the wait for a process that sleeps through SIGKILL.
const killTimeout = 2 * time.Second

// ErrSurvivors says that processes of the job were still there at its end.
var ErrSurvivors = &report.Obstacle{
	Cause: "a process of the job outlived SIGKILL, and may still write",
	Cure:  "give the container CAP_KILL, or remove it",
}

// A Set is a group of processes. Calling it sends them a signal, and reports
// whether any was there. It fails if it cannot tell which they are.
type Set func(unix.Signal) (found bool, err error)

// Stop sends TERM to set, and KILL to what is left of it after grace. It returns
// nil only when it has seen that none is left.
func (s *Signals) Stop(set Set, grace time.Duration) error {
	reapOrphans()
	if found, err := set(unix.SIGTERM); !found {
		return err
	}
	if _, err := set(unix.SIGCONT); err != nil {
		return err
	}
	if err := s.signalUntilEmpty(set, 0, grace); !errors.Is(err, ErrSurvivors) {
		return err
	}
	return s.signalUntilEmpty(set, unix.SIGKILL, killTimeout)
}

// signalUntilEmpty repeats sig until set is empty, or fails with [ErrSurvivors]
// after limit. It polls, because only the end of a child wakes the shim.
func (s *Signals) signalUntilEmpty(set Set, sig unix.Signal, limit time.Duration) error {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		s.take()
		reapOrphans()
		if found, err := set(sig); !found {
			return err
		}
		if time.Now().After(deadline) {
			return ErrSurvivors
		}
		s.await(-1, time.Now().Add(pause))
	}
}

// Leftovers returns what the command has left running, but for those that
// stay accepts. For PID 1 that is everything else in the namespace; for any other
// process, only its descendants.
func (c *Child) Leftovers(stay func(Process) bool) Set {
	self := os.Getpid()
	if self == 1 {
		return Everything
	}
	descendants := Family(func(p Process) bool { return p.Parent == self && !stay(p) })
	return func(sig unix.Signal) (bool, error) {
		if hasChildren := reapOrphans(); !hasChildren {
			return false, nil
		}
		return descendants(sig)
	}
}

// Everything is the Set of all other processes if the shim is PID 1, and empty
// if it is not. It does not need /proc.
func Everything(sig unix.Signal) (bool, error) {
	return os.Getpid() == 1 && unix.Kill(-1, sig) == nil, nil
}

// Orphans lists the shim's children, once the command has ended.
func Orphans() ([]Process, error) {
	if hasChildren := reapOrphans(); !hasChildren {
		return nil, nil
	}
	all, err := All()
	return slices.DeleteFunc(all, func(p Process) bool { return p.Parent != os.Getpid() }), err
}

// Family returns the processes that match, with their descendants. A member
// stays one after its parent has died. The shim and its ancestors never are.
func Family(match func(Process) bool) Set {
	members := map[int]uint64{} // It maps a PID to its start time.
	isMember := func(p Process) bool {
		started, known := members[p.PID]
		return known && started == p.Started || match(p)
	}
	return func(sig unix.Signal) (bool, error) {
		all, err := All()
		found := withDescendants(all, isMember)
		for _, p := range found {
			members[p.PID] = p.Started
			_ = unix.Kill(p.PID, sig) // One that cannot be signalled shows as a survivor.
		}
		return len(found) > 0, err
	}
}

// withDescendants picks the processes that match, and their descendants, from
// all. It leaves out the shim and its ancestors.
func withDescendants(all []Process, match func(Process) bool) (found []Process) {
	children, parents := map[int][]Process{}, map[int]int{}
	for _, p := range all {
		children[p.Parent], parents[p.PID] = append(children[p.Parent], p), p.Parent
	}
	seen := map[int]bool{}
	for pid := os.Getpid(); pid != 0 && !seen[pid]; pid = parents[pid] {
		seen[pid] = true
	}
	queue := slices.DeleteFunc(slices.Clone(all), func(p Process) bool { return !match(p) })
	for ; len(queue) > 0; queue = queue[1:] {
		if p := queue[0]; !seen[p.PID] {
			seen[p.PID] = true
			found = append(found, p)
			queue = append(queue, children[p.PID]...)
		}
	}
	return found
}
