package job

import (
	"reflect"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// Step records what a step or a container brings to the job, and lets other
// callers of [Store.Begin] go on. It must come before that step can write.
func (j *Job) Step(brings Facts) error {
	defer j.unlock()
	j.removeSecrets(func(step process.Mark) bool { return !step.Runs() })
	return j.noteIfNews(record{Facts: j.newsIn(brings), Prepared: j.IsNew()})
}

// Add is [Job.Step] for what is learnt of a job that is under way.
func (j *Job) Add(brings Facts) error { return j.noteIfNews(record{Facts: j.newsIn(brings)}) }

func (j *Job) noteIfNews(news record) error {
	if reflect.ValueOf(news).IsZero() {
		return nil
	}
	return j.note(news)
}

// newsIn returns what the record lacks of brings, so that a step seldom has to write.
func (j *Job) newsIn(brings Facts) Facts {
	news := Facts{Containers: brings.Containers, Command: brings.Command, Disabled: brings.Disabled && !j.r.Disabled}
	if brings.Life == WhileLocked && j.r.Life == UntilAsked {
		news.Life = brings.Life
	}
	if brings.Home != j.r.Home {
		news.Home = brings.Home
	}
	if j.r.User == 0 {
		news.User = brings.User
	}
	if j.r.Repository == "" && brings.Repository != "" {
		news.Repository, news.RunID, news.Title = brings.Repository, brings.RunID, brings.Title
	}
	for path := range brings.Excludes {
		if !j.r.Excludes[path] {
			news.Exclude(path)
		}
	}
	for path, tree := range brings.Trees {
		if tree, isNews := j.mergeTree(path, tree); isNews {
			set(&news.Trees, path, tree)
		}
	}
	return news
}

// mergeTree lets the owner that was read first stand, since a step may have changed it.
func (j *Job) mergeTree(path string, tree Tree) (merged Tree, isNews bool) {
	merged, known := j.r.Trees[path]
	if !known {
		return tree, true
	}
	before := merged
	if tree.Chosen {
		merged.To, merged.Chosen = tree.To, true
	}
	if tree.Origin == Named || merged.Origin == Guessed {
		merged.Origin = tree.Origin
	}
	return merged, merged.To != before.To || merged.Origin != before.Origin
}

// Exit describes a command of the job that has exited.
type Exit struct {
	// Step says that it was one step, and not a whole job. Cancelled says that it was cancelled.
	Step, Cancelled bool
	// FinishComes says that `stepshim finish` has been promised.
	FinishComes bool
	// InOuterJob says that an outer shim or the host will end the job.
	InOuterJob bool
	// OthersRun says that another Docker action of the job is running.
	OthersRun bool
}

// Exited does what is due when a command of the job has exited. That is the End, if
// nothing else keeps the job open. stopOwn stops what the command has left running.
func (j *Job) Exited(exit Exit, stopOwn func() error) error {
	if !exit.Step || exit.Cancelled { // A step's daemons serve the next step.
		j.Outcome().AddPath("stop the job", "", stopOwn())
	}
	j.removeSecrets(func(step process.Mark) bool { return step.PID == unix.Getpid() })
	if !exit.Step {
		_ = j.note(record{Stopped: inode.PreciseNow()}) // it matters only if this process is killed
	}
	_ = j.lock(unix.LOCK_EX) // if another has ended the job, the command may have written since
	j.r.Stopped = inode.PreciseNow()
	state := j.State()
	if state == Ending {
		defer j.unlock()
		return j.end(exit)
	}
	j.unlock()
	anotherCommandEndsIt := !exit.Step && (exit.OthersRun || state == Open && !j.r.Restarts && j.r.Life == WhileLocked)
	switch {
	case exit.InOuterJob, j.r.InOuterJob, anotherCommandEndsIt:
		return j.handBackNamed()
	case exit.Step && exit.FinishComes:
		return nil
	}
	return j.handBackInMidJob(func(Tree) bool { return true })
}

// ActionDied does for a Docker action whose shim may have died what that would have done.
// Its container has the given name, and was started no earlier than began.
func (j *Job) ActionDied(name string, began inode.Time) error {
	if controller, ok := j.store.engine.(Controller); ok {
		if err := controller.Remove(name, false); err != nil {
			return err
		}
	}
	j.NoteDeleted(name)
	for _, member := range j.r.Containers {
		if !member.Deleted && member.Creator.Runs() { // The last action to exit hands back.
			return nil
		}
	}
	return j.handBackAfterAction(began)
}

// NoteDeleted records that one of the job's containers has gone for good.
func (j *Job) NoteDeleted(id string) {
	j.reload()
	member := j.r.Containers[id]
	member.Deleted = true
	_ = j.note(record{Facts: Facts{Containers: map[string]Member{id: member}}, Stopped: inode.PreciseNow()}) // else the engine is asked
}
