// Package oci is the OCI runtime named "stepshim". It stands in for runc, and acts
// on containers that bind-mount part of a configured work directory.
//
// A job container, which the CI system itself started to run steps, gets the shim.
// Any other runs as under runc, but for the umask of its execs. Either way, what is
// due is handed back when it is deleted. Every other verb reaches runc unchanged.
//
// It runs as root on the host. It acts only on the engine's spec and on its own
// configuration, never resolves a path in a container's filesystem, and reaches
// a job's directories without following links. Its standard streams are the
// container's, so it writes only to its own log. If it fails, the call goes to
// runc as it was given.
package oci

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/installed"
	"stepshim/shim/mechanisms/joblog"
	"stepshim/shim/mechanisms/report"
)

// Name is the runtime's name in daemon.json, and Program that of its file.
const (
	Name    = "stepshim"
	Program = "stepshim-runtime"
)

// ConfigFormat is the format of [Config].
const ConfigFormat = 1

// Config is the content of config.json, which lies beside the program.
type Config struct {
	Format   int      `json:"format"`
	Runc     string   `json:"runc"`
	WorkDirs []string `json:"work_dirs"`
	Cache    string   `json:"cache,omitempty"`
	// CacheSize is as in [cachesize.Bound].
	CacheSize int64 `json:"cache_size,omitempty"`
	// MapRoot turns ID-mapped mounts on.
	MapRoot bool `json:"map_root,omitempty"`
}

// Layout is the directory of an installation.
type Layout string

// Program returns the path that the engine calls.
func (l Layout) Program() string { return filepath.Join(string(l), Program) }

// Shim is the stepshim that containers get.
func (l Layout) Shim() string { return filepath.Join(string(l), "stepshim") }

// ConfigPath returns the path of the configuration.
func (l Layout) ConfigPath() string { return filepath.Join(string(l), "config.json") }

// Log is where the runtime says what it swept and what it could not do.
func (l Layout) Log() string { return filepath.Join(string(l), "runtime.log") }

// JobLog has a line for each job.
func (l Layout) JobLog() string { return filepath.Join(string(l), joblog.FileName) }

// CacheStamp is as in [cachesize.Bound].
func (l Layout) CacheStamp() string { return filepath.Join(string(l), "next-cache-check") }

// Config reads the configuration.
func (l Layout) Config() (config Config, err error) {
	err = installed.ReadConfig(l.ConfigPath(), ConfigFormat, &config)
	return config, err
}

// A handler handles one call.
type handler struct {
	call
	layout Layout
	config Config
	log    report.Log
	store  *job.Store // nil until it is opened
}

// Main handles one call from the engine, and returns its exit status.
func Main(args []string) int {
	self, _ := os.Executable()
	r := &handler{call: parseCall(args), layout: Layout(filepath.Dir(self))}
	r.log = report.ToFile(r.layout.Log(), fmt.Sprintf("%.12s", cmp.Or(r.id, lastOf(args))))
	var err error
	if r.config, err = r.layout.Config(); err != nil { // jobs that have begun still end
		r.note(err)
		r.config, err = Config{Runc: "runc"}, nil
	}
	switch {
	case r.verb == cleanVerb:
		r.note(r.clean(lastOf(args)))
		return 0
	case r.verb == pruneVerb:
		r.note(r.cacheBound().Enforce("", r.log))
		return 0
	case r.id == "":
	case r.verb == "create":
		err = r.create()
	case r.verb == "exec":
		err = r.exec()
	case r.verb == "delete":
		if j := r.jobOf(); j != nil {
			return r.delete(j)
		}
	}
	r.note(err)
	path, err := exec.LookPath(r.config.Runc)
	if err == nil {
		err = syscall.Exec(path, append([]string{path}, args...), os.Environ())
	}
	r.note(fmt.Errorf("run %s: %w", r.config.Runc, err))
	return 1
}

func lastOf(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[len(args)-1]
}

// note logs err, if it is one.
func (r *handler) note(err error) {
	if err != nil {
		r.log.Printf("%v", err)
	}
}
