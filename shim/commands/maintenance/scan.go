// Package maintenance is the work that an operator asks for between jobs: finding and
// curing what stands in a runner's way. What is to be kept, and the hand-back, are those of a job.
package maintenance

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/moby/moby/api/types/mount"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/bazel"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/git"
	"stepshim/shim/mechanisms/handback"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/mechanisms/walk"
	"stepshim/shim/systems/github"
)

// Findings is what stands in the runner's way.
type Findings struct {
	report.Tally
	// Foreign entries belong to someone else. Locked ones are the runner's own
	// directories, without u+rwx. Both are keyed by the tree that holds them.
	Foreign, Locked map[string]*report.Sample
	// Kept holds the foreign entries of workspaces that containers keep, by the index of the reason.
	Kept map[int]*report.Sample
	// Leftovers are the entries of the temporary directory, but for the runner's own.
	Leftovers report.Sample
	Installs  []Install
	// GitLocks and Open are the locks of git's, and the directories that any user can write, in workspaces.
	GitLocks, Open report.Sample
	// Immutable holds the entries there that not even root can delete.
	Immutable report.Sample
	// Sizes holds the bytes that each tree takes.
	Sizes map[string]int64
}

// Request asks for a runner to be examined. Its paths hold no links.
type Request struct {
	Work, Tools, Cache string
	// IsJobsDirectory says that Work is no work folder, but the one tree of `stepshimctl job`.
	IsJobsDirectory bool
	// Origin is that of the runner's IDs.
	Runner inode.Owner
	Origin container.Origin
	// Keep holds the rules of each reason for which something is kept. Those of Asked are no finding.
	Keep     [][]keep.Rule
	Asked    []keep.Rule
	Progress bool
}

// RequestFor describes a runner whose jobs use cache.
func RequestFor(r *github.Runner, cache string) Request {
	return Request{Runner: r.Owner, Work: r.Work, Tools: inode.Resolved(r.Tools()), Cache: cache}
}

// Scan examines a runner whose jobs use the engine at host. It changes nothing.
// It asks for root only if this user cannot see everything, and can do without.
func Scan(req Request, host string, kept []job.Kept) (*Findings, error) {
	req.Origin = container.OriginOf(req.Runner)
	for _, k := range kept {
		if req.Keep = append(req.Keep, k.Rules); k.Why == job.OnRequest {
			req.Asked = append(req.Asked, k.Rules...)
		}
	}
	if req.Cache == "" { // Its entries can be closed to this user, with no failure to show for it.
		if found, err := ScanTask.Run(req); err == nil && found.Err() == nil {
			return found, nil
		}
	}
	mounts := []mount.Mount{engine.Bind(req.Work, true), engine.Bind(req.Cache, true)}
	if !inode.Within(req.Tools, req.Work) {
		mounts = append(mounts, engine.Bind(req.Tools, true))
	}
	if found, err := ScanTask.AsRoot(host, req, mounts...); err == nil {
		return found, nil
	}
	return ScanTask.Run(req)
}

// ScanTask is the work of [Scan].
var ScanTask = engine.Task[Request, *Findings]{Name: "examine", Run: func(r Request) (*Findings, error) {
	s := &scanner{Request: r, Findings: &Findings{Foreign: map[string]*report.Sample{}, Locked: map[string]*report.Sample{}, Kept: map[int]*report.Sample{}, Sizes: map[string]int64{}}}
	if r.Progress {
		defer report.ShowProgress(r.Work, &s.seen, report.Log{}.Printf)()
	}
	var workspaces []string
	s.facts, workspaces = r.directories()
	for _, workspace := range workspaces {
		listed, err := keep.Listed(workspace)
		s.AddPath("read", workspace+"/"+keep.FileName, err)
		s.Asked = append(s.Asked, listed...)
	}
	for _, tree := range slices.Sorted(maps.Keys(s.facts.Trees)) {
		walkPath(tree, s.visitor(tree))
		s.Sizes[tree] = s.blocks.Swap(0) * blockSize
	}
	eachCachedInstallDir(r.Cache, func(installs inode.Dir) { s.noteDamage(installs, false) })
	return s.Findings, nil
}}

type scanner struct {
	Request
	*Findings
	facts        job.Facts
	seen, blocks atomic.Int64
	mu           sync.Mutex
}

func walkPath(path string, visitor walk.Visitor) {
	if dir, _, err := inode.PinPath(path); err == nil {
		walk.Walk(dir, visitor)
		dir.Close()
	}
}

