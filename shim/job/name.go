package job

import (
	"cmp"
	"slices"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
)

// TellKept names the containers that jobs have left. Of their paths it names only those in
// dir, since others may be another repository's.
func TellKept(kept []Kept, dir string, say func(format string, args ...any)) {
	const most = 10
	named := slices.DeleteFunc(slices.Clone(kept), func(k Kept) bool {
		return k.Why == OnRequest || !k.Running && len(k.PathsIn(dir)) == 0
	})
	slices.SortStableFunc(named, func(a, b Kept) int { return cmp.Compare(len(b.PathsIn(dir)), len(a.PathsIn(dir))) })
	for _, k := range named[:min(len(named), most)] {
		if paths := k.PathsIn(dir); len(paths) > 0 {
			say("%s, and keeps %s, which a checkout may be unable to clean. Cure: %s.", k, report.Quoted(paths), k.Cure())
		} else {
			say("%s", k)
		}
	}
	if len(named) > most {
		say("%d more containers were left too; `stepshimctl doctor` names them all", len(named)-most)
	}
}

// String words the state of the container.
func (k Kept) String() string {
	switch {
	case k.Why == ForDeployment:
		return "the container " + k.Name + " was a deployment that has been removed"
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
		return "if it will not be started again, run " + handBack
	case k.Deployment:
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
