package cache

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// Step is what shows whether a step has plans of its own for a tool's cache.
type Step struct {
	Env *process.Env
	// Dirs are where the project's settings can be.
	Dirs []string
	// Text is its command line, its script and the paths that it is given.
	Text string
	// Paths are those of a step that saves or restores a cache, and Restores says which it does.
	Paths    string
	Restores bool
}

// A tool has a variable that moves its cache. That outranks every settings file, so
// it is set only where nothing else has a say.
type tool struct {
	variable, dir string
	// usual is where the cache is otherwise, beneath HOME.
	usual string
	// A line of one of files that starts with key sets the place. ~ is HOME, . each
	// project directory, and $PATH each of its entries. A step whose text has one of
	// hints may be about to.
	key          string
	files, hints []string
}

var goSettings = []string{"$GOENV", "~/.config/go/env", "$XDG_CONFIG_HOME/go/env"}

var tools = []tool{
	{"BAZELISK_HOME", "bazelisk", ".cache/bazelisk", "BAZELISK_HOME", []string{"./.bazeliskrc", "~/.bazeliskrc"}, []string{".bazeliskrc"}},
	{"GOCACHE", "go-build", ".cache/go-build", "GOCACHE", goSettings, []string{"env -w", "XDG_CACHE_HOME="}},
	{"GOMODCACHE", "go-mod", "go/pkg/mod", "GOMODCACHE GOPATH", goSettings, []string{"env -w", "GOPATH="}},
	{"npm_config_cache", "npm", ".npm", "cache", []string{
		"./.npmrc", "~/.npmrc", "/etc/npmrc", "$PATH/../etc/npmrc",
		"$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "$NPM_CONFIG_GLOBALCONFIG", "$npm_config_globalconfig",
	}, []string{"set cache", ".npmrc", "NPM_CONFIG_CACHE="}},
	{"PIP_CACHE_DIR", "pip", ".cache/pip", "cache-dir cache_dir no-cache-dir", []string{
		"$PIP_CONFIG_FILE", "~/.config/pip/pip.conf", "$XDG_CONFIG_HOME/pip/pip.conf", "~/.pip/pip.conf",
		"$VIRTUAL_ENV/pip.conf", "$PATH/../pip.conf", "/etc/pip.conf", "/etc/xdg/pip/pip.conf",
	}, []string{".cache-dir", "pip.conf", "XDG_CACHE_HOME="}},
}

// Export points each tool at the entry, unless the image, the project or the job has
// a place for its cache. It returns the first failure to fill such a place.
func (e Entry) Export(s Step) (err error) {
	for _, t := range tools {
		place, isUsual := t.place(*s.Env)
		_, missing := inode.StatPath(place)
		switch {
		case s.Env.Get(t.variable)+s.Env.Get(strings.ToUpper(t.variable)) != "": // npm takes either case
		case !isUsual, missing == nil, t.isConfigured(s):
		case s.Names(place): // it must find real content there; later steps then find the place taken
			err = cmp.Or(err, e.CopyOut(t.dir, place, s.Restores))
		default:
			s.Env.Set(t.variable, e.Join(t.dir))
		}
	}
	return err
}

// place returns where the tool keeps its cache, and whether nobody has chosen that.
func (t tool) place(env process.Env) (path string, isUsual bool) {
	const officialImages = "/go"
	top, rest, _ := strings.Cut(t.usual, "/")
	usual := filepath.Join(env.Get("HOME"), top)
	chosen := env.Get(map[string]string{".cache": "XDG_CACHE_HOME", "go": "GOPATH"}[top])
	return filepath.Join(cmp.Or(chosen, usual), rest), chosen == "" || chosen == usual || top == "go" && chosen == officialImages
}

func (t tool) isConfigured(s Step) bool {
	return slices.ContainsFunc(t.hints, func(hint string) bool { return strings.Contains(s.Text, hint) }) ||
		slices.ContainsFunc(s.expand(t.files), t.isSetIn)
}

