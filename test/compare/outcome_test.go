package compare_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"stepshim/test/hub"
	"stepshim/test/lab"
)

// An outcome is all that the author of one or more jobs gets to see.
type outcome struct {
	steps     []hub.StepResult
	artifacts lab.Tree // The workspace, after the last job and its clean-up.
}

var annotation = regexp.MustCompile(`(?m)^##\[(warning|error)\].*\n`)

// pruneClash is what a runner says if another one on the same engine is pruning networks at that instant.
const pruneClash = "##[warning]Delete stale container networks failed, docker network prune fail with exit code 1\n"

// addJob adds the job's steps, and then the job itself as one more. That one's output is the annotations
// of the runner's own steps, which include the hooks.
func (o *outcome) addJob(number int, r hub.Result) {
	whole := hub.StepResult{Name: "as a whole", Conclusion: r.Conclusion}
	for _, own := range r.Own {
		whole.Output += strings.Join(annotation.FindAllString(strings.ReplaceAll(own.Output, pruneClash, ""), -1), "")
	}
	for _, step := range append(r.Steps, whole) {
		step.Name = fmt.Sprintf("job %d: %s", number, step.Name)
		o.steps = append(o.steps, step)
	}
}

// addCommand adds a step for each stream of a job that is one command.
func (o *outcome) addCommand(number int, r lab.Result) {
	conclusion := map[bool]hub.Conclusion{true: hub.Succeeded, false: hub.Failed}[r.Status == 0]
	o.steps = append(o.steps,
		hub.StepResult{Name: fmt.Sprintf("job %d: stdout", number), Conclusion: conclusion, Status: r.Status, Output: r.Stdout},
		hub.StepResult{Name: fmt.Sprintf("job %d: stderr", number), Conclusion: conclusion, Status: r.Status, Output: r.Stderr})
}

func (o *outcome) String() string {
	text := fmt.Sprintln(len(o.artifacts), "artifacts")
	for _, step := range o.steps {
		text += step.String()
	}
	return text
}

var guid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// differences describes those that the list does not allow. The outcomes are of the same steps.
func differences(way string, control, got *outcome) (found []string) {
	for i, want := range control.steps {
		have := got.steps[i]
		if want.Conclusion != have.Conclusion || want.Status != have.Status {
			found = append(found, fmt.Sprintf("%s: - %s with status %d, + %s with status %d", want.Name, want.Conclusion, want.Status, have.Conclusion, have.Status))
		}
		if have.Conclusion != hub.Skipped {
			found = append(found, textDifferences(way, want.Name, want.Output, have.Output)...)
		}
	}
	return append(found, treeDifferences(way, control.artifacts, got.artifacts)...)
}

func textDifferences(way, step, control, got string) (found []string) {
	want, have := comparedLines(way, control), comparedLines(way, got)
	if slices.Equal(want, have) {
		return nil
	}
	for _, line := range without(want, have) {
		found = append(found, step+": - "+line)
	}
	for _, line := range without(have, want) {
		found = append(found, step+": + "+line)
	}
	if found == nil {
		return []string{fmt.Sprintf("%s: in another order: - %q, + %q", step, want, have)}
	}
	return found
}

func comparedLines(way, text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
		return slices.ContainsFunc(allowedFor(way), func(a allowance) bool { return a.lines != nil && a.lines.MatchString(line) })
	})
}

// without removes one line for each of others.
func without(lines, others []string) []string {
	lines = slices.Clone(lines)
	for _, other := range others {
		if i := slices.Index(lines, other); i >= 0 {
			lines = slices.Delete(lines, i, i+1)
		}
	}
	return lines
}

func treeDifferences(way string, control, got lab.Tree) []string {
	want, have := lab.Tree{}, lab.Tree{}
	for path, entry := range control {
		entry.Ctime = 0
		want[path] = entry
	}
	for path, entry := range got {
		entry.Ctime = 0
		for _, a := range allowedFor(way) {
			if plain, both := want[path]; both && a.undo != nil {
				a.undo(&entry, plain)
			}
		}
		have[path] = entry
	}
	return want.Diff(have)
}

func allowedFor(way string) []allowance {
	return slices.DeleteFunc(slices.Clone(allowed), func(a allowance) bool { return a.ways != nil && !slices.Contains(a.ways, way) })
}

func isExcused(way, job string) bool {
	return slices.ContainsFunc(allowedFor(way), func(a allowance) bool { return slices.Contains(a.jobs, job) })
}
