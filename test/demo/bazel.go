package main

import (
	"fmt"
	"strings"
	"time"

	"stepshim/test/bazellab"
	"stepshim/test/lab"
)

func withBazel(t lab.T) {
	e := lab.Default(t)
	images := bazellab.Build(t, e)
	workspace := bazellab.Workspace{Actions: 20, Megabytes: 8, Seed: "demo"}
	// job builds, does what the public report found done to the install base, and shows the gist.
	job := func(r *lab.Runner, label, image string, volumes ...string) lab.Result {
		began := time.Now()
		j := r.StartJob(lab.JobOptions{Image: image, Volumes: append(volumes, images.Volume)})
		workspace.Write(t, j.Workspace)
		result := j.Run("bazel build //... && " + bazellab.LockInnerDirectories + " && " + bazellab.ShowOutput)
		check(t, j.End())
		show(label, fmt.Sprintf("%s\n(exit status %d, %.0f s)", gist(result.Stderr), result.Status, time.Since(began).Seconds()))
		return result
	}
	built := func(result lab.Result) { expect(t, result.String(), "status 0", workspace.Want()) }
	fmt.Printf("Bazel %s in a replay of GitHub's runner, as UID %d, on a private Docker engine.\n", bazellab.Version, lab.UID)

	fmt.Println("\nWithout stepshim")
	poisoned := lab.NewRunner(t, e)
	built(job(poisoned, "job 1", images.Plain))
	expect(t, job(poisoned, "job 2", images.Plain).String(), "status 36", "corrupt installation")

	fmt.Println("\nOn that poisoned runner, with images/bazel as the job's container")
	built(job(poisoned, "job 3", images.Stepshim))

	fmt.Println("\nOn a new runner, with the first image, after `stepshimctl install github --cache DIR`")
	r := lab.NewRunner(t, e)
	lab.Start(t, r.Command(lab.Ctl(t), "install", "github", "--cache", lab.Dir(t, lab.UID), r.Dir)).Must()
	built(job(r, "job 1", images.Plain))
	second := job(r, "job 2", images.Plain)
	built(second)
	expect(t, second.Stderr, "20 disk cache hit")
}

// gist keeps the lines of Bazel's output that tell the story.
func gist(log string) string {
	var kept []string
	for line := range strings.SplitSeq(log, "\n") {
		for _, telling := range []string{"Extracting", " processes:", "FATAL", "stepshim"} {
			if strings.Contains(line, telling) {
				kept = append(kept, line[:min(len(line), 100)])
				break
			}
		}
	}
	return strings.Join(kept, "\n")
}
