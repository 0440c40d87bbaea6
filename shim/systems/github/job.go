package github

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// Job returns what the host knows of a job of the runner that has the work folder work.
// workspace may be a directory beneath the job's, and it and tools may be "".
func Job(work, workspace, tools string, runner inode.Owner) job.Facts {
	trees := Trees(work, workspace)
	facts := factsOf(work, trees, tools, runner)
	facts.Home = HomeIn(work)
	if workspaces := Workspaces(work, trees); len(workspaces) > 0 {
		facts.Workspace = workspaces[0]
	}
	return facts
}

// AllJobs is [Job] for all the repositories that have had a job in the work folder, as far
// as this user can see them. It also returns their workspaces.
func AllJobs(work, tools string, runner inode.Owner) (facts job.Facts, workspaces []string) {
	trees := Trees(work, "")
	if dir, err := inode.OpenPath(work); err == nil {
		trees = Work{dir}.AllTrees()
		dir.Close()
	}
	facts = factsOf(work, trees, tools, runner)
	for path, tree := range facts.Trees {
		if tree.Origin == job.Guessed { // No job's times are known, and other users may share it.
			facts.AddTree(path, job.Tree{Origin: job.Project, To: runner})
		}
	}
	return facts, Workspaces(work, trees)
}

// factsOf adds the tool cache to trees. That can be a link, or lie anywhere. Outside the work
// folder it counts only if it is the runner's, and other runners may share it even then.
func factsOf(work string, trees []string, tools string, runner inode.Owner) job.Facts {
	facts := job.Facts{Runner: runner, Base: work, PerJob: PerJob(work)}
	if container.CheckOwner(runner) != nil { // a runner that is root needs nothing handed to it
		return facts
	}
	for _, path := range trees {
		if info, _ := inode.StatPath(path); path != work+"/"+Tools || info.Type() != unix.S_IFLNK {
			facts.AddTree(path, job.Tree{Origin: job.Defined, To: runner})
		}
	}
	if tools == "" {
		return facts
	}
	tools = inode.Resolved(tools)
	switch info, _ := inode.StatPath(tools); {
	case inode.Within(work, tools):
	case inode.Within(tools, work):
		facts.AddTree(tools, job.Tree{Origin: job.Defined, To: runner})
	case info.Owner.UID == runner.UID:
		facts.AddTree(tools, job.Tree{Origin: job.Guessed, To: runner})
	}
	return facts
}

// CurrentFiles returns the files in Temp that the runner has written for the hook that
// has env. They are all that it has written there for this job so far.
func (r *Runner) CurrentFiles(env process.Env) []string {
	paths := []string{filepath.Join(r.Temp(), workflow, "event.json")}
	for _, entry := range env {
		if _, path, _ := strings.Cut(entry, "="); filepath.Base(filepath.Dir(path)) == fileCommands {
			paths = append(paths, filepath.Join(r.Temp(), fileCommands, filepath.Base(path)))
		}
	}
	return paths
}
