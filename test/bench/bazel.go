package main

import (
	"fmt"
	"strings"
	"time"

	"stepshim/test/bazellab"
	"stepshim/test/lab"
)

func init() { register(90, "bazel", benchBazel) }

func benchBazel(t lab.T) {
	e := lab.Default(t)
	images := bazellab.Build(t, e)
	table("A second Bazel job", "Milliseconds for `docker run` of `bazel build //...` in images/bazel. Each action hashes 32 MB. Target: 3x on the large workspace.",
		"Actions", "Fresh HOME, no cache", "With `--cache`", "Ratio")
	for _, size := range []struct {
		actions int
		target  float64
	}{{300, 3}, {1, 0}} {
		workspace, dir := bazellab.Workspace{Actions: size.actions, Megabytes: 32, Seed: "bench"}, lab.Dir(t, lab.UID)
		workspace.Write(t, dir)
		job := func(want string, cache ...string) func() result {
			args := append([]string{"run", "--rm", "--network", "none", "-v", images.Volume, "-v", dir + ":/src", "-w", "/src"}, cache...)
			return func() result {
				began := time.Now()
				out := e.Docker(append(args, images.Stepshim, "sh", "-ec", "bazel build //... && "+bazellab.ShowOutput)...)
				r := result{time: time.Since(began)}
				if !strings.Contains(out.Stdout, workspace.Want()) || !strings.Contains(out.Stderr, want) {
					t.Fatalf("want %q and the right output: %v", want, out)
				}
				return r
			}
		}
		executed, mount := fmt.Sprint(size.actions, " processwrapper-sandbox"), lab.Dir(t, lab.UID)+":/cache"
		job(executed, "-v", mount)()
		results := race(rounds(3),
			contender{"cold", job(executed, "-e", "STEPSHIM_CACHE=")},
			contender{"warm", job(fmt.Sprint(size.actions, " disk cache hit"), "-v", mount)})
		row(count(size.actions), results["cold"].String(), results["warm"].String(), ratio(results["warm"], results["cold"], size.target))
	}
}
