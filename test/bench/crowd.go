package main

import (
	"fmt"
	"strings"
	"time"

	"stepshim/test/lab"
)

func init() { register(16, "crowd", besideContainers) }

// besideContainers times the started hook on two engines, of which one has containers that an earlier job left running.
func besideContainers(t lab.T) {
	const containers, target = 200, 200 * time.Millisecond
	alone, crowded := installedRunner(t, lab.NewEngine(t, lab.EngineOptions{})), installedRunner(t, lab.NewEngine(t, lab.EngineOptions{}))
	j := crowded.StartJob(lab.JobOptions{})
	j.Must(fmt.Sprintf(`seq %d | xargs -P2 -I{} docker run -d --network none -v "$PWD/data{}:/data" %s sleep 1d`, containers, crowded.Engine.Image(lab.Busybox)))
	check(t, j.End())
	start := func(r *lab.Runner) func() result {
		return func() result {
			var j *lab.Job
			took := duration(func() { j = r.StartJob(lab.JobOptions{}) })
			if check(t, j.End()); strings.Contains(j.Log(), "is still running") != (r == crowded) {
				t.Fatalf("the hook did other work than expected:\n%s", j.Log())
			}
			return result{time: took}
		}
	}
	times := race(rounds(9), contender{"alone", start(alone)}, contender{"crowded", start(crowded)})
	added := times["crowded"].time - times["alone"].time
	table("The started hook", "Milliseconds for the start of a job on the host.", "Beside no container", fmt.Sprint("Beside ", containers), "Added", "Target")
	row(times["alone"].String(), times["crowded"].String(), fmt.Sprint(added.Milliseconds())+missed(added > target), fmt.Sprint(target.Milliseconds()))
}
