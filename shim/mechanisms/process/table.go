package process

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
)

// tick is the unit of times in /proc: USER_HZ is 100 on every architecture.
const tick = 10 * time.Millisecond

// Process is a live process, from proc_pid_stat(5).
type Process struct {
	PID, Parent int
	// Started is in ticks since boot. With PID, it names a process even after
	// the PID has been used again.
	Started uint64
}

// Ticks returns the time since boot, in the unit of [Process.Started].
func Ticks() uint64 {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &ts) // This fails only for an unknown clock.
	return uint64(time.Duration(ts.Nano()) / tick)
}

// Age returns how long p has run, rounded up.
func (p Process) Age() time.Duration { return time.Duration(Ticks()+1-p.Started) * tick }

// LeastAge is [Process.Age], rounded down.
func (p Process) LeastAge() time.Duration { return max(p.Age()-2*tick, 0) }

// Path returns the path of one of p's files in /proc.
func (p Process) Path(name string) string { return "/proc/" + strconv.Itoa(p.PID) + "/" + name }

// Find describes the process pid. A zombie counts as gone.
func Find(pid int) (Process, bool) {
	p, err := readProcess(pid)
	return p, err == nil
}

func readProcess(pid int) (Process, error) {
	const state, parent, threads, started = 0, 1, 17, 19 // These index the result of statFields.
	stat, err := inode.ReadFile(Process{PID: pid}.Path("stat"))
	if err != nil {
		return Process{}, err
	}
	fields := statFields(stat)
	if len(fields) <= started {
		return Process{}, unix.ESRCH
	}
	// A process whose first thread has ended is in state Z too, but has other threads.
	// While one is being reaped, its state is X or it has no thread at all.
	count, _ := strconv.Atoi(string(fields[threads]))
	if kind := fields[state][0]; kind == 'X' || kind == 'Z' && count <= 1 {
		return Process{}, unix.ESRCH
	}
	p := Process{PID: pid}
	p.Parent, _ = strconv.Atoi(string(fields[parent]))
	p.Started, _ = strconv.ParseUint(string(fields[started]), 10, 64)
	return p, nil
}

// statFields splits what follows the program's name, which can hold anything.
func statFields(stat []byte) [][]byte { return bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]) }

// All lists the live processes. Its error is a [report.Obstacle].
func All() ([]Process, error) {
	all, err := readProcesses()
	if err == nil {
		return all, nil
	}
	cure := "mount a readable /proc for this PID namespace, or run stepshim as PID 1"
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		cure = "raise the limit on open files"
	}
	return nil, &report.Obstacle{Cause: err.Error(), Cure: cure}
}

func readProcesses() (all []Process, err error) {
	// The numbers in another namespace's /proc would name the wrong processes here.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil, errors.New("list /proc: it is not mounted for this PID namespace")
	}
	proc, err := inode.OpenPath("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Names()
	for _, name := range names {
		pid, notPID := strconv.Atoi(name)
		if notPID != nil {
			continue
		}
		if p, err := readProcess(pid); err == nil {
			all = append(all, p)
		} else if !isGoneOrHidden(err) {
			return nil, err
		}
	}
	return all, err
}

// isGoneOrHidden recognises a process that has ended, and one of another user's
// that the mount option hidepid conceals.
func isGoneOrHidden(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) || errors.Is(err, fs.ErrPermission)
}

// Env returns the environment that p started with, or nil if it is hidden.
func (p Process) Env() Env {
	block, _ := inode.ReadFile(p.Path("environ"))
	var env Env
	for entry := range bytes.SplitSeq(block, []byte{0}) {
		env = append(env, string(entry))
	}
	return env
}

// IsInInnerNamespace reports whether p is in a PID namespace beneath this process's.
func (p Process) IsInInnerNamespace() bool {
	status, _ := inode.ReadFile(p.Path("status"))
	_, numbers, _ := strings.Cut(string(status), "\nNSpid:")
	numbers, _, _ = strings.Cut(numbers, "\n")
	return len(strings.Fields(numbers)) > 1
}
