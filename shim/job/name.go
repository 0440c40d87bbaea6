package job

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"stepshim/shim/mechanisms/handback"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/report"
)

// TellKept names the containers that jobs have left. It names only the paths that can fail
// a checkout in one of the workspaces, since others may be another repository's.
func TellKept(kept []Kept, runner inode.Owner, workspaces []string, say func(format string, args ...any)) {
	var harmless []Kept
	named := 0
	for _, k := range kept {
		if paths := k.Blocking(runner, workspaces); len(paths) > 0 {
			if named++; named <= mostNamed {
				say("%s, and keeps %s, which a checkout may be unable to clean. Cure: %s.", k, report.Quoted(paths), k.Cure())
			}
		} else if k.Running {
			harmless = append(harmless, k)
		}
	}
	for _, k := range harmless {
		if named++; named <= mostNamed {
			say("%s", k)
		}
	}
	if named > mostNamed {
		say("%d more containers were left too; `stepshimctl doctor` names them all", named-mostNamed)
	}
}

// Blocking returns the paths in the workspaces at which a container keeps entries that are
// not the runner's, and that the project has not asked to keep. A workspace of "" is any directory.
func (k Kept) Blocking(runner inode.Owner, workspaces []string) (paths []string) {
	for _, workspace := range workspaces {
		for _, path := range k.PathsIn(workspace) {
			listed, _ := keep.Listed(cmp.Or(workspace, path)) // the hand-back says what is wrong with it
			if k.Why != OnRequest && holdsOthers(path, runner, listed) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// holdsOthers reports whether an entry at or beneath path is not the runner's, apart from those that rules keep.
func holdsOthers(path string, runner inode.Owner, rules []keep.Rule) bool {
	if slices.ContainsFunc(rules, func(rule keep.Rule) bool { return inode.Within(path, rule.Path) }) {
		return false
	}
	isForeign := func(info *inode.Info) bool { return info.Owner.UID != runner.UID }
	info, err := inode.StatPath(path)
	return errors.Is(err, fs.ErrPermission) || err == nil && (isForeign(&info) || handback.Finds(path, rules, isForeign))
}

// String words the state of the container.
func (k Kept) String() string {
	switch {
	case k.Why == ForDeployment:
		return "an earlier container " + k.Name + " was a deployment, and has been removed"
	case k.Running:
		return "the container " + k.Name + " is still running"
	}
	return "the container " + k.Name + " is stopped"
}

// Cure says how to have what the container keeps handed back.
func (k Kept) Cure() string {
	const handBack = "`stepshimctl repair` on the runner's directory, or `stepshimctl job end` on the job's"
	switch {
	case k.Why == ForDeployment:
		return "if its data may be deleted, run " + handBack
	case k.Deployment && len(k.Rules) > 0:
		return "mount its data from outside the workspace; or run `docker rm --force " + k.Name + "`, and then " + handBack
	}
	return "if it is not wanted, run `docker rm --force " + k.Name + "`"
}

// PathsIn returns the kept paths that lie in dir, or all of them if that is "".
func (k Kept) PathsIn(dir string) (paths []string) {
	for _, rule := range k.Rules {
		if (dir == "" || inode.Within(rule.Path, dir)) && !slices.Contains(paths, rule.Path) {
			paths = append(paths, rule.Path)
		}
	}
	return paths
}

// TellLeftovers names each with its cure.
func TellLeftovers(all []Leftover, say func(format string, args ...any)) {
	for _, l := range all[:min(len(all), mostNamed)] {
		say("%s. Cure: %s.", l, l.Cure())
	}
	if len(all) > mostNamed {
		say("%d more were left too; `stepshimctl doctor` names them all", len(all)-mostNamed)
	}
}

const mostNamed = 10
