package hub

import (
	"context"
	"os"
	"slices"
	"syscall"

	"stepshim/test/lab"
)

// Job is a job that has been given to a runner.
type Job struct {
	runner   *Runner
	workflow Workflow
	id       string
	stepIDs  []string

	// The service's lock guards the rest.
	started, over bool
	conclusion    string
	records       map[string]*record
}

// A record is what the runner has reported of a step, which may be one of its own.
type record struct {
	stepReport
	log    string
	logged bool
}

type stepReport struct {
	ID                 string `json:"external_id"`
	Number             int
	Name               string
	Status, Conclusion int
}

// Submit gives the runner a job. Its last one must have been waited for.
func (r *Runner) Submit(w Workflow) *Job {
	r.t.Helper()
	if r.listener == nil || r.ephemeral {
		r.listen()
	}
	j := &Job{runner: r, workflow: w, id: newID(), records: map[string]*record{}}
	for range w.Steps {
		j.stepIDs = append(j.stepIDs, newID())
	}
	r.service.change(func() {
		r.service.job = j
		r.service.send("RunnerJobRequest", object{"runner_request_id": j.id, "run_service_url": r.service.URL + "/"})
	})
	return j
}

func (j *Job) noteListener(busy bool) {
	j.started = j.started || busy
	j.over = j.started && !busy && j.conclusion != ""
}

func (j *Job) noteSteps(steps []stepReport) {
	for _, step := range steps {
		j.record(step.ID).stepReport = step
	}
}

func (j *Job) record(id string) *record {
	if j.records[id] == nil {
		j.records[id] = &record{}
	}
	return j.records[id]
}

// await is fatal if the listener exits, or the lab's patience ends, before holds is true.
func (j *Job) await(what string, holds func() bool) {
	r := j.runner
	r.t.Helper()
	limit, cancel := context.WithTimeout(context.Background(), lab.Patience)
	defer cancel()
	go func() {
		select {
		case <-r.listener.Done():
			cancel()
		case <-limit.Done():
		}
	}()
	if !r.service.await(limit.Done(), holds) {
		r.t.Fatalf("wait for %s: it did not come\n%v\nlistener: %v", what, j.result(), r.listener.Output())
	}
}

// Wait returns once the worker has exited and the runner would take another job. Like the runner,
// it does not wait for a clean-up.
func (j *Job) Wait() Result {
	j.runner.t.Helper()
	if j.runner.ephemeral {
		j.runner.listener.Wait()
	} else {
		j.await("the job's end", func() bool { return j.over })
	}
	return j.result()
}

// Cancel is the button on the job's page.
func (j *Job) Cancel() {
	s := j.runner.service
	s.change(func() { s.send("JobCancellation", object{"jobId": j.id, "timeout": "00:05:00"}) })
}

// KillWorker sends SIGKILL to the worker during a step. It first lets the worker report all earlier steps.
func (j *Job) KillWorker(during int) {
	j.runner.t.Helper()
	j.await("the reports of the earlier steps", func() bool {
		return j.over || !slices.ContainsFunc(j.stepIDs[:during], func(id string) bool { return !j.record(id).complete() })
	})
	if !j.runner.signalWorker(syscall.SIGKILL) {
		j.runner.t.Fatalf("kill the worker: there is none\n%v", j.result())
	}
}

// Reaches waits until a process reads from a [Hold], and returns false if the job ends first.
func (j *Job) Reaches(h *Hold) (reached bool) {
	j.runner.t.Helper()
	go func() {
		if h.open() {
			j.runner.service.change(func() { h.reached = true })
		}
	}()
	j.await("a reader of "+h.Path, func() bool { reached = h.reached; return reached || j.over })
	return reached
}

// Hold is a FIFO at which a step, or any user's process in a container that has it mounted, waits by
// running `cat` on it. The process goes on when the test ends.
type Hold struct {
	Path string

	ended   context.Context
	reached bool
}

// NewHold makes a hold at path.
func NewHold(t lab.T, path string) *Hold {
	t.Helper()
	lab.Check(t, syscall.Mkfifo(path, 0o644))
	ended, end := context.WithCancel(context.Background())
	t.Cleanup(func() {
		end()
		// This releases a writer that no reader has met, and a reader that no writer has.
		if fifo, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
			fifo.Close()
		}
	})
	return &Hold{Path: path, ended: ended}
}

// open blocks until the FIFO has a reader.
func (h *Hold) open() bool {
	fifo, err := os.OpenFile(h.Path, os.O_WRONLY, 0)
	if err == nil {
		context.AfterFunc(h.ended, func() { fifo.Close() })
	}
	return err == nil
}
