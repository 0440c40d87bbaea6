package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	prunes    = "kill a cache prune, after the job"
	maxListed = 20
)

// kinds are those of the wrapper's jobs that the summary counts. A job can be of several.
var kinds = []struct {
	name string
	is   func(*job) bool
}{
	{"a step's own `docker run`", func(j *job) bool { return j.ownRun }},
	{"the same, cut off from its container", func(j *job) bool { return j.Lingers }},
	{"a host job with a fresh HOME", func(j *job) bool { return j.ownRun && j.hostHome != "" }},
	{"beside a deployment", func(j *job) bool { return j.deployment != nil }},
	{"as another user", func(j *job) bool { return j.user != 0 }},
	{"with the next job right behind", func(j *job) bool { return j.hurried }},
}

type count struct {
	jobs, landed, midCleanUp int
}

func (c *count) add(landed, midCleanUp bool) {
	c.jobs++
	if landed {
		c.landed++
	}
	if midCleanUp {
		c.midCleanUp++
	}
}

// A summary is what the campaign did and found.
type summary struct {
	options
	took time.Duration
	// rounds and misdiagnosed are of [checkDoctor].
	rounds       int
	misdiagnosed []string

	mu                         sync.Mutex
	total                      count
	rows                       map[string]*count // by way, by fault and by kind
	closing, cut, byNeighbours int
	violated                   map[invariant]int
	listed                     []string
}

func newSummary(o options) *summary {
	return &summary{options: o, rows: map[string]*count{}, violated: map[invariant]int{}}
}

func (s *summary) row(name string) *count {
	if s.rows[name] == nil {
		s.rows[name] = new(count)
	}
	return s.rows[name]
}

func (s *summary) add(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addViolations(j)
	if j.closing {
		s.closing++
		return
	}
	for _, c := range []*count{&s.total, s.row(string(j.way)), s.row(j.fault.name)} {
		c.add(j.landed.Load(), j.midCleanUp.Load())
	}
	for _, kind := range kinds {
		if kind.is(j) {
			s.row(kind.name).add(j.landed.Load(), j.midCleanUp.Load())
		}
	}
	if j.prune && j.killPrune {
		s.row(prunes).add(j.pruneKilled, j.pruneKilled)
	}
	if j.cutDown() {
		s.cut++
	}
	if j.powerCut && (!j.landed.Load() || j.fault.name != killEngine) {
		s.byNeighbours++
	}
}

func (s *summary) addViolations(j *job) {
	title := fmt.Sprintf("seed %d, job %d (%s, %s)", s.seed, j.Number, j.name, j.fault.name)
	j.t.Logf("%s: instant %d, action %t, mounts %t, daemon %t; landed %t, cut down %t, status %d", title, j.instant, j.action, j.Mounts, j.Daemon, j.landed.Load(), j.cutDown(), j.result.Status)
	if j.way == wrapper {
		j.t.Logf("%s: own run %t, user %d, deployment %t, hurried %t", title, j.ownRun, j.user, j.deployment != nil, j.hurried)
	}
	for _, v := range j.violations {
		line := fmt.Sprintf("- %s: %s: %.300s", title, v.invariant, v.detail)
		j.t.Logf("%s", line)
		s.violated[v.invariant]++
		s.listed = append(s.listed, line)
	}
	if len(j.violations) > 0 {
		j.t.Logf("%s%s", &j.log, j.runtimeLog())
	}
}

func (s *summary) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Seed %d: %d jobs in %v, and %d more with no fault to close each runner. %d faults landed, %d of them in a clean-up. ",
		s.seed, s.total.jobs, s.took.Round(time.Second), s.closing, s.total.landed, s.total.midCleanUp)
	fmt.Fprintf(&b, "%d jobs were cut down; a neighbour's engine kill reached %d.\n", s.cut, s.byNeighbours)
	var wayNames, faultNames, kindNames []string
	for _, w := range append(slices.Clone(ways), control) {
		wayNames = append(wayNames, string(w))
	}
	for _, f := range faults {
		faultNames = append(faultNames, f.name)
	}
	for _, kind := range kinds {
		kindNames = append(kindNames, kind.name)
	}
	s.table(&b, "Way in", wayNames)
	s.table(&b, "Kind of job", kindNames)
	s.table(&b, "Fault", append(faultNames, prunes))
	b.WriteString("\n| Invariant | Violations |\n|---|--:|\n")
	for _, i := range invariants {
		fmt.Fprintf(&b, "| %s | %d |\n", i, s.violated[i])
	}
	if len(s.listed) > 0 && !s.control {
		fmt.Fprintf(&b, "\n%s\n\nLAB_VERBOSE=1 shows every job, and the log of each that violated.\n", strings.Join(s.listed[:min(len(s.listed), maxListed)], "\n"))
	}
	fmt.Fprintf(&b, "\n%d more jobs left a mount, a lock, a process or a container. Doctor was wrong about %d.\n", s.rounds, len(s.misdiagnosed))
	for _, text := range s.misdiagnosed {
		fmt.Fprintln(&b, text)
	}
	return b.String()
}

func (s *summary) table(b *strings.Builder, heading string, names []string) {
	fmt.Fprintf(b, "\n| %s | Jobs | Faults that landed | In a clean-up |\n|---|--:|--:|--:|\n", heading)
	for _, name := range names {
		if c := s.rows[name]; c != nil {
			fmt.Fprintf(b, "| %s | %d | %d | %d |\n", name, c.jobs, c.landed, c.midCleanUp)
		}
	}
}

// verdict is nil if nothing was violated, or for a control, if every check has shown that it can fire.
func (s *summary) verdict() error {
	if !s.control && len(s.listed)+len(s.misdiagnosed) > 0 {
		return fmt.Errorf("check seed %d: %d violations", s.seed, len(s.listed)+len(s.misdiagnosed))
	}
	for _, i := range invariants {
		if s.control && s.violated[i] == 0 && i != jobRuns {
			return fmt.Errorf("check the control: it did not violate %q", i)
		}
	}
	return nil
}
