package github

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/inode"
)

// Names in the work folder.
const (
	Temp    = "_temp"
	Actions = "_actions"
	Tools   = "_tool"

	// pnpm makes its store at the top of the project's mount, and links into it.
	pnpmStore = ".pnpm-store"

	mappings    = "_PipelineMapping"
	mappingFile = "PipelineFolder.json"
)

// Names in Temp.
const (
	// Home is what containers see as [ContainerHome].
	Home = "_github_home"
	// fileCommands gains files just before each hook and step.
	fileCommands = "_runner_file_commands"
	// workflow holds the event that started the job.
	workflow = "_github_workflow"
)

// HomeIn returns the path of the HOME that the runner mounts into containers.
func HomeIn(work string) string { return work + "/" + Temp + "/" + Home }

// PerJob returns the directories of work that the runner makes anew for each job. See
// https://github.com/actions/runner/blob/main/src/Runner.Worker/TempDirectoryManager.cs.
func PerJob(work string) job.PerJob {
	temp := work + "/" + Temp
	return job.PerJob{
		Temp: temp, Home: HomeIn(work), Actions: work + "/" + Actions,
		RunnersOwn: []string{temp + "/" + fileCommands, temp + "/" + workflow, temp + "/_runner_hook_responses"},
	}
}

// Trees returns the directories of work that a job in workspace writes. They
// need not exist. The one that holds the workspace is the repository's.
func Trees(work, workspace string) (paths []string) {
	names := []string{Temp, Actions, Tools, pnpmStore, mappings}
	if name := pipeline(work, workspace); name != "" && !slices.Contains(names, name) {
		names = append(names, name)
	}
	for _, name := range names {
		paths = append(paths, work+"/"+name)
	}
	return paths
}

// pipeline returns the directory of work that holds path, or "".
func pipeline(work, path string) string {
	rel, beneath := strings.CutPrefix(path, work+"/")
	name, _, _ := strings.Cut(rel, "/")
	if !beneath || name == "." || name == ".." {
		return ""
	}
	return name
}

// Work is an open work folder. Jobs can write everywhere in it, so nothing beneath
// it is reached through a link.
type Work struct{ inode.Dir }

// StartOf returns from when on the runner's latest job in work can have written in Temp.
// firstContainer is a time before which none of its containers ran.
func StartOf(work string, firstContainer inode.Time) job.Start {
	start := job.Start{AsOthers: firstContainer}
	dir, _, err := inode.PinPath(work)
	if err != nil {
		return start
	}
	defer dir.Close()
	start.AsRunner = Work{dir}.JobStart()
	if start.AsRunner == 0 {
		return start
	}
	start.FirstStep = firstContainer
	commands, err := dir.Open(Temp + "/" + fileCommands)
	if err != nil {
		return start
	}
	defer commands.Close()
	// Older runners delete a step's files when the next begins, so the directory's own birth counts too.
	names, _ := commands.Names()
	for _, name := range append(names, ".") {
		if file, err := commands.Stat(name); err == nil && file.Born >= start.AsRunner {
			start.FirstStep = min(start.FirstStep, file.Born)
		}
	}
	return start
}

// JobStart is [Work.JobStart] for the work folder at path.
func JobStart(path string) inode.Time {
	dir, _, err := inode.PinPath(path)
	if err != nil {
		return 0
	}
	defer dir.Close()
	return Work{dir}.JobStart()
}

// JobStart returns when the runner began its latest job, or 0 if that cannot
// be told. The runner rewrites a repository's mapping file for each job, after
// it has wiped Temp and before a hook or step can write there.
func (w Work) JobStart() inode.Time {
	var start inode.Time
	future := inode.Now().Add(time.Second)
	w.eachMapping(func(_ string, file inode.Info) {
		if credible := file.Modified <= min(file.Changed, future); credible {
			start = max(start, file.Modified)
		}
	})
	// actions/checkout@v1 rewrites the file in mid-job. Actions is made anew just
	// after the start, so the job is no younger than that.
	switch actions, _ := w.Stat(Actions); {
	case actions.Born > future: // the clock was set back during this job
		return 0
	case actions.Born != 0:
		return min(start, actions.Born)
	}
	return start
}

// AllTrees returns the [Trees] of every repository that has had a job here. The
// folder may be a disk that holds other things too.
func (w Work) AllTrees() []string {
	var repositories []string
	w.eachMapping(func(repository string, _ inode.Info) { repositories = append(repositories, repository) })
	names, _ := w.Names()
	paths := Trees(w.Path, "")
	for _, name := range names {
		workspace, err := w.Open(name + "/" + name)
		if err == nil {
			workspace.Close()
		}
		if (err == nil || slices.Contains(repositories, name)) && !slices.Contains(paths, w.Join(name)) {
			paths = append(paths, w.Join(name))
		}
	}
	return paths
}

// Workspaces returns the workspace in each repository's directory among trees.
func Workspaces(work string, trees []string) (paths []string) {
	for _, tree := range trees {
		if IsWorkspace(work, tree) {
			paths = append(paths, filepath.Join(tree, filepath.Base(tree)))
		}
	}
	return paths
}

// IsWorkspace tells a repository's directory in work from the runner's own.
func IsWorkspace(work, path string) bool {
	return filepath.Dir(path) == work && !slices.Contains(Trees(work, ""), path)
}

// eachMapping visits the mapping file of each repository, with its name.
func (w Work) eachMapping(visit func(repository string, file inode.Info)) {
	top, err := w.Open(mappings)
	if err != nil {
		return
	}
	defer top.Close()
	eachSubdirectory(top, func(owner inode.Dir) {
		eachSubdirectory(owner, func(repository inode.Dir) {
			if file, err := repository.Stat(mappingFile); err == nil {
				visit(filepath.Base(repository.Path), file)
			}
		})
	})
}

func eachSubdirectory(parent inode.Dir, visit func(inode.Dir)) {
	names, _ := parent.Names()
	for _, name := range names {
		if dir, err := parent.Open(name); err == nil {
			visit(dir)
			dir.Close()
		}
	}
}
