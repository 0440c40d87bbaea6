package systems

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"stepshim/shim/job"
	"stepshim/shim/job/inside"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/git"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
)

// Layout is what the runner shares with this container.
type Layout struct {
	inside.Layout
	// Trees are the directories that the CI system defines as the job's.
	// Guesses are those that nothing names, or that others may write to as well.
	Trees, Guesses []string
	// Sources are the directories of the workspace that are mounted a second time.
	Sources    []string
	Repository string
	// IsBorrowed says that the mounts are another job's, as with --volumes-from.
	IsBorrowed bool
}

// Detect looks at the mounts and at env. If the container is shared with other
// jobs, a guess goes no further up than the working directory. storage lists the
// places of homes and caches, which are no trees.
func Detect(env process.Env, cwd string, shared bool, storage ...string) Layout {
	var l Layout
	l.Runner = container.FindRunner()
	if !container.Isolated() {
		return l
	}
	for _, s := range systems {
		if _, mounted := statMounted(s.mount); s.workspace != "" && (mounted || env.Get(s.variable) != "") {
			l = s.layout(env, cwd)
			break
		}
	}
	if l.Workspace == "" {
		l.guess(cwd, shared, append(storage, env.Get("HOME"), github.ContainerHome))
	}
	// A script that imitates the runner mounts a HOME there, and expects it back.
	if owner, mounted := ownerOf(github.ContainerHome); mounted && l.Role == "" {
		l.Guesses, l.Runner = append(l.Guesses, github.ContainerHome), container.FindRunner(l.Runner, owner)
	}
	return l
}

// expander returns a function that fills in variables, or gives "" if one is unset.
func expander(env process.Env, cwd string) func(string) string {
	return func(pattern string) string {
		complete := true
		text := os.Expand(pattern, func(name string) string {
			if name == "PWD" {
				return cwd
			}
			complete = complete && env.Get(name) != ""
			return env.Get(name)
		})
		if !complete {
			return ""
		}
		return text
	}
}

func (s system) layout(env process.Env, cwd string) (l Layout) {
	expand := expander(env, cwd)
	l.Role, l.Repository, l.RestartID = s.role, expand(s.repository), expand(s.restartID)
	var candidates []container.Candidate
	for _, pattern := range s.runnerOwns {
		if candidate, ok := ownerOf(expand(pattern)); ok {
			candidates = append(candidates, candidate)
		}
	}
	if l.Runner = container.FindRunner(candidates...); s.role != "" {
		l.believeHost(env, s.mount)
	}
	trees := s.treesIn(env, cwd)
	if s.role == job.JobContainer { // PID 1 has no variables, and starts in the workspace
		l.Workspace = filepath.Clean(cmp.Or(trees[0], cwd))
		trees = github.Trees(github.ContainerWork, l.Workspace)
	} else if _, ok := statMounted(trees[0]); ok {
		l.Workspace = filepath.Clean(trees[0])
	}
	for _, pattern := range s.tools {
		if tools, ok := statMounted(expand(pattern)); ok && inode.Within(expand(pattern), github.ContainerWork) {
			trees = append(trees, expand(pattern))
		} else if ok && tools.Owner.UID == l.Runner.UID {
			l.Guesses = append(l.Guesses, filepath.Clean(expand(pattern)))
		}
	}
	for _, path := range trees {
		if _, ok := statMounted(path); ok && !s.cleansAsRoot(env) {
			l.Trees = append(l.Trees, filepath.Clean(path))
		}
	}
	if s.role != "" {
		l.Home, l.Loan, l.CommandFiles = github.ContainerHome, github.Loan(s.role, l.Trees), github.CommandFiles(env)
	}
	return l
}

func ownerOf(path string) (container.Candidate, bool) {
	dir, ok := statMounted(path)
	if !ok {
		return container.FindRunner(), false
	}
	return container.Candidate{Owner: dir.Owner, Unfit: container.CheckOwnerIn(dir, dir.Owner)}, true
}

// statMounted describes path if it is a directory on another mount than the root.
// An earlier job may have left a link there, so its last name is not followed.
func statMounted(path string) (inode.File, bool) {
	if !filepath.IsAbs(path) {
		return inode.File{}, false
	}
	f, err := inode.Pin(container.Root().FD, filepath.Clean(path))
	if err != nil {
		return f, false
	}
	f.Close()
	return inode.File{FD: -1, Info: f.Info}, f.IsDir() && container.Mounted(f)
}

// Project names what is being built, so that projects get separate caches: the
// CI system's name for it, else the checkout's first remote, else the place of
// the workspace on the host. It holds no credentials.
func (l *Layout) Project(cwd string) string {
	dir := cmp.Or(l.Workspace, cwd)
	if url := cmp.Or(l.Repository, git.Remote(dir)); url != "" {
		return url[strings.LastIndexByte(url, '@')+1:]
	}
	if mounted, ok := statMounted(dir); ok {
		mount := container.MountOf(mounted)
		return mount.SourceAsListed() + strings.TrimPrefix(dir, mount.Point)
	}
	return dir
}

// believeHost takes the runner that stepshimctl has named, since a volume's top can be root's.
// Behind an ID-mapped mount, only the owner of its files tells which number the runner has there.
func (l *Layout) believeHost(env process.Env, mount string) {
	runner, err := container.Recognise(env.Get(settings.RunnerVariable))
	if err != nil {
		return
	}
	if l.Runner.Unfit == nil && l.Runner.UID == 0 {
		if dir, _ := statMounted(mount); container.MountOf(dir).Has("idmapped") {
			return
		}
	}
	l.Runner = container.Candidate{Owner: runner, Unfit: container.CheckOwner(runner)}
}
