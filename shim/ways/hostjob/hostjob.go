// Package hostjob is `stepshimctl job`: a job on the host whose one tree is a
// directory of the caller's. It needs only access to Docker.
package hostjob

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"stepshim/shim/job"
	"stepshim/shim/job/docker"
	"stepshim/shim/mechanisms/account"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/settings"
	"stepshim/shim/systems"
)

var log report.Log

// Options are the choices that a job is begun with.
type Options struct {
	// RemoveContainers is as in [job.Facts].
	RemoveContainers bool
}

// Begin begins a job in dir that lasts until [End], and first ends any earlier one
// there. It returns the directory to put first on the job's PATH.
func Begin(dir string, opts Options) (bin string, err error) {
	s, facts, err := prepare(dir, job.Named, opts)
	if err != nil {
		return "", err
	}
	defer s.store.Outcome.Report(facts.Base, log)
	facts.Life, facts.ID = job.UntilAsked, cmp.Or(systems.JobID(os.Environ()), facts.ID)
	if earlier := s.openJobIn(facts.Base); earlier != nil && earlier.Facts().ID != facts.ID {
		earlier.AskToEnd(job.Conclusion{Result: job.CutShort, Ending: "abandoned"})
		earlier.Close()
	} else if earlier != nil { // A recipe has begun it in an earlier hook.
		return s.linkClient(facts), earlier.Add(facts)
	}
	if err := s.claim(facts); err != nil {
		return "", err
	}
	if _, err := s.begin(facts); err != nil { // A hook's failure would fail the job.
		log.Warnf("this job has no record, so its containers will be left as they are: %v", err)
	}
	return s.linkClient(facts), nil
}

// End ends the job that [Begin] began. If there is none, it still hands dir back.
// What it cannot do is a warning, since a hook's failure would fail the job.
// An empty result is taken from the CI system's variables.
func End(dir string, result job.Result) error {
	s, facts, err := prepare(dir, job.Named, Options{})
	if err != nil {
		return err
	}
	defer s.store.Outcome.Report(facts.Base, log)
	if j := s.openJobIn(facts.Base); j != nil {
		_ = j.Add(job.Facts{Excludes: facts.Excludes}) // this process knows, and ends the job
		end(j, job.Conclusion{Result: cmp.Or(result, systems.Result(os.Environ())), Ending: "finished"})
		return nil
	}
	if _, err := os.Stat(facts.Base); errors.Is(err, fs.ErrNotExist) {
		log.Warnf("%s does not exist, and no job is open there", facts.Base)
		return nil
	}
	if err := s.claim(facts); err != nil {
		return err
	}
	// A recipe may end its job twice, and does not mean a deployment's data the second time.
	if isByHand := result == "" && facts.Repository == ""; isByHand {
		s.store.Finisher = job.ByOperator
	}
	if s.store.EndEarlier(facts) == nil {
		s.store.Outcome.AddPath("hand back", facts.Base, s.store.Repair(facts, []string{facts.Base}))
	}
	return nil
}

func end(j *job.Job, conclusion job.Conclusion) {
	if err := j.End(conclusion); err != nil {
		cure := "mend that, and run `stepshimctl job end " + report.ShellWord(j.Facts().Base) + "`"
		j.Outcome().AddPath("end the job", "", &report.Obstacle{Cause: err.Error(), Cure: cure})
	}
}

// prepare opens the caller's records, and describes a job in dir.
func prepare(dir string, origin job.Origin, opts Options) (*site, job.Facts, error) {
	path, err := filepath.Abs(dir)
	if err != nil {
		return nil, job.Facts{}, err
	}
	if path = inode.Resolved(path); !utf8.ValidString(path) {
		return nil, job.Facts{}, fmt.Errorf("use %q: the path is not UTF-8", path)
	}
	facts := job.Facts{
		ID: fmt.Sprint(os.Getpid(), "-", inode.PreciseNow()), Runner: account.Self(), Base: path, Workspace: path,
		Hooked: true, WrittenBetweenJobs: true, RemovesContainers: opts.RemoveContainers,
	}
	facts.Repository, facts.RunID, facts.Title = systems.Identity(os.Environ())
	facts.Title = cmp.Or(facts.Title, path)
	if container.CheckOwner(facts.Runner) == nil { // root needs nothing handed to it
		facts.AddTree(path, job.Tree{Origin: origin, To: facts.Runner})
	}
	facts.Exclude(settings.Excludes(os.Environ(), path, nil)...)
	s, err := openOwnSite()
	return s, facts, err
}

// openJobIn returns the job that `job begin` has begun in dir, or nil.
func (s *site) openJobIn(dir string) *job.Job {
	return s.store.Find(func(j *job.Job) bool {
		return j.Facts().Base == dir && j.Facts().Life == job.UntilAsked && !j.WasAskedToEnd()
	})
}

func (s *site) begin(facts job.Facts) (*job.Job, error) {
	if tree, found := facts.Trees[facts.Base]; found { // It may have been made since, and its inode must be known.
		facts.AddTree(facts.Base, tree)
		_ = os.WriteFile(s.marker(facts.Base), nil, 0o600) // It is only for doctor.
	}
	j, err := s.store.Begin("job-"+inode.Digest(fmt.Sprint(facts.Base, inode.PreciseNow(), os.Getpid())), facts)
	if err != nil {
		return nil, err
	}
	if err := j.StartWatcher(docker.Disown, "stepshimctl", WatchCommand, j.Name(), s.dir, s.host); err != nil {
		log.Warnf("if this job is killed, only the next one will clean up: %v", err)
		j.NoteTrouble("it had no watcher: " + err.Error())
	}
	return j, j.Step(facts)
}

// claim refuses a directory that is not the caller's, unless an earlier job gave it away.
func (s *site) claim(facts job.Facts) error {
	if claim(facts.Base) == nil {
		return nil
	}
	_ = s.store.EndEarlier(facts) // it goes into the outcome too
	return claim(facts.Base)
}

// claim creates a directory that is missing, which Docker would otherwise do as root.
func claim(dir string) error {
	if settings.IsSystemDir(dir) {
		return fmt.Errorf("use %s: it is the system's, not a job's", dir)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	info, err := inode.StatPath(dir)
	if self := account.Self().UID; err == nil && info.Owner.UID != self {
		return fmt.Errorf("use %s: it belongs to UID %d, and this is UID %d; name a directory of your own", dir, info.Owner.UID, self)
	}
	return err
}
