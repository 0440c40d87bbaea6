package job

import (
	"cmp"
	"iter"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/remove"
)

// Store is a directory that holds one directory for each job that has not ended.
type Store struct {
	inode.Dir
	// System is nil where the way in gives each result.
	System System
	// LatestStart, if set, returns when the runner began its latest job in base. It is given
	// a time before which no container of that job ran.
	LatestStart func(base string, firstContainer inode.Time) Start
	// StopProcesses, if set, stops the processes of a job that runs where this process does.
	StopProcesses func(process.Set) error
	// Namespace names the container that this process runs in. It is empty for the host.
	Namespace string
	// Log has no path if jobs are not logged. Finisher is who this process is to the jobs that it ends.
	Log      Log
	Finisher Finisher
	// Outcome gathers what is done through this store, for the caller to tell.
	Outcome *Outcome

	// These are nil inside a container, which can see no other.
	engine Engine
	keeper func(j *Job, ending bool) (keeper, error)
	logger logger
	// copies is set where another store may have to take over from this one.
	copies copier
}

// Use gives the store an engine, whose containers then count. A program that never calls
// it, as the shim does not, links none of the code that deals with them or writes the log.
func (s *Store) Use(engine Engine) {
	s.engine, s.keeper, s.logger = engine, (*Job).askEngine, fileLogger{}
}

// Engine returns the engine that the store uses.
func (s *Store) Engine() Engine { return s.engine }

// OpenStore opens the store at path, and creates it if need be.
func OpenStore(path string) (*Store, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	dir, err := inode.OpenPath(path)
	return &Store{Dir: dir, Outcome: new(Outcome)}, err
}

// Unrecorded returns a job that only this process knows of.
func (s *Store) Unrecorded(facts Facts) *Job { return &Job{r: s.newRecord(facts), store: s} }

func (s *Store) newRecord(facts Facts) record {
	return record{Facts: facts, Boot: process.Boot(), Began: inode.Now(), Ticks: process.Ticks(), Namespace: s.Namespace}
}

// Open opens the job that has the directory name.
func (s *Store) Open(name string) (*Job, error) {
	dir, err := s.Dir.Open(name)
	if err != nil {
		return nil, err
	}
	fd, err := dir.OpenFile(recordFile, unix.O_RDWR|unix.O_APPEND|unix.O_CREAT, 0o600)
	if err != nil {
		dir.Close()
		return nil, err
	}
	j := &Job{Dir: &dir, store: s, name: name, file: inode.File{FD: fd}}
	j.reload()
	return j, nil
}

// jobs opens each job in turn, the oldest first, and closes it when the loop goes on.
func (s *Store) jobs() iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		names, _ := s.Names()
		names = slices.DeleteFunc(names, func(name string) bool { return !isJobName(name) })
		for _, name := range s.byAge(names) {
			if j, err := s.Open(name); err == nil {
				goOn := yield(j)
				if j.Close(); !goOn {
					return
				}
			}
		}
	}
}

func (s *Store) byAge(names []string) []string {
	born := map[string]inode.Time{}
	for _, name := range names {
		info, _ := s.Stat(name)
		born[name] = info.Born
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(born[a], born[b]) })
	return names
}

func isJobName(name string) bool {
	return !strings.Contains(name, ".json") && !remove.IsTrash(name) && !strings.HasPrefix(name, proofPrefix) && !isOldKeptRecord(name)
}

// Find opens the newest job that match accepts, or returns nil.
func (s *Store) Find(match func(*Job) bool) *Job {
	var name string
	var began inode.Time
	for j := range s.jobs() {
		if j.r.Began > began && match(j) {
			name, began = j.name, j.r.Began
		}
	}
	if name == "" {
		return nil
	}
	j, _ := s.Open(name) // it may have ended just now
	return j
}

// WithContainer opens the newest job that has the container, or returns nil.
func (s *Store) WithContainer(id string) *Job {
	return s.Find(func(j *Job) bool { return j.r.Containers[id].Role != "" })
}

func (s *Store) isBusy() bool { return s.System != nil && s.System.IsBusy() }

// removeTrash finishes the removals that were killed.
func (s *Store) removeTrash() {
	names, _ := s.Names()
	for _, name := range names {
		if !remove.IsTrash(name) {
			continue
		}
		if trash, err := s.Dir.Open(name); err == nil {
			if trash.Lock(unix.LOCK_EX|unix.LOCK_NB) == nil {
				remove.Tree(s.Dir, name, &s.Outcome.Tally)
			}
			trash.Close()
		}
	}
}
