package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The results that a job can have before its end. Until a step has failed, it has none.
const failed, canceled = "Failed", "Canceled"

// diagPageSize is the size beyond which the worker goes on in a new file.
const diagPageSize = 8 << 20

// diag is the worker's own log, and the result that it reports. The lines follow
// https://github.com/actions/runner/blob/main/src/Runner.Worker/StepsRunner.cs, and the files follow
// https://github.com/actions/runner/blob/main/src/Runner.Common/HostTraceListener.cs.
type diag struct {
	dir    string
	worker *worker

	mu        sync.Mutex
	path      string
	size      int
	result    string
	completed bool
}

func openDiag(dir string, w *worker) *diag {
	d := &diag{dir: dir, worker: w}
	d.turnPage()
	d.trace("Worker", "Version: 2.336.0")
	return d
}

// turnPage starts a file. Its name has only whole seconds, and the lab's jobs can be shorter than
// that, so it takes the first name that is free.
func (d *diag) turnPage() {
	d.path, d.size = "", 0
	for at := time.Now().UTC(); d.path == "" || exists(d.path); at = at.Add(time.Second) {
		d.path = d.dir + "/Worker_" + at.Format("20060102-150405") + "-utc.log"
	}
	_ = As(UID, func() error { return writeFile(d.path, "") }) // As in trace.
}

// trace adds a message to the log. A full disk loses it, and does not fail the job.
func (d *diag) trace(source, text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.completed || d.worker.hasEnded() {
		return
	}
	line := fmt.Sprintf("[%s INFO %s] %s\n", time.Now().UTC().Format("2006-01-02 15:04:05Z"), source, text)
	_ = As(UID, func() error {
		file, err := os.OpenFile(d.path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = file.WriteString(line)
		return errors.Join(err, file.Close())
	})
	if d.size += len(line); d.size > diagPageSize {
		d.turnPage()
	}
}

// merge adds a result to the job's, and returns the job's. Nothing undoes a cancel.
func (d *diag) merge(result string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.result != canceled {
		d.result = cmp.Or(result, d.result)
	}
	return d.result
}

// stepEnded follows every step. The hooks, and the start and stop of containers, are steps too.
func (d *diag) stepEnded(passed bool) {
	result := failed
	if passed {
		result = ""
	}
	d.trace("StepsRunner", fmt.Sprintf("Current state: job state = '%s'", d.merge(result)))
}

func (d *diag) stepsEnded() {
	d.trace("JobRunner", "Job result after all job steps finish: "+cmp.Or(d.merge(""), "Succeeded"))
}

func (d *diag) complete() {
	d.trace("Worker", "Job completed.")
	d.mu.Lock()
	defer d.mu.Unlock()
	d.completed = true
}

// A tracedStep is a step as the worker's log knows it.
type tracedStep struct {
	*diag
	mayFail  bool
	timedOut atomic.Bool
	once     sync.Once
}

func (s *tracedStep) ended(status int) {
	s.once.Do(func() { s.stepEnded(s.mayFail || status == 0 && !s.timedOut.Load()) })
}

// interrupted cancels the whole job, unless the step has only timed out.
func (s *tracedStep) interrupted(pid int) {
	if !s.timedOut.Load() {
		s.merge(canceled)
	}
	s.trace("ProcessInvokerWrapper", fmt.Sprintf("Sending SIGINT to process %d.", pid))
}

// FillLog has the worker write so much to its own log that it goes on in a second file.
func (j *Job) FillLog() {
	j.diag.trace("ExecutionContext", "Publish step telemetry for current step {"+strings.Repeat("\n  \"type\": \"run\",", diagPageSize/16)+"\n}.")
}

// CancelBetweenSteps cancels the job while no step runs, so that no process gets a signal.
func (j *Job) CancelBetweenSteps() {
	j.diag.merge(canceled)
	j.diag.stepEnded(true) // The next step is skipped.
}
