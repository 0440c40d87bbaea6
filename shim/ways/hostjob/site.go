package hostjob

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/job/docker"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/joblog"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/settings"
	"stepshim/shim/ways/client"
)

// A site is the directory that holds one user's jobs on one engine.
type site struct {
	dir, host string
	store     *job.Store
	// interrupted says that Ctrl-C has ended the command.
	interrupted bool
}

func openSite(dir, host string) (_ *site, err error) {
	s := &site{dir: dir, host: host}
	if s.store, err = job.OpenStore(filepath.Join(dir, "jobs")); err == nil {
		s.store.Log = job.Log{Path: filepath.Join(dir, joblog.FileName), Way: "job"}
		s.reconnect()
	}
	return s, err
}

// reconnect forgets that the engine has failed.
func (s *site) reconnect() { s.store.Use(&docker.Engine{Host: s.host, Marker: s.store.Path}) }

// Logs returns the paths of this user's logs, one for each engine.
func Logs() (paths []string, err error) {
	state, err := settings.StateDir()
	entries, _ := os.ReadDir(state) // there is none before the first job
	for _, entry := range entries {
		if entry.IsDir() {
			paths = append(paths, filepath.Join(state, entry.Name(), joblog.FileName))
		}
	}
	return paths, err
}

func openOwnSite() (*site, error) {
	const cure = "%w; set XDG_STATE_HOME to a directory that this user can write"
	state, err := settings.StateDir()
	if err != nil {
		return nil, fmt.Errorf(cure, err)
	}
	found := client.Find(os.Getenv("PATH"))
	host := found.Engine()
	s, err := openSite(inode.Resolved(filepath.Join(state, "engine-"+inode.Digest(host))), host)
	if err == nil && found.Path != "" {
		err = s.linkClient()
	}
	if err != nil {
		return nil, fmt.Errorf(cure, err)
	}
	return s, nil
}

// bin holds the link by which this program stands in for docker.
func (s *site) bin() string { return filepath.Join(s.dir, "bin") }

func (s *site) linkClient() error {
	self, err := os.Executable()
	if err == nil {
		err = os.MkdirAll(s.bin(), 0o700)
	}
	link := filepath.Join(s.bin(), client.Docker)
	if target, _ := os.Readlink(link); err == nil && target != self {
		fresh := fmt.Sprint(link, ".", os.Getpid()) // other jobs may be using the link
		if err = os.Symlink(self, fresh); err == nil {
			err = os.Rename(fresh, link)
		}
	}
	others, _ := filepath.Glob(link + "-*") // Any other link would shadow a program.
	for _, other := range others {
		_ = os.Remove(other) // another job may have been quicker
	}
	return err
}

// Client stands in for docker, and returns its exit status.
func Client(args []string) int {
	return client.Find(os.Getenv("PATH")).ForStep(args, false, currentJob)
}

// currentJob returns the job that this process descends from, or else one that is
// open in the working directory. The PATH leads to the records.
func currentJob() *job.Job {
	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		dir := filepath.Dir(bin)
		if isOurs, _ := filepath.Match("engine-*", filepath.Base(dir)); !isOurs || filepath.Base(filepath.Dir(dir)) != "stepshim" {
			continue
		}
		s, err := openSite(dir, "")
		if err != nil {
			return nil
		}
		if j := s.enclosingJob(); j != nil {
			var facts job.Facts
			facts.Exclude(settings.Excludes(os.Environ(), j.Facts().Base, nil)...)
			_ = j.Add(facts) // the disk may be full, and the call must still be made
			return j
		}
	}
	return nil
}

func (s *site) enclosingJob() *job.Job {
	ancestors := process.Ancestors()
	if j := s.store.Find(func(j *job.Job) bool { return slices.ContainsFunc(ancestors, j.Facts().Leader.Is) }); j != nil {
		return j
	}
	cwd, err := unix.Getwd()
	return s.store.Find(func(j *job.Job) bool {
		return err == nil && j.Facts().Life == job.UntilAsked && j.State() == job.Open && inode.Within(cwd, j.Facts().Base)
	})
}

// WatchCommand is the hidden subcommand that calls [Watch].
const WatchCommand = "watch-job"

// Watch follows a job, and ends it if its `job run` is killed. args name the job, its site and its engine.
func Watch(args []string) error {
	if len(args) != 3 {
		return errors.New("want a job, a directory and an engine")
	}
	name, dir, host := args[0], args[1], args[2]
	open := func() (*job.Store, error) {
		if _, err := os.Stat(dir); err != nil {
			return nil, err
		}
		s, err := openSite(dir, host)
		return s.store, err
	}
	return docker.Watch(name, host, open, report.ToFile(filepath.Join(dir, "log"), name))
}
