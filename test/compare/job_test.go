package compare_test

import (
	"regexp"
	"slices"
	"testing"

	"stepshim/test/hub"
)

// A job is part of a workflow, written out. Its steps have $IMAGE, the job's image, and $NAME, which is free for
// a container or a Compose project. They must print the same at every run.
type job struct {
	name    string
	host    bool              // It has no container.
	debian  bool              // The image is Debian with the toolchains and docker, and not busybox.
	image   string            // Dockerfile instructions to add to that.
	baked   files             // Files to add to it. Those that start with #! are executable.
	options string            // container.options
	service string            // The options of a service "db", which runs the image's command.
	files   files             // What the runner's user has checked out.
	env     map[string]string // env
	caches  bool              // Its tools are ones that --cache serves.
	steps   []hub.Step
	next    []hub.Step // The steps of a second job in the same workspace.
	status  int        // That of the last step.
}

type files map[string]string

// run makes a step of each script.
func run(scripts ...string) (steps []hub.Step) {
	for _, script := range scripts {
		steps = append(steps, hub.Step{Run: script})
	}
	return steps
}

// node is a JavaScript action.
func node(code string) []hub.Step {
	return []hub.Step{{Node: "const fs = require('fs'), cp = require('child_process'), env = process.env;" + code}}
}

// action is a Docker action in the job's image.
func action(script string) []hub.Step {
	return []hub.Step{{Image: "$IMAGE", Args: []string{"sh", "-ec", oneStream + script}}}
}

func steps(parts ...[]hub.Step) []hub.Step { return slices.Concat(parts...) }

var githubsOwn = regexp.MustCompile(`GITHUB_|RUNNER_|github\.workspace|::add-`)

// portable says that the job is only scripts, which need nothing of GitHub's.
func (j job) portable() bool {
	return j.service == "" && !slices.ContainsFunc(steps(j.steps, j.next), func(s hub.Step) bool {
		return s.Run == "" || s.Shell != "" || s.Dir != "" || githubsOwn.MatchString(s.Run)
	})
}

// oneStream starts a script. The runner reads the two streams apart, and logs them in no fixed order.
const oneStream = "exec 2>&1; "

var jobs = slices.Concat(gitJobs, homeJobs, packageJobs, workflowJobs, processJobs, dockerJobs, workaroundJobs)

func TestJobs(t *testing.T) {
	t.Parallel()
	for i, j := range jobs {
		if isInSample := i%3 == 0; !isInSample && !*allPairs {
			continue
		}
		t.Run(j.name, func(t *testing.T) {
			t.Parallel()
			outcomes := sideBySide(t, waysOf(j), j.perform)
			for name, got := range outcomes {
				if control := ways[name].control; control != "" {
					j.judge(t, name, outcomes[control], got)
				}
			}
		})
	}
}

func (j job) perform(t *testing.T, way string) *outcome {
	w, o := ways[way], &outcome{}
	p := newPerformance(borrow(t, way, j.name), j)
	w.run(p, 1, j.steps, o)
	if j.next != nil {
		if w.control == "" { // A hosted runner would have nothing of the first job there.
			p.remove(p.Work + "/_*")
		}
		w.run(p, 2, j.next, o)
	}
	if w.control == "" && !j.wentAsMeant(o) {
		t.Fatalf("without stepshim, the job must print something and end with status %d:\n%v", j.status, o)
	}
	return p.conclude(o)
}

func (j job) wentAsMeant(o *outcome) bool {
	status, output, failed := 0, "", false
	for _, step := range o.steps {
		status, output, failed = max(status, step.Status), output+step.Output, failed || step.Conclusion != hub.Succeeded
	}
	return status == j.status && failed == (j.status != 0) && output != ""
}

func (j job) judge(t *testing.T, way string, control, got *outcome) {
	if control == nil {
		t.Errorf("%s: nothing to compare with, since the control gave no outcome", way)
		return
	}
	found := differences(way, control, got)
	if !isExcused(way, j.name) {
		report(t, way, found)
	} else if len(found) == 0 {
		t.Errorf("%s: the job no longer differs; take it off the list", way)
	}
}
