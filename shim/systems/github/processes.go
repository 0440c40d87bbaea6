package github

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// The runner's programs: one waits for jobs, and starts the other for each.
const (
	Listener = "Runner.Listener"
	Worker   = "Runner.Worker"
)

// Process is a running program of some runner on this host.
type Process struct {
	process.Process
	// Dir is the directory of its runner.
	Dir string
}

// Processes lists the instances of program that this user can see. It leaves out those of a
// container that has another runner at the same path.
func Processes(program string) (found []Process) {
	all, _ := process.All()
	for _, p := range all {
		path := programOf(p)
		if dir := filepath.Dir(filepath.Dir(path)); filepath.Base(path) == program && seesAsWeDo(p, dir) {
			found = append(found, Process{p, dir})
		}
	}
	return found
}

// seesAsWeDo reports whether dir is the same directory for p. Of another user's process,
// it can only tell whether its PIDs are numbered like ours.
func seesAsWeDo(p process.Process, dir string) bool {
	ours, _ := inode.StatPath(dir)
	theirs, err := inode.StatPath(p.Path("root") + dir)
	if errors.Is(err, fs.ErrPermission) {
		return !p.IsInInnerNamespace()
	}
	return err == nil && ours.ID == theirs.ID
}

// CallingWorker returns the worker that this process descends from.
func CallingWorker() (process.Process, bool) {
	for _, p := range process.Ancestors() {
		if filepath.Base(programOf(p)) == Worker {
			return p, true
		}
	}
	return process.Process{}, false
}

// Running returns the process that runs one of this runner's programs.
func (r *Runner) Running(program string) (process.Process, bool) {
	for _, p := range Processes(program) {
		if p.Dir == r.Dir {
			return p.Process, true
		}
	}
	return process.Process{}, false
}

// Workers lists the jobs that are running in this runner's work folder. Other
// runners can have the same one, as a copy of the directory does.
func (r *Runner) Workers() (found []Process) {
	for _, p := range Processes(Worker) {
		if work, _ := (&Runner{Dir: p.Dir}).readWorkFolder(""); p.Dir == r.Dir || work == r.Work {
			found = append(found, p)
		}
	}
	return found
}

// IsBusy is part of [job.System].
func (r *Runner) IsBusy() bool {
	return slices.ContainsFunc(r.Workers(), func(worker Process) bool { return worker.Dir != r.Dir })
}

// IsIdle is part of [job.System].
func (r *Runner) IsIdle() bool { return len(r.Workers()) == 0 }

// CheckIdle returns an error if a job is running in the work folder, whichever runner's it is.
func (r *Runner) CheckIdle() error {
	if workers := r.Workers(); len(workers) > 0 {
		return fmt.Errorf("a job is running on %s (process %d); try again when it has ended", workers[0].Dir, workers[0].PID)
	}
	if job.IsOpenIn(r.Work) {
		return fmt.Errorf("a job is running in %s; try again when it has ended", r.Work)
	}
	return nil
}

func programOf(p process.Process) string {
	path, err := os.Readlink(p.Path("exe"))
	if err != nil { // another user's
		path = p.Args()[0]
	}
	// An update moves the programs to bin.VERSION, and deletes the old ones.
	return strings.TrimSuffix(path, " (deleted)")
}

// CalledByWorker tells the runner's own call of a program from a step's. A step's
// shell can replace itself by the program, but then passes the step's variables on.
func CalledByWorker() bool {
	return filepath.Base(programOf(process.Process{PID: os.Getppid()})) == Worker && os.Getenv(WorkspaceVariable) == ""
}
