package main

import (
	"fmt"
	"time"

	"stepshim/test/lab"
)

func init() { register(15, "wrapper", dockerWrapper) }

// wrapperTarget is the share that the wrapper may add to a bare docker exec.
const wrapperTarget = 0.15

func dockerWrapper(t lab.T) {
	engine := lab.Default(t)
	bare, wrapped := lab.NewRunner(t, engine), installedRunner(t, engine)
	options := lab.JobOptions{Image: engine.Image(lab.Busybox)}

	table("A GitHub job through the docker wrapper", "Milliseconds, in a replay of the runner's calls with a Busybox job container. "+
		"A step is one `docker exec`; the target is under 15% added. A job's start and end include its network, its hooks and the runner's wipe.",
		"Part of the job", "Without stepshim", "With the wrapper", "Added")
	steps := race(rounds(200), stepIn(t, "bare", bare.StartJob(options), "0000"), stepIn(t, "wrapped", wrapped.StartJob(options), "0022"))
	added := float64(steps["wrapped"].time)/float64(steps["bare"].time) - 1
	row("A step", steps["bare"].String(), steps["wrapped"].String(), fmt.Sprintf("%.0f%%", 100*added)+missed(added >= wrapperTarget))

	var starts, ends [2][]result
	idle := []*lab.Runner{lab.NewRunner(t, engine), installedRunner(t, engine)}
	for range rounds(15) {
		for i, r := range idle {
			start, end := timeJob(t, r, options, i == 1)
			starts[i], ends[i] = append(starts[i], start), append(ends[i], end)
		}
	}
	addedRow("Job start", starts)
	addedRow("Job end", ends)
}

func installedRunner(t lab.T, engine *lab.Engine) *lab.Runner {
	r := lab.NewRunner(t, engine)
	lab.Start(t, r.Command(lab.Ctl(t), "install", "github", r.Dir)).Must()
	return r
}

// stepIn tells by the umask whether a step went through the shim.
func stepIn(t lab.T, name string, j *lab.Job, umask string) contender {
	t.Cleanup(func() { check(t, j.End()) })
	return contender{name, func() result {
		step := j.Start(lab.Step{Run: "umask"}) // it returns once the client runs, so writing the script is not timed
		began := time.Now()
		if got := step.Must(); got != umask {
			t.Fatalf("a %s step has umask %s, want %s", name, got, umask)
		}
		return result{time: time.Since(began)}
	}}
}

func timeJob(t lab.T, r *lab.Runner, options lab.JobOptions, cleans bool) (start, end result) {
	began := time.Now()
	j := r.StartJob(options)
	start.time = time.Since(began)
	j.Must("touch made")
	began = time.Now()
	check(t, j.End())
	end.time = time.Since(began)
	if left := lab.NotHandedBack(t, r.Work, lab.UID); (left == nil) != cleans {
		t.Fatalf("the job did other work than expected: it left %q", left)
	}
	return start, end
}

func addedRow(name string, runs [2][]result) {
	bare, wrapped := summarize(runs[0]), summarize(runs[1])
	row(name, bare.String(), wrapped.String(), fmt.Sprintf("%d ms", (wrapped.time-bare.time).Milliseconds()))
}
