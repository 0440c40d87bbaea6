package home

import (
	"path/filepath"
	"slices"
	"strings"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

var xdgHomes = []string{"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"}

// Point aims env at the HOME in path, in place of any of the old ones. XDG
// directories beneath an old home move with it. PATH gains the new place of
// each such directory, where `pip install --user` and its like will write.
func Point(env *process.Env, path string, old []string) {
	env.Set("HOME", path)
	moved := func(value string) (string, bool) {
		for _, from := range old {
			if inode.Within(value, from) && !inode.Within(value, path) {
				return filepath.Join(path, strings.TrimPrefix(value, from)), true
			}
		}
		return "", false
	}
	for _, name := range xdgHomes {
		if value, ok := moved(env.Get(name)); ok {
			env.Set(name, value)
		}
	}
	dirs := strings.Split(env.Get("PATH"), ":")
	var search []string
	for _, dir := range dirs {
		if twin, ok := moved(dir); ok && !slices.Contains(dirs, twin) {
			search = append(search, twin)
		}
		search = append(search, dir)
	}
	if len(search) > len(dirs) {
		env.Set("PATH", strings.Join(search, ":"))
	}
}