func (t tool) isSetIn(file string) bool {
	const largest = 1 << 20
	if info, err := inode.StatPath(inode.Resolved(file)); err != nil || info.Size == 0 || info.Size > largest { // a FIFO has no size
		return false
	}
	text, _ := inode.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if end := strings.IndexAny(line, "=:"); end > 0 && slices.Contains(strings.Fields(t.key), strings.Trim(line[:end], " \t\ufeff")) {
			return true
		}
	}
	return false
}

// expand returns the absolute paths that patterns stand for.
func (s Step) expand(patterns []string) (paths []string) {
	for _, pattern := range patterns {
		first, rest, _ := strings.Cut(pattern, "/")
		tops := []string{first + "/"}
		switch {
		case first == ".":
			tops = s.projectDirs()
		case first == "$PATH": // a tool's own settings lie beside its bin
			tops = filepath.SplitList(s.Env.Get("PATH"))
		case first == "~":
			tops = []string{s.Env.Get("HOME")}
		case strings.HasPrefix(first, "$"):
			tops = []string{s.Env.Get(strings.Trim(first, "${}"))}
		}
		for _, top := range tops {
			if filepath.IsAbs(top) {
				paths = append(paths, filepath.Join(top, rest))
			}
		}
	}
	return paths
}

// projectDirs returns [Step.Dirs], and the directories that the step's text moves to.
func (s Step) projectDirs() []string {
	dirs, words := slices.Clone(s.Dirs), s.words()
	for i := 1; i < len(words); i++ {
		if !slices.Contains([]string{"cd", "pushd", "--prefix", "-C"}, words[i-1]) {
			continue
		}
		dirs = append(dirs, words[i])
		for _, dir := range s.Dirs {
			dirs = append(dirs, filepath.Join(dir, words[i]))
		}
	}
	return dirs
}

func (s Step) words() []string {
	return strings.FieldsFunc(strings.ReplaceAll(s.Text, `"`, ""), func(r rune) bool { return strings.ContainsRune(" \t\r\n';|&()<>=:", r) })
}

// Archives reports whether the step's text runs a program that would store a link as a link.
func (s Step) Archives() bool {
	return slices.ContainsFunc(s.words(), func(word string) bool { return slices.Contains([]string{"tar", "cp", "rsync"}, filepath.Base(word)) })
}

// Names reports whether the step's text has a path in place, or one that holds place
// and is narrower than HOME.
func (s Step) Names(place string) bool {
	words := s.words()
	for i, word := range words {
		isDotfile := len(word) > 1 && word[0] == '.' && word[1] != '.' && word[1] != '/'
		if isDotfile || strings.HasPrefix(word, "go/") { // as after tar -C ~
			words[i] = "~/" + word
		}
	}
	return slices.ContainsFunc(s.expand(words), func(path string) bool {
		return inode.Within(path, place) || inode.Within(place, path) && !inode.Within(s.Env.Get("HOME"), path)
	})
}

// WriteSettings points the tools at the entry from a new HOME, where no variable can be
// set for each step. Variables and a project's settings outrank these files, and one
// that HOME has already stays.
func (e Entry) WriteSettings(home inode.Dir) {
	for rel, text := range map[string]string{
		".bazeliskrc":          "BAZELISK_HOME=" + e.Join("bazelisk"),
		".config/go/env":       "GOCACHE=" + e.Join("go-build") + "\nGOMODCACHE=" + e.Join("go-mod"),
		".npmrc":               "cache=" + e.Join("npm"),
		".config/pip/pip.conf": "[global]\ncache-dir = " + e.Join("pip"),
	} {
		if dir, err := home.EnsureAll(filepath.Dir(rel), e.Owner); err == nil { // it does not follow a link to the real home
			_ = dir.Create(filepath.Base(rel), []byte(text+"\n"), 0o600, e.Owner)
			dir.Close()
		}
	}
}
