// Soak is the fault campaign. Several runners at once run jobs that litter, over every way in, while
// things are killed and run out. After each job it checks the invariants, and at the end it prints
// a summary in Markdown. A seed fixes each job's trees and fault; only the timing varies.
//
// No link leads to another user's read-only file outside the job's trees: the runner's delete routine
// fails on that, as it tries to chmod through the link. The other cases that are left out are in
// newPlan, varyForWrapper and avoidStrays.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"stepshim/test/lab"
)

type options struct {
	seed    uint64
	jobs    int
	runners int
	way     string
	control bool
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "fixes each job's trees and fault")
	flag.IntVar(&o.jobs, "jobs", 1000, "how many jobs to run")
	flag.IntVar(&o.runners, "runners", 2, "how many runners share each way's engine")
	flag.StringVar(&o.way, "way", "", "run only this way's share of the jobs: entrypoint, exec, wrapper, mapped or fallback")
	flag.BoolVar(&o.control, "control", false, "run without stepshim, and fail unless every invariant is violated")
	flag.Parse()
	if flag.NArg() > 0 || o.jobs < 1 || o.runners < 1 || o.way != "" && !slices.Contains(ways, way(o.way)) {
		flag.Usage()
		os.Exit(2)
	}
	var s *summary
	lab.Program(func(t lab.T) { s = campaign(t, o) })
	fmt.Print(s)
	if err := s.verdict(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

// campaign gives each runner every nth job, so that a job's number fixes where it runs and after which.
func campaign(t lab.T, o options) *summary {
	began, s, all := time.Now(), newSummary(o), ways
	if o.control {
		all = []way{control}
	}
	program := buildJob(t)
	var sites sync.WaitGroup
	for i, w := range all {
		if o.way == "" || o.control || w == way(o.way) {
			sites.Go(func() { newSite(t, w, program, o.runners).run(s, i+1, len(all)) })
		}
	}
	if o.way == "" && !o.control {
		s.rounds = max(o.jobs/20, len(leftovers))
		sites.Go(func() { s.misdiagnosed = checkDoctor(t, o.seed, s.rounds) })
	}
	sites.Wait()
	s.took = time.Since(began)
	return s
}

// run runs the site's jobs. Then each runner gets one with no fault, which settles what is still owed.
func (s *site) run(sum *summary, first, step int) {
	var runners sync.WaitGroup
	stride := step * len(s.runners)
	for i, r := range s.runners {
		runners.Go(func() {
			for number := first + i*step; number <= sum.jobs; number += stride {
				sum.add(r.run(newPlan(sum.seed, number, s.way)))
			}
		})
	}
	runners.Wait()
	for i, r := range s.runners {
		runners.Go(func() { sum.add(r.run(closingPlan(sum.seed, sum.jobs+first+i*step, s.way))) })
	}
	runners.Wait()
}

var must = lab.Check
