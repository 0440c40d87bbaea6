package main

import (
	"fmt"
	"slices"
	"time"

	"stepshim/test/cachelab"
	"stepshim/test/lab"
)

func init() { register(91, "caches", benchCaches) }

func benchCaches(t lab.T) {
	libraries := make([]string, 100)
	for i := range libraries {
		libraries[i] = fmt.Sprint("library", i)
	}
	e, options := lab.Default(t), []string{"run", "--rm", "--network", "none"}
	volumes, env := cachelab.Container(t, libraries...)
	for _, volume := range volumes {
		options = append(options, "-v", volume)
	}
	for name, value := range env {
		options = append(options, "-e", name+"="+value)
	}
	image := e.WithShim(e.Image(lab.Debian))
	table("A second job's build", "Milliseconds for `docker run` of a build with 100 small libraries, from a mirror on loopback. Target: 5x a cold one, or 0.9x a kept HOME.",
		"Tool", "Cold", "HOME kept", "With `--cache`", "Against cold", "Against kept")
	for _, tool := range cachelab.Tools {
		job := func(script string, more ...string) func() result {
			return func() result {
				began := time.Now()
				e.Must(slices.Concat(options, more, []string{image, "stepshim", "--", "sh", "-ec", script})...)
				return result{time: time.Since(began)}
			}
		}
		kept := []string{"-v", lab.Dir(t, 0) + ":/root", "-e", "STEPSHIM_HOME=keep"}
		cached := []string{"-v", lab.Dir(t, 0) + ":/cache", "-e", "STEPSHIM_CACHE=/cache", "-e", "STEPSHIM_CACHE_SCOPE=bench"}
		job(tool.Online(), kept...)()
		job(tool.Online(), cached...)()
		job(tool.WithoutMirror(), cached...)() // it is warm
		results := race(rounds(3), contender{"cold", job(tool.Online())}, contender{"kept", job(tool.Online(), kept...)}, contender{"cached", job(tool.Online(), cached...)})
		row(tool.Name, results["cold"].String(), results["kept"].String(), results["cached"].String(),
			ratio(results["cached"], results["cold"], 0), ratio(results["cached"], results["kept"], 0))
	}
}
