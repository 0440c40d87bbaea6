package command

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
)

// findTrees gathers the trees that the CI system defines, the guesses, and the outputs.
func (g *gatherer) findTrees() error {
	if err := g.applyOwner(); err != nil {
		return fmt.Errorf("--owner %s: %w", g.Owner, err)
	}
	g.Brings.Runner = g.layout.Runner.Owner
	g.addDetected(g.layout.Trees, job.Defined)
	g.addDetected(g.layout.Guesses, job.Guessed)
	var outputs []string
	for _, path := range g.Outputs {
		dir, err := g.openNamed(path)
		if err != nil {
			if err := g.refuse("--output", path, err); err != nil {
				return err
			}
			continue
		}
		dir.Close()
		tree := job.Tree{Origin: job.Named, To: dir.Owner, Chosen: g.Owner != nil}
		if g.Owner != nil && !isHostName(*g.Owner, dir.Owner) {
			tree.To = *g.Owner
		} else if g.Owner == nil && g.layout.Runner.Unfit == nil && covers(g.detected(), dir) {
			tree.To = g.layout.Runner.Owner
		}
		outputs = append(outputs, dir.Path)
		g.Brings.AddTree(dir.Path, tree)
	}
	g.Outputs = outputs
	g.Brings.Exclude(append(g.Excludes, g.Cache)...)
	g.includeMountSources()
	g.layout.Unclaimed = slices.DeleteFunc(g.layout.Unclaimed, func(point string) bool {
		return slices.ContainsFunc(slices.Concat(g.Outputs, g.Excludes), func(path string) bool { return inode.Within(point, path) || inode.Within(path, point) })
	})
	return nil
}

// refuse returns the error for a setting whose directory cannot be used. Where the
// workflow did not ask for the shim, and so must not fail for it, that is only a warning.
func (g *gatherer) refuse(flag, path string, why error) error {
	err := fmt.Errorf("%s %q: %w", flag, path, why)
	if !g.FromHost() {
		return err
	}
	g.Ignored = append(g.Ignored, err)
	return nil
}

// includeMountSources counts as the job's the directories that the engine has made
// in the workspace, as root, just before the container started.
func (g *gatherer) includeMountSources() {
	for _, source := range g.layout.Sources {
		top := g.layout.Guesses[0]
		tree, known := g.Brings.Trees[top]
		if _, born := container.MadeByEngine(source); known && born != 0 {
			tree.Since = min(born, cmp.Or(tree.Since, born))
			g.Brings.Trees[top] = tree
		}
	}
}

func (g *gatherer) detected() []string { return slices.Concat(g.layout.Trees, g.layout.Guesses) }

func (g *gatherer) addDetected(paths []string, origin job.Origin) {
	runner := g.layout.Runner
	if runner.Unfit != nil || g.Brings.InOuterJob {
		return
	}
	for _, path := range paths {
		// A working directory can be anything, and a variable can lead through a job's link.
		if resolved, err := g.resolve(path); err == nil && !settings.IsSystemDir(resolved) {
			isMainGuess := origin == job.Guessed && path == g.layout.Workspace && !g.layout.IsBorrowed && g.Job == ""
			seenAsRoot := container.CheckOwner(runner.Owner) != nil
			g.Brings.AddTree(resolved, job.Tree{Origin: origin, To: runner.Owner, Chosen: g.Owner != nil, Mapped: seenAsRoot, NamesOlder: isMainGuess})
		}
	}
}

// applyOwner lets --owner overrule the detected runner.
func (g *gatherer) applyOwner() error {
	runner := &g.layout.Runner
	if g.Owner == nil {
		return nil
	}
	if runner.Unfit == nil && isHostName(*g.Owner, runner.Owner) {
		g.Owner = &runner.Owner
		return nil
	}
	// In a user namespace the number may be the host's name for an output's owner.
	unfit := container.CheckOwner(*g.Owner)
	if unfit != nil && (len(g.Outputs) == 0 || !container.Remapped()) {
		return unfit
	}
	// It does not make root's directories, such as a mounted /etc, a workspace.
	if guessIsRoots := runner.Unfit != nil && len(g.layout.Guesses) > 0 && g.layout.Role == ""; !guessIsRoots {
		*runner = container.Candidate{Owner: *g.Owner, Unfit: unfit}
	}
	return nil
}

// isHostName reports whether given is what the host calls seen. In a rootless
// container, taking that number as it stands would mean a subordinate UID.
func isHostName(given, seen inode.Owner) bool {
	host, mapped := container.HostUID(seen.UID)
	return mapped && host == given.UID && seen.UID != given.UID
}

// covers reports whether the walk of one of trees would reach dir.
func covers(trees []string, dir inode.Dir) bool {
	return slices.ContainsFunc(trees, func(path string) bool {
		info, err := inode.StatPath(path)
		return err == nil && inode.Within(dir.Path, path) && (info.Mount == dir.Mount || info.Mount == 0 && info.Dev == dir.Dev)
	})
}

// openNamed opens a directory that a setting names.
func (g *gatherer) openNamed(path string) (inode.Dir, error) {
	resolved, err := g.resolve(path)
	if err != nil {
		return inode.Dir{}, withoutPath(err)
	}
	if settings.IsSystemDir(resolved) {
		return inode.Dir{}, fmt.Errorf("%s is the system's, not a job's", resolved)
	}
	dir, err := inode.OpenPath(resolved)
	return dir, withoutPath(err)
}

// resolve follows the operator's links in path, and refuses any other.
func (g *gatherer) resolve(path string) (string, error) {
	resolved, links, err := inode.Resolve(path)
	for _, link := range links {
		if g.describeLink(link).MayBeAJobs() {
			return "", fmt.Errorf("%s is a link that an earlier job could have left; remove it, or name its target", link)
		}
	}
	return resolved, err
}

func (g *gatherer) describeLink(path string) Link {
	link, _ := inode.StatPath(path)
	holder, err := inode.OpenPath(filepath.Dir(path))
	if err != nil {
		return Link{InJobsTree: true}
	}
	defer holder.Close()
	return Link{
		InImage: container.Owns(holder.File) && g.Job == "",
		InJobsTree: slices.ContainsFunc(append(g.detected(), g.Cwd), func(tree string) bool {
			return !settings.IsSystemDir(tree) && inode.Within(holder.Path, tree)
		}),
		OnWritableMount:  container.Inside() && container.Mounted(holder.File) && container.MountOf(holder.File).Has("rw"),
		InRootsDirectory: holder.Owner.UID == 0,
		IsRoots:          link.Owner.UID == 0,
	}
}

// withoutPath is for messages that already name the path.
func withoutPath(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return err
}

// checkStorage refuses a directory for homes or caches that the runner would try to
// wipe: root's 0700 directory there would stop every wipe.
func (g *gatherer) checkStorage() error {
	return cmp.Or(g.checkDirectory("--home", &g.Home), g.checkDirectory("--cache", &g.Cache))
}

// checkDirectory unsets a setting that it finds wrong.
func (g *gatherer) checkDirectory(flag string, setting *string) error {
	path := *setting
	if path == "" || path == settings.KeepHome {
		return nil
	}
	dir, err := g.openNamed(path)
	if err == nil {
		dir.Close()
	}
	// The last two are in the runner's temporary directory, under other names.
	cleaned := append(slices.Clone(g.layout.Trees), github.ContainerHome, github.ContainerWorkflow)
	if err == nil && covers(cleaned, dir) {
		err = errors.New("it lies in a directory that the runner cleans; choose one outside it")
	}
	if err == nil {
		return nil
	}
	*setting = ""
	return g.refuse(flag, path, err)
}
