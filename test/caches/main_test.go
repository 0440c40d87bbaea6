// Package caches_test runs real build tools with --cache, on a runner that has the wrapper.
package caches_test

import (
	"slices"
	"strings"
	"testing"

	"stepshim/test/cachelab"
	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

var must = lab.Check

func runner(t *testing.T, cache string, flags ...string) *lab.Runner {
	t.Helper()
	r := lab.NewRunner(t, lab.Default(t))
	lab.Start(t, r.Command(lab.Ctl(t), slices.Concat([]string{"install", "github", "--cache", cache}, flags, []string{r.Dir})...)).Must()
	return r
}

// withTools is a job whose projects need one library.
func withTools(t *testing.T, library string) lab.JobOptions {
	volumes, env := cachelab.Container(t, library)
	return lab.JobOptions{Image: lab.Default(t).Image(lab.Debian), Volumes: volumes, ContainerEnv: env}
}

func tool(name string) cachelab.Tool {
	return cachelab.Tools[slices.IndexFunc(cachelab.Tools, func(tool cachelab.Tool) bool { return tool.Name == name })]
}

// run runs a job of steps that must pass with no word from stepshim, and returns the output of the last.
func run(t *testing.T, r *lab.Runner, job lab.JobOptions, steps ...string) (output string) {
	t.Helper()
	j := r.StartJob(job)
	for _, step := range steps {
		result := j.Run(step)
		if result.Status != 0 || strings.Contains(result.Stdout+result.Stderr, "stepshim:") {
			t.Fatalf("%s: %v", step, result)
		}
		output = strings.TrimSpace(result.Stdout)
	}
	must(t, j.End())
	return output
}
