package hostjob

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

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
func (s *site) reconnect() { s.store.Use(&docker.Engine{Host: s.host}) }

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
	host := client.Find(os.Getenv("PATH")).Engine()
	s, err := openSite(inode.Resolved(filepath.Join(state, "engine-"+inode.Digest(host))), host)
	if err != nil {
		return nil, fmt.Errorf(cure, err)
	}
	return s, nil
}

// bin returns the directory of the link by which this program stands in for docker. A job
// that lasts from one call to another has its own, so that a step's PATH says whose step it is.
func (s *site) bin(facts job.Facts) string {
	if facts.Life == job.UntilAsked {
		return filepath.Join(s.dir, "bin-"+inode.Digest(facts.Base))
	}
	return filepath.Join(s.dir, "bin")
}

// linkClient returns the job's [site.bin]. That is empty if there is no docker to stand in for.
func (s *site) linkClient(facts job.Facts) string {
	bin := s.bin(facts)
	self, err := os.Executable()
	if client.Find(os.Getenv("PATH")).Path == "" || err != nil {
		return bin
	}
	link := filepath.Join(bin, client.Docker)
	if target, _ := os.Readlink(link); target != self {
		err = errors.Join(os.MkdirAll(bin, 0o700), renameio.Symlink(self, link)) // Other jobs may be using the link.
	}
	if err != nil {
		log.Warnf("only the containers that mount part of %s will count as this job's: %v", facts.Base, err)
	}
	others, _ := filepath.Glob(link + "-*") // Any other link would shadow a program.
	for _, other := range others {
		_ = os.Remove(other) // another job may have been quicker
	}
	return bin
}

// Client stands in for docker, and returns its exit status.
func Client(args []string) int {
	return client.Find(os.Getenv("PATH")).ForStep(args, false, currentJob)
}

// currentJob returns the job that this process descends from, or else the one whose
// directory is on the PATH. The PATH also leads to the records.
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
		if j := s.enclosingJob(bin); j != nil {
			var facts job.Facts
			facts.Exclude(settings.Excludes(os.Environ(), j.Facts().Base, nil)...)
			_ = j.Add(facts) // the disk may be full, and the call must still be made
			return j
		}
	}
	return nil
}

func (s *site) enclosingJob(bin string) *job.Job {
	ancestors := process.Ancestors()
	if j := s.store.Find(func(j *job.Job) bool { return slices.ContainsFunc(ancestors, j.Facts().Leader.Is) }); j != nil {
		return j
	}
	return s.store.Find(func(j *job.Job) bool {
		return j.Facts().Life == job.UntilAsked && j.State() == job.Open && s.bin(j.Facts()) == filepath.Clean(bin)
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
	return docker.Watch(name, host, open, func() {}, report.ToFile(filepath.Join(dir, "log"), name))
}

// marker is a file that says that jobs have run in dir.
func (s *site) marker(dir string) string { return filepath.Join(s.dir, "used-"+inode.Digest(dir)) }

// Used is a directory in which this user has run jobs.
type Used struct {
	Facts job.Facts
	Store *job.Store
	// Host is their engine.
	Host string
}

// Find describes dir, if it is such a directory.
func Find(dir string) (u Used, found bool) {
	if logs, _ := Logs(); len(logs) == 0 { // Looking must not make a state directory.
		return u, false
	}
	s, facts, err := prepare(dir, job.Named, Options{})
	if err != nil {
		return u, false
	}
	_, err = os.Stat(s.marker(facts.Base))
	return Used{facts, s.store, s.host}, err == nil
}
