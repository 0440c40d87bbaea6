package lab_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"stepshim/test/lab"
)

var (
	diagLine  = regexp.MustCompile(`(?m)^\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ INFO (\w+\] .*)$`)
	processID = regexp.MustCompile(`process \d+`)
)

// workerLogs returns the messages in the worker's files, with "(file)" at the start of each file.
func workerLogs(t *testing.T, r *lab.Runner) (messages []string) {
	paths, _ := filepath.Glob(r.Dir + "/_diag/Worker_*-utc.log")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		lab.Check(t, err)
		messages = append(messages, "(file)")
		for _, match := range diagLine.FindAllStringSubmatch(string(text), -1) {
			messages = append(messages, processID.ReplaceAllString(match[1], "process N"))
		}
	}
	return messages
}

func TestWorkersLog(t *testing.T) {
	const sigint = "ProcessInvokerWrapper] Sending SIGINT to process N.\n"
	state := func(s string) string { return "StepsRunner] Current state: job state = '" + s + "'\n" }
	hang := func(j *lab.Job, mayFail bool) *lab.Proc {
		step := j.Start(lab.Step{Run: "echo ready; exec sleep 1d", ContinueOnError: mayFail})
		step.WaitLine("ready")
		return step
	}
	for name, c := range map[string]struct {
		steps        func(*lab.Job)
		want, result string
	}{
		"success":           {func(j *lab.Job) { j.Run("true") }, state(""), "Succeeded"},
		"failure":           {func(j *lab.Job) { j.Run("false"); j.Run("true") }, state("Failed") + state("Failed"), "Failed"},
		"cancel":            {func(j *lab.Job) { hang(j, false).Cancel() }, sigint + state("Canceled"), "Canceled"},
		"cancel in a pause": {(*lab.Job).CancelBetweenSteps, state("Canceled"), "Canceled"},
		"timeout":           {func(j *lab.Job) { hang(j, false).TimeOut() }, sigint + state("Failed"), "Failed"},
		"tolerated timeout": {func(j *lab.Job) { hang(j, true).TimeOut() }, sigint + state(""), "Succeeded"},
		"a full file":       {(*lab.Job).FillLog, "ExecutionContext] Publish step telemetry for current step {\n(file)\n", "Succeeded"},
	} {
		t.Run(name, func(t *testing.T) {
			r := lab.NewRunner(t, lab.Default(t))
			j := r.StartJob(lab.JobOptions{})
			c.steps(j)
			lab.Check(t, j.End())
			want := "(file)\nWorker] Version: 2.336.0\n" + c.want +
				"JobRunner] Job result after all job steps finish: " + c.result + "\nWorker] Job completed."
			if got := strings.Join(workerLogs(t, r), "\n"); got != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}
