// Package installation describes what `install github` adds to a runner: one directory,
// an entry in .path and some lines in .env. It reads them, and writes only its own state.
package installation

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"stepshim/shim/mechanisms/installed"
	"stepshim/shim/mechanisms/joblog"
	"stepshim/shim/systems/github"
)

// DirName is the installation's name in the runner's directory.
const DirName = ".stepshim"

// HookVariables gives the runner's variable for each hook, by the name that the
// hook has in a script and on the command line.
var HookVariables = map[string]string{"started": github.StartedHook, "completed": github.CompletedHook}

// Layout is the path of an installation.
type Layout string

// LayoutOf returns the installation's place in a runner's directory.
func LayoutOf(runnerDir string) Layout { return Layout(filepath.Join(runnerDir, DirName)) }

// Path returns the path of something in the installation.
func (l Layout) Path(names ...string) string {
	return filepath.Join(append([]string{string(l)}, names...)...)
}

// RunnerDir returns the directory of the runner.
func (l Layout) RunnerDir() string { return filepath.Dir(string(l)) }

// Bin holds the docker wrapper, and nothing else that could shadow a program.
func (l Layout) Bin() string { return l.Path("bin") }

// Shim is the stepshim that containers get.
func (l Layout) Shim() string { return l.Path("stepshim") }

// Home is the HOME of host steps, if each job has a fresh one.
func (l Layout) Home() string { return l.Path("home") }

// Jobs holds the record of each job that has not been ended.
func (l Layout) Jobs() string { return l.Path("jobs") }

// JobLog has a line for each job.
func (l Layout) JobLog() string { return l.Path(joblog.FileName) }

// CacheStamp is as in [cachesize.Bound].
func (l Layout) CacheStamp() string { return l.Path("next-cache-check") }

// OpenRunner reads the runner in dir. Between its jobs an ephemeral one does not say
// where its work folder is, so that is taken from [Layout.RememberWork].
func OpenRunner(dir string) (*github.Runner, error) {
	work, _ := os.ReadFile(LayoutOf(dir).workFolder()) // there is none before the first job
	return github.Open(dir, string(work))
}

// RememberWork notes the work folder of the runner's current job.
func (l Layout) RememberWork(work string) error {
	if known, _ := os.ReadFile(l.workFolder()); string(known) == work {
		return nil
	}
	return renameio.WriteFile(l.workFolder(), []byte(work), 0o644)
}

// Log says what the clean-ups behind finished jobs did, and could not do.
func (l Layout) Log() string { return l.Path("log") }

// Ctl is the installed stepshimctl.
func (l Layout) Ctl() string { return l.Path("stepshimctl") }

// EditStamp is a file whose time says when an install last changed .env or .path.
func (l Layout) EditStamp() string { return l.Path("last-edit") }

// ConfigPath is the path of the configuration.
func (l Layout) ConfigPath() string { return l.Path("config.json") }

// Hook is the script that the runner calls for an event of [HookVariables].
func (l Layout) Hook(event string) string { return l.Path("job-" + event + ".sh") }

func (l Layout) workFolder() string { return l.Path("work-folder") }

// ConfigFormat is the format of [Config].
const ConfigFormat = 1

// Config is the content of config.json.
type Config struct {
	Format int `json:"format"`
	// Docker is the real client, and Host the engine that it talks to.
	Docker string `json:"docker"`
	Host   string `json:"host"`
	Cache  string `json:"cache,omitempty"`
	// CacheSize is as in [cachesize.Bound].
	CacheSize int64 `json:"cache_size,omitempty"`
	// Settings holds the STEPSHIM_* variables that all jobs get, unless they set their own.
	Settings map[string]string `json:"settings,omitempty"`
	// RemoveContainers has the End of each job remove all that the job started.
	RemoveContainers bool `json:"remove_containers,omitempty"`
	// FreshHome gives each job's host steps an empty HOME, which shows the entries of
	// the real one, Home, that KeepHome names.
	FreshHome bool     `json:"fresh_home,omitempty"`
	Home      string   `json:"home,omitempty"`
	KeepHome  []string `json:"keep_home,omitempty"`
	// Env is what uninstall must know to restore .env exactly.
	Env EnvOrigin `json:"env"`
}

// Defaults returns Settings as an environment.
func (c Config) Defaults() (env []string) {
	for _, name := range slices.Sorted(maps.Keys(c.Settings)) {
		env = append(env, name+"="+c.Settings[name])
	}
	return env
}

// EnvOrigin describes .env as it was before the install.
type EnvOrigin struct {
	Missing bool `json:"missing,omitempty"`
	// AddedNewline ends a last line that had no ending.
	AddedNewline string `json:"added_newline,omitempty"`
	// AddedPath follows the wrapper's directory in a PATH line that the install added.
	AddedPath string `json:"added_path,omitempty"`
}

// Config reads the installation's configuration.
func (l Layout) Config() (config Config, err error) {
	err = installed.ReadConfig(l.ConfigPath(), ConfigFormat, &config)
	return config, err
}

// Delivered says which volume of the engine has been given the shim, and when that was made.
func (l Layout) Delivered() string { return l.Path("shim-volume") }
