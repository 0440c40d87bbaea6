package oci

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/tidwall/sjson"
	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/git"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/settings"
	"stepshim/shim/systems"
)

const umask = 0o022

// A document is JSON that is edited as text, so that fields this program does
// not know survive. It keeps its first error.
type document struct {
	text []byte
	err  error
}

func (d *document) set(path string, value any) {
	if d.err == nil {
		d.text, d.err = sjson.SetBytes(d.text, path, value)
	}
}

func (d *document) save(path string) error {
	if d.err != nil {
		return inode.PathError("edit", path, d.err)
	}
	// An exec's file lies in a directory that others can write, so the draft's name must be new.
	draft, err := os.CreateTemp(filepath.Dir(path), ".stepshim-")
	if err != nil {
		return err
	}
	_, err = draft.Write(d.text)
	if err = errors.Join(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
	}
	return err
}

func (d *document) addMount(source, destination, access string) {
	d.set("mounts.-1", specs.Mount{Destination: destination, Type: "bind", Source: source, Options: []string{"bind", "rprivate", access}})
}

func (d *document) mapMounts(binds []bind, runner inode.Owner) {
	for _, b := range binds {
		at := "mounts." + strconv.Itoa(b.index)
		d.set(at+".uidMappings", mapping(runner.UID))
		d.set(at+".gidMappings", mapping(runner.GID))
		d.set(at+".options.-1", "idmap")
	}
}

// wrapProcess puts the shim before a process. at is its place in the document.
func (d *document) wrapProcess(at string, p *specs.Process, c job.Member, mode ...string) {
	args := p.Args
	if slices.Contains(container.EngineInits, args[0]) && len(args) > 2 && args[1] == "--" { // the shim does their work
		args = args[2:]
	}
	d.set(at+"args", slices.Concat([]string{settings.MountedShim}, mode, []string{"--ended-by", string(settings.ByHost), "--"}, args))
	if variable := settings.Variable("cache"); c.Cached {
		env := process.Env(p.Env)
		env.Set(variable, settings.MountedCache)
		d.set(at+"env", env)
	}
}

// These work only as PID 1, and reap.
var systemInits = []string{"init", "systemd"}

func (r *handler) rewrite(doc *document, s *survey, c job.Member) {
	if c.Disabled {
		doc.trustRepositories("process.", s.spec.Process, c)
		return
	}
	if s.spec.Process.User.Umask == nil {
		doc.set("process.user.umask", umask)
	}
	if c.Mapped {
		doc.mapMounts(slices.DeleteFunc(s.binds, func(b bind) bool { return !b.writable }), s.runner)
		doc.dropMknod("process.", s.spec.Process)
	}
	if c.Role == job.OtherContainer {
		return
	}
	doc.addMount(r.layout.Shim(), settings.MountedShim, "ro")
	if c.Cached {
		doc.addMount(r.config.Cache, settings.MountedCache, "rw")
	}
	if first := s.spec.Process.Args[0]; !slices.Contains(systemInits, filepath.Base(first)) || slices.Contains(container.EngineInits, first) {
		doc.wrapProcess("process.", s.spec.Process, c)
	}
}

// trustRepositories does for a job container that has no shim what that would do for git,
// since hand-backs make its repositories the runner's all the same.
func (d *document) trustRepositories(at string, p *specs.Process, c job.Member) {
	if env := process.Env(p.Env); c.Role != job.OtherContainer {
		git.TrustInEnv(&env)
		d.set(at+"env", env)
	}
}

// dropMknod keeps a mapped container from making a device that the runner owns at once.
func (d *document) dropMknod(at string, p *specs.Process) {
	if p.Capabilities == nil {
		return
	}
	c := p.Capabilities
	for _, set := range []*[]string{&c.Bounding, &c.Effective, &c.Permitted, &c.Inheritable, &c.Ambient} {
		*set = slices.DeleteFunc(*set, func(name string) bool { return name == "CAP_MKNOD" })
	}
	d.set(at+"capabilities", c)
}

// exec edits the process of a step. The engine makes that from its own copy of the
// spec, which has none of create's edits.
func (r *handler) exec() error {
	path := r.flags["process"]
	j := r.jobOf()
	if path == "" || j == nil {
		return nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	p := new(specs.Process)
	if err := json.Unmarshal(text, p); err != nil || len(p.Args) == 0 {
		return inode.PathError("read", path, err)
	}
	var named job.Facts // Only its steps, and not a job container itself, have these variables.
	named.Repository, named.RunID, named.Title = systems.Identity(p.Env)
	_ = j.Add(named) // it is only for the log
	c, doc := j.Facts().Containers[r.id], &document{text: text}
	if c.Disabled {
		doc.trustRepositories("", p, c)
		return doc.save(path)
	}
	unix.Umask(umask) // runc 1.1 passes its own on
	needsShim := c.Role != job.OtherContainer
	if !needsShim && !c.Mapped {
		return nil
	}
	if c.Mapped {
		doc.dropMknod("", p)
	}
	if needsShim {
		doc.wrapProcess("", p, c, string(settings.Exec))
	}
	return doc.save(path)
}
