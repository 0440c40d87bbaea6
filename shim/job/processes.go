package job

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/settings"
)

// Variable gives the processes of a job its directory. A step can pass it on to
// later ones, so it is only ever a hint where to look.
const Variable = settings.JobDirVariable

// Mark gives env the variables by which the job's processes are known. A later job of the
// same container has the same directory, so the time tells the two apart.
func (j *Job) Mark(env *process.Env) {
	env.Set(Variable, j.Dir.Path)
	env.Set(settings.JobBeganVariable, strconv.FormatUint(j.r.Ticks, 10))
}

// processFile lies beside the record. It grows with each step, and so is read only
// when it is needed. Any user may read it, since a nested shim can be any user.
const processFile = "processes"

// Part is what a process is to a job.
type Part string

// The parts that processes have.
const (
	// StepShim runs one step. All its descendants are the job's.
	StepShim Part = "step"
	// WholeShim runs a command that lasts as long as the job, and stops that itself.
	WholeShim Part = "whole"
	// IdleShim is a PID 1 that runs no command.
	IdleShim Part = "idle"
	// Daemon is a process that has outlived its step.
	Daemon Part = "daemon"
)

type tracked struct {
	process.Mark
	Part Part
}

// Track notes that a process is the job's.
func (j *Job) Track(pid int, part Part) {
	if j.Dir == nil {
		return
	}
	if fd, err := j.Dir.OpenFile(processFile, unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT, 0o644); err == nil {
		_ = inode.WriteAll(fd, formatLine(tracked{process.MarkOf(pid), part})) // Variable still marks it
		inode.File{FD: fd}.Close()
	}
}

func readTracked(dir string) (all []tracked) {
	text, _ := inode.ReadFile(dir + "/" + processFile)
	for line := range bytes.Lines(text) {
		if m := (tracked{}); json.Unmarshal(line, &m) == nil {
			all = append(all, m)
		}
	}
	return all
}

// Encloses reports whether this process descends from a running shim of the job
// whose directory is dir.
func Encloses(dir string) bool {
	if dir == "" {
		return false
	}
	ancestors := process.Ancestors()
	return len(ancestors) > 0 && slices.ContainsFunc(readTracked(dir), func(m tracked) bool {
		return m.Part != Daemon && slices.ContainsFunc(ancestors, m.Is)
	})
}

// processes returns a test for the processes that the job's steps started, or nil
// if there can be none. Their descendants are the job's too.
func (j *Job) processes() func(process.Process) bool {
	if j.Dir == nil {
		return nil
	}
	all := map[int][]tracked{}
	wholeRuns, hadSteps := false, false
	for _, m := range readTracked(j.Dir.Path) {
		all[m.PID] = append(all[m.PID], m)
		wholeRuns, hadSteps = wholeRuns || m.Part == WholeShim && (m.PID == os.Getpid() || m.Runs()), hadSteps || m.Part != WholeShim
	}
	if wholeRuns && !hadSteps && len(j.r.Helpers) == 0 {
		return nil
	}
	is := func(p process.Process, part Part) bool {
		return slices.ContainsFunc(all[p.PID], func(m tracked) bool { return m.Part == part && m.Is(p) })
	}
	return func(p process.Process) bool {
		parent, _ := process.Find(p.Parent)
		recorded := is(p, Daemon) || is(parent, StepShim) || j.IsHelper(p)
		// The command of a whole job carries the variable too, and is no step.
		return p.PID != 1 && (recorded && j.maySignal(p) || !wholeRuns && j.carriesVariable(p))
	}
}

// maySignal keeps one user's record from aiming root's signals at another's processes.
func (j *Job) maySignal(p process.Process) bool {
	info, err := inode.StatPath(p.Path(""))
	return j.isOurs() || err == nil && info.Owner.UID == j.store.Owner.UID
}

// carriesVariable finds a daemon whose step was killed. With --pid=host, other
// containers have a job directory of the same path.
func (j *Job) carriesVariable(p process.Process) bool {
	if j.r.Boot != process.Boot() || p.PID == os.Getpid() || !j.isMarkedIn(p.Env()) {
		return false
	}
	var ns unix.Stat_t
	return unix.Stat(p.Path("ns/mnt"), &ns) == nil && ns.Ino == container.Namespace("mnt")
}

// isMarkedIn allows for a later time than the record's, which [Job.EndWith] may have set back.
func (j *Job) isMarkedIn(env process.Env) bool {
	began, err := strconv.ParseUint(env.Get(settings.JobBeganVariable), 10, 64)
	return err == nil && began >= j.r.Ticks && env.Get(Variable) == j.Dir.Path
}
