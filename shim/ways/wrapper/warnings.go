package wrapper

import (
	"strings"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/systems/github"
)

// annotate words a warning of the wrapper's own, and notes it for the operator's log.
func (w *wrapper) annotate(text string) string {
	if j := w.currentJob(); j != nil {
		defer j.Close()
		j.NoteTrouble(strings.TrimPrefix(text, "stepshim: "))
	}
	return w.showWhenPossible(text)
}

// showWhenPossible words a warning. The runner reads no commands in the output of its
// create and rm, so there the annotation is left to the next step.
func (w *wrapper) showWhenPossible(text string) string {
	if !w.outsideStep {
		return github.Annotate(text)
	}
	if j := w.currentJob(); j != nil {
		defer j.Close()
		j.WarnLater(text)
	}
	return text
}

// relay passes on what a shim has said outside any step.
func (w *wrapper) relay(output string) {
	for line := range strings.FieldsFuncSeq(output, func(r rune) bool { return r == '\n' }) {
		if text, isWarning := github.CutAnnotation(line); isWarning {
			line = w.showWhenPossible(text)
		}
		report.WriteLine(line)
	}
}

// showEarlierWarnings is for the start of a step, or of the completed hook.
func showEarlierWarnings(j *job.Job) {
	for _, text := range j.TakeWarnings() {
		report.WriteLine(github.Annotate(text))
	}
}