func (s *scanner) visitor(tree string) walk.Visitor {
	runner := s.facts.Runner.UID
	asked := keep.For(tree, runner, s.Asked)
	isWorkspace := s.isWorkspace(tree)
	var byContainers []*keep.Set
	for _, rules := range s.Keep {
		byContainers = append(byContainers, keep.For(tree, runner, withEntries(rules)))
	}
	visit := func(at walk.Location, info *inode.Info) error {
		s.seen.Add(1)
		if info.Blocks > 0 {
			s.blocks.Add(int64(info.Blocks) / int64(linksOfFile(info)))
		}
		if asked.Holds(at, info) {
			return walk.ErrSkip
		}
		if isWorkspace {
			s.noteOddity(at, info)
		}
		return s.check(tree, at, info, byContainers)
	}
	return walk.Visitor{
		Dir: func(at walk.Location, dir *inode.File) error {
			withInstalls(at, dir, func(installs inode.Dir) { s.noteDamage(installs, s.isWorkspace(tree)) })
			return visit(at, &dir.Info)
		},
		File: func(entry *walk.Entry) error {
			info, err := entry.Stat()
			if err == nil {
				_ = visit(entry.Location(), &info) // a file has nothing to skip
			}
			return err
		},
		Fail: func(at walk.Location, err error) { s.Add("read", at.Path, err) },
	}
}

// withEntries gives each rule a condition that every entry meets. The walk then goes on
// through the runner's own directories, to the first entries that are another's.
func withEntries(rules []keep.Rule) []keep.Rule {
	rules = slices.Clone(rules)
	for i := range rules {
		rules[i].BornBefore = cmp.Or(rules[i].BornBefore, math.MaxInt64)
	}
	return rules
}

func (s *scanner) check(tree string, at walk.Location, info *inode.Info, byContainers []*keep.Set) error {
	perJob, runner := s.facts.PerJob, s.facts.Runner
	isLeftover := tree == perJob.Temp && at.InRoot() && !slices.Contains(perJob.RunnersOwn, at.Path()) && !s.leadsToKept(at.Path())
	if !isLeftover && handback.Right(info, runner) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(byContainers, func(set *keep.Set) bool { return set.Holds(at, info) }); i >= 0 {
		if s.isWorkspace(tree) {
			addTo(s.Kept, i, at)
		}
		return walk.ErrSkip
	}
	if isLeftover {
		s.Leftovers.Add(at.Path)
	}
	switch isShared := s.facts.Trees[tree].Origin == job.Project; {
	case info.Owner.UID == runner.UID && !handback.Right(info, runner):
		addTo(s.Locked, tree, at)
	case info.Owner.UID != runner.UID && (!isShared || info.Owner.UID == 0):
		addTo(s.Foreign, tree, at)
	}
	return nil
}

func (s *scanner) leadsToKept(path string) bool {
	return slices.ContainsFunc(slices.Concat(s.Keep...), func(rule keep.Rule) bool { return inode.Within(rule.Path, path) })
}

func addTo[K comparable](samples map[K]*report.Sample, key K, at walk.Location) {
	if samples[key] == nil {
		samples[key] = new(report.Sample)
	}
	samples[key].Add(at.Path)
}

func (s *scanner) noteDamage(installs inode.Dir, inWorkspace bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	names, _ := installs.Names()
	for _, name := range names {
		if damage := bazel.Damage(installs, name); damage != "" {
			s.Installs = append(s.Installs, Install{installs.Join(name), damage, inWorkspace})
		}
	}
}

const blockSize = 512

// linksOfFile returns how many names share an entry's size.
func linksOfFile(info *inode.Info) uint32 {
	if info.IsDir() {
		return 1
	}
	return max(info.Links, 1)
}

func (r Request) directories() (facts job.Facts, workspaces []string) {
	runner := r.Origin.Translate(r.Runner)
	if !r.IsJobsDirectory {
		return github.AllJobs(r.Work, r.Tools, runner)
	}
	return job.Facts{Runner: runner, Trees: map[string]job.Tree{r.Work: {Origin: job.Named}}}, []string{r.Work}
}

func (r Request) isWorkspace(tree string) bool {
	return r.IsJobsDirectory || github.IsWorkspace(r.Work, tree)
}

// noteOddity notes what can break a job whoever owns it.
func (s *scanner) noteOddity(at walk.Location, info *inode.Info) {
	var sample *report.Sample
	switch {
	case info.Immutable:
		sample = &s.Immutable
	case info.IsDir() && info.Perm()&0o1002 == 0o002:
		sample = &s.Open
	case !info.IsDir() && git.IsLock(at):
		sample = &s.GitLocks
	default:
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sample.Add(at.Path)
}
