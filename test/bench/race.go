package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"stepshim/test/lab"
	"stepshim/test/shield"
)

// A result is one run, or the summary of several.
type result struct {
	time   time.Duration
	peakKB int
	err    error // why the work was not done
}

// A contender is one way to do the work. Its run sets the work up, times it and checks it.
type contender struct {
	name string
	run  func() result
}

// race lets the contenders take turns, with another one first in each round.
func race(rounds int, contenders ...contender) map[string]result {
	runs := make([][]result, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			runs[i] = append(runs[i], contenders[i].run())
		}
	}
	results := map[string]result{}
	for i, c := range contenders {
		results[c.name] = summarize(runs[i])
	}
	return results
}

// summarize takes the median time, the highest peak and any failure.
func summarize(runs []result) result {
	slices.SortFunc(runs, func(a, b result) int { return int(a.time - b.time) })
	summary := result{time: (runs[(len(runs)-1)/2].time + runs[len(runs)/2].time) / 2}
	for _, r := range runs {
		if summary.peakKB = max(summary.peakKB, r.peakKB); r.err != nil {
			summary.err = r.err
		}
	}
	return summary
}

// timed runs a command once.
func timed(t lab.T, program string, args ...string) result {
	return timedAs(t, "child", program, args...)
}

// timedAs runs it in a position that the stopwatch knows.
func timedAs(t lab.T, position, program string, args ...string) result {
	path, err := exec.LookPath(program)
	check(t, err)
	cmd := exec.Command(tool(t, "stopwatch"), append([]string{"1", position, path}, args...)...)
	cmd.Dir, cmd.Env = shield.Scratch(), []string{"PATH=" + os.Getenv("PATH")}
	return readStopwatch(t, lab.Run(t, cmd))[0][0]
}

// readStopwatch returns the runs of each command, by its index.
func readStopwatch(t lab.T, output lab.Result) map[int][]result {
	if output.Status != 0 {
		t.Fatalf("stopwatch: %v", output)
	}
	runs := map[int][]result{}
	for line := range strings.Lines(output.Stdout) {
		var r result
		var index, status int
		_, err := fmt.Sscan(line, &index, (*int64)(&r.time), &r.peakKB, &status)
		if check(t, err); status != 0 {
			r.err = fmt.Errorf("wait status %#x: %.200s", status, output.Stderr)
		}
		runs[index] = append(runs[index], r)
	}
	return runs
}

// tool builds one of the programs below this directory, as the product is built.
func tool(t lab.T, name string) string {
	path := filepath.Join(shield.Scratch(), "bin", name)
	if _, err := os.Stat(path); err != nil {
		cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "stepshim/test/bench/"+name)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		lab.Start(t, cmd).Must()
	}
	return path
}
