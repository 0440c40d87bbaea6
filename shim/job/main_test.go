package job

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/joblog"
	"stepshim/shim/mechanisms/process"
)

// These tests need no root and no engine. A directory without u+rwx stands for what a
// job has left, since an ordinary user can both make and mend that.
func TestMain(m *testing.M) {
	const ordinary = 1001
	if os.Geteuid() == 0 { // The process must start as that user, since it reads its IDs only once.
		again := exec.Command("/proc/self/exe", slices.DeleteFunc(os.Args[1:], func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile") })...)
		again.Stdout, again.Stderr, again.Dir, again.Env = os.Stdout, os.Stderr, "/", []string{}
		again.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinary, Gid: ordinary}}
		if err := again.Run(); err != nil {
			log.Fatal(err)
		}
		return
	}
	if top := os.Getenv(endlessVariable); top != "" {
		runJobsUntilKilled(top)
	}
	m.Run()
}

// A script is an engine whose containers and failures a test sets, and that notes what it is asked.
type script struct {
	sync.Mutex
	containers []Container
	attaches   map[string]inode.Time
	failure    error
	calls      []string
	// onList, if set, is called during each listing.
	onList func()
}

func (e *script) note(call string) error {
	e.Lock()
	defer e.Unlock()
	e.calls = append(e.calls, call)
	return e.failure
}

func (e *script) List(string) ([]Container, error) {
	if e.onList != nil {
		e.onList()
	}
	return slices.Clone(e.containers), e.note("list")
}

func (e *script) Attaches(inode.Time) (map[string]inode.Time, error) {
	return e.attaches, e.note("events")
}
func (e *script) CleanAsRoot(Cleanup, *Outcome) error { return e.note("helper") }
func (e *script) Inspect(c *Container) error          { return e.note("inspect " + c.ID) }
func (e *script) Stop(id string) error                { return e.note("stop " + id) }
func (e *script) Remove(id string, _ bool) error      { return e.note("remove " + id) }
func (e *script) RemoveNetworks([]string, inode.Time) {}

// A site is a runner with one workspace.
type site struct {
	top, workspace string
	engine         *script
	jobs           int
}

func newStoreSite(t *testing.T) *site {
	s := siteIn(t.TempDir())
	must(os.MkdirAll(s.workspace, 0o755))
	t.Cleanup(func() { _ = exec.Command("/bin/chmod", "-R", "u+rwx", s.top).Run() })
	return s
}

func siteIn(top string) *site {
	return &site{top: top, workspace: top + "/work/app", engine: new(script)}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// store returns a new handle, as another process would have.
func (s *site) store() *Store {
	store, err := OpenStore(s.top + "/jobs")
	must(err)
	store.Use(s.engine)
	store.Log = Log{Path: s.top + "/log"}
	return store
}

func (s *site) facts(id string) Facts {
	facts := Facts{ID: id, Life: UntilAsked, Hooked: true, Runner: account.Self(), Base: s.top + "/work", Workspace: s.workspace}
	facts.AddTree(s.workspace, Tree{Origin: Defined, To: facts.Runner})
	return facts
}

func (s *site) begin() *Job {
	s.jobs++
	facts := s.facts(fmt.Sprint("job-", os.Getpid(), "-", s.jobs))
	j, err := s.store().Begin(facts.ID, facts)
	must(err)
	must(j.Step(facts))
	return j
}

func (s *site) soil(name string) string {
	must(os.Mkdir(s.workspace+"/"+name, 0o500))
	return s.workspace + "/" + name
}

func isClean(path string) bool {
	info, err := os.Stat(path)
	must(err)
	return info.Mode().Perm()&0o700 == 0o700
}

// run adds a running container that was created just now, and mounts path.
func (s *site) run(id, path string) {
	s.engine.containers = append(s.engine.containers, Container{ID: id, Name: id, Running: true, Created: inode.PreciseNow(), Mounts: []Mount{{Source: path}}})
}

func (s *site) logged() (ids []string) {
	text, _ := os.ReadFile(s.top + "/log")
	for line := range bytes.Lines(text) {
		var entry joblog.Entry
		must(json.Unmarshal(line, &entry))
		ids = append(ids, entry.ID)
	}
	return ids
}

var (
	succeeded = Conclusion{Result: Succeeded, Ending: "finished"}
	cutShort  = Conclusion{Result: CutShort, Ending: "killed"}
)

func (e *script) WorkingDirectories([]process.Process) map[int]string { return nil }
