package docker

import (
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/process"
)

// WorkingDirectories is part of [job.Controller].
func (d *Engine) WorkingDirectories(of []process.Process) map[int]string {
	dirs, _ := ProcessesTask.InHelper(d.api, of) // Then these processes are not named.
	return dirs
}

// ProcessesTask reads the working directories of processes, which only their owner and root can.
var ProcessesTask = engine.Task[[]process.Process, map[int]string]{Name: "find-directories", SeesProcesses: true,
	Run: func(of []process.Process) (map[int]string, error) {
		dirs, _ := process.WorkingDirectories(of)
		return dirs, nil
	},
}
