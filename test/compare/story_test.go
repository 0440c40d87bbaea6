package compare_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stepshim/test/hub"
	"stepshim/test/lab"
)

// A story is a generated case: jobs of one repository in a row, on one runner.
type story struct {
	way                                string
	detached, subdirectory, submodules bool
	database, mount                    string // What runs beside the jobs, and how it mounts its data.
	monitor                            bool
	turns                              []turn
}

// A turn is one job of a story.
type turn struct {
	user   string
	clean  bool
	commit int
	words  []string // These name its steps.
	ending string
}

// These are the users of a job. All but the first have a job container.
const host, root, runner, third = "host", "root", "runner", "third"

// These are the endings of a job.
const succeeds, fails, cancelled, killed = "succeeds", "fails", "cancelled", "killed"

// These are the kinds of database, and the ways in which one mounts its data.
const (
	none, service, deployment = "none", "service", "deployment"
	bind, readOnly, volume    = "bind", "read-only", "volume"
)

func (s story) String() string {
	text := fmt.Sprintf("way %s, detached %t, subdirectory %t, submodules %t, database %s %s, monitor %t",
		s.way, s.detached, s.subdirectory, s.submodules, s.database, s.mount, s.monitor)
	for i, t := range s.turns {
		text += fmt.Sprintf("\njob %d: %s, clean %t, commit %d, %s: %s", i+1, t.user, t.clean, t.commit, t.ending, strings.Join(t.words, ", "))
	}
	return text
}

// lends says whether a way lets a third user write the workspace. Elsewhere such a user only reads.
func lends(way string) bool { return way == github || way == hookedRuntime }

// isPromised leaves out the one story that a way is documented not to cure. The runtime alone hands back
// when a container is deleted, and the runner deletes a killed job's only in the next job that has one.
func (s story) isPromised() bool {
	for i, t := range s.turns {
		if t.ending == killed && t.user != host && !hasWrapper(s.way) && (i+1 == len(s.turns) || s.turns[i+1].user == host) {
			return false
		}
	}
	return true
}

// check compares the story under its way with the same story without stepshim.
func (s story) check(t *testing.T) {
	t.Log(s)
	lab.AllowSudo(t)
	outcomes := sideBySide(t, []string{s.way, plainRunner}, func(t *testing.T, way string) *outcome {
		if way == plainRunner {
			return s.reference(t)
		}
		return s.tell(t, way, false, func(*outcome) bool { return true })
	})
	if len(outcomes) == 2 {
		report(t, s.way, differences(s.way, outcomes[plainRunner], outcomes[s.way]))
	}
}

var denial = regexp.MustCompile(`Permission denied|EACCES|Operation not permitted|insufficient permission|dubious ownership`)

// reference returns what the jobs do without stepshim, which is the control unless that catches the disease.
//
// A step has caught it if it is denied access to a file, and is not in the story's healthy twin. The twin
// has no stepshim either, and differs only in that job containers and actions run as the runner. From that
// step on, the twin is the reference. So a cured job is still compared in full, and one that is not cured
// differs. A reference that strays from the plan in any other way is a fault of the vocabulary.
func (s story) reference(t *testing.T) *outcome {
	var control *outcome
	t.Run("control", func(t *testing.T) {
		control = s.tell(t, plainRunner, false, func(o *outcome) bool { return s.firstAstray(o) < 0 })
	})
	if control == nil {
		t.FailNow()
	}
	sick := s.firstAstray(control)
	if sick < 0 {
		return control
	}
	if !denial.MatchString(control.steps[sick].Output) {
		t.Fatalf("without stepshim, %q went wrong and was denied nothing:\n%v", control.steps[sick].Name, control)
	}
	t.Logf("the control caught the disease in %q", control.steps[sick].Name)
	twin := s.tell(t, plainRunner, true, func(*outcome) bool { return true })
	if astray := s.firstAstray(twin); astray >= 0 {
		t.Fatalf("in the healthy twin, %q went wrong:\n%v", twin.steps[astray].Name, twin)
	}
	copy(twin.steps, control.steps[:sick])
	return twin
}

// plan returns how each step of an outcome is meant to end.
func (s story) plan() (plan []hub.Conclusion) {
	for _, t := range s.turns {
		plan = append(plan, slices.Repeat([]hub.Conclusion{hub.Succeeded}, len(t.words))...)
		// These are of the last step, the step that always runs, and the job.
		plan = append(plan, map[string][]hub.Conclusion{
			succeeds:  {hub.Succeeded, hub.Succeeded, hub.Succeeded},
			fails:     {hub.Failed, hub.Succeeded, hub.Failed},
			cancelled: {hub.Cancelled, hub.Succeeded, hub.Cancelled},
			killed:    {hub.Unfinished, hub.Unfinished, hub.Failed},
		}[t.ending]...)
	}
	return plan
}

// firstAstray returns the first step that did not end as planned or was denied something, or -1.
func (s story) firstAstray(o *outcome) int {
	plan := s.plan()
	for i, step := range o.steps {
		if step.Conclusion != plan[i] || denial.MatchString(step.Output) {
			return i
		}
	}
	return -1
}

// tell runs the jobs back to back, for as long as goOn agrees.
func (s story) tell(t *testing.T, way string, twin bool, goOn func(*outcome) bool) *outcome {
	st := newStage(borrow(t, way, fmt.Sprintf("app%.4x", digest(s.String()))), s, twin)
	o := &outcome{}
	for i := 0; i < len(s.turns) && goOn(o); i++ {
		o.addJob(i+1, st.play(i))
	}
	st.conclude(o)
	// Git's own files hold times and inode numbers.
	maps.DeleteFunc(o.artifacts, func(path string, _ lab.Entry) bool { return strings.Contains(path, ".git/") })
	return o
}
