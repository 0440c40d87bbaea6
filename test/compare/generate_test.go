package compare_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// sample is how many of the cases run without -all-pairs. The first ones cover the most pairs.
const sample = 12

func TestPairs(t *testing.T) {
	t.Parallel()
	choices := coverPairs(*seed)
	if !*allPairs {
		choices = choices[:sample]
	}
	for i, c := range choices {
		t.Run(fmt.Sprintf("%02d-%s-%s", i+1, c["way"], c["user"]), func(t *testing.T) {
			t.Parallel()
			c.story().check(t)
		})
	}
}

func TestSequences(t *testing.T) {
	t.Parallel()
	for n := range uint64(*sequences) {
		t.Run(fmt.Sprint("seed-", *seed+n), func(t *testing.T) {
			t.Parallel()
			sequence(*seed + n).check(t)
		})
	}
}

var (
	users   = []string{host, root, runner, third}
	endings = []string{succeeds, fails, cancelled, killed}
	yesOrNo = []string{"yes", "no"}
)

var dimensions = map[string][]string{
	"way":          {github, disabled, runtime, mapped, hookedRuntime},
	"user":         users,
	"job on host":  {none, "1", "2", "3"}, // This job has no container, whoever the others' user is.
	"clean":        yesOrNo,
	"detached":     yesOrNo,
	"subdirectory": yesOrNo,
	"submodules":   yesOrNo,
	"action":       append([]string{none}, actions...),
	"action comes": {"before", "after"},
	"database": {
		none, service + " " + bind, service + " " + readOnly, service + " " + volume,
		deployment + " " + bind, deployment + " " + readOnly, deployment + " " + volume,
	},
	"monitor":   yesOrNo,
	"ending":    endings,
	"ending of": {"1", "2"},
}

var dimensionNames = slices.Sorted(maps.Keys(dimensions))

// A choice has a value for each dimension.
type choice map[string]string

func pick[T any](r *rand.Rand, values []T) T { return values[r.IntN(len(values))] }

func randomChoice(r *rand.Rand) choice {
	c := choice{}
	for _, name := range dimensionNames {
		c[name] = pick(r, dimensions[name])
	}
	return c
}

// setting is the choice's story without its jobs.
func (c choice) setting() story {
	s := story{
		way: c["way"], monitor: c["monitor"] == "yes",
		detached: c["detached"] == "yes", subdirectory: c["subdirectory"] == "yes", submodules: c["submodules"] == "yes",
	}
	s.database, s.mount, _ = strings.Cut(c["database"], " ")
	return s
}

// story has three jobs. The second builds the same commit and then edits it, and the third builds the next.
func (c choice) story() story {
	s := c.setting()
	for _, number := range []string{"1", "2", "3"} {
		t := turn{user: c["user"], clean: c["clean"] == "yes", commit: map[string]int{"1": 1, "2": 1, "3": 2}[number], ending: succeeds}
		if c["job on host"] == number {
			t.user = host
		}
		if c["ending of"] == number {
			t.ending = c["ending"]
		}
		t.words = sayable(s.way, t.user, c.words(databaseWords[s.database], number == "2"))
		s.turns = append(s.turns, t)
	}
	return s
}

func (c choice) words(database []string, edits bool) []string {
	action := map[string][]string{c["action comes"]: {c["action"]}}
	words := slices.Concat(
		[]string{"list the modes", "check out", "trust the workspace", "stage a package"}, database, action["before"],
		[]string{"build", "set modes", "share with a group", "write in HOME"}, action["after"],
		[]string{"check for changes", "pack what was staged", "keep a dependency", "keep a tool"})
	if edits {
		words = append(words, "edit a source", "replace a source, same times")
	}
	return words
}

// makesSense rules out a choice in which a value would have no effect, so that it counts for no pair.
func (c choice) makesSense() bool {
	return (c["user"] != host || c["job on host"] == none) &&
		(c["action"] != "action that writes" || lends(c["way"])) &&
		(c["action"] != none || c["action comes"] == "before") &&
		(c["ending"] != succeeds || c["ending of"] == "1") &&
		c.story().isPromised()
}

func (c choice) pairs() (pairs []string) {
	for i, a := range dimensionNames {
		for _, b := range dimensionNames[i+1:] {
			pairs = append(pairs, a+"="+c[a]+", "+b+"="+c[b])
		}
	}
	return pairs
}

// goals are what a choice covers. Beside its pairs, that is the commonest story of all: the same user's
// jobs in a row, which must occur under each way, with and without a clean checkout.
func (c choice) goals() []string {
	if c["job on host"] != none {
		return c.pairs()
	}
	return append(c.pairs(), fmt.Sprintf("way=%s, user=%s, clean=%s", c["way"], c["user"], c["clean"]))
}

// coverPairs draws many choices, and keeps taking the one that has the most goals not yet covered.
func coverPairs(seed uint64) (chosen []choice) {
	r := rand.New(rand.NewPCG(seed, 0))
	var drawn []choice
	var gains [][]string
	for len(drawn) < 3000 {
		if c := randomChoice(r); c.makesSense() {
			drawn, gains = append(drawn, c), append(gains, c.goals())
		}
	}
	for covered := map[string]bool{}; ; {
		best := 0
		for i := range gains {
			if gains[i] = slices.DeleteFunc(gains[i], func(goal string) bool { return covered[goal] }); len(gains[i]) > len(gains[best]) {
				best = i
			}
		}
		if len(gains[best]) == 0 {
			return chosen
		}
		chosen = append(chosen, drawn[best])
		for _, goal := range gains[best] {
			covered[goal] = true
		}
	}
}

// sequence has five jobs, each with a user, a checkout, an ending and steps of its own.
func sequence(seed uint64) story {
	r := rand.New(rand.NewPCG(seed, 1))
	for {
		s := randomChoice(r).setting()
		for range 5 {
			t := turn{user: pick(r, users), clean: r.IntN(3) == 0, commit: 1 + r.IntN(2), ending: pick(r, append([]string{succeeds, succeeds}, endings...))}
			t.words = sayable(s.way, t.user, randomWords(r, s.database))
			s.turns = append(s.turns, t)
		}
		if s.isPromised() {
			return s
		}
	}
}

// randomWords puts any words between those that must come first and those that need them.
func randomWords(r *rand.Rand, database string) []string {
	free := append([]string{
		"list the modes", "build", "check for changes", "show the status", "set modes", "share with a group", "keep a dependency",
		"keep a tool", "write in HOME", "set an output", "edit a source", "replace a source, same times",
	}, actions...)
	if database == deployment {
		free = append(free, "deploy again")
	}
	r.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	middle, last := free[:6], []string{"build"}
	if r.IntN(2) == 0 {
		middle, last = append([]string{"stage a package"}, middle...), append(last, "pack what was staged")
	}
	if database != none {
		last = append(last, "query the database")
	}
	return slices.Concat([]string{"list the modes", "check out", "trust the workspace"}, databaseWords[database], middle, last)
}

func TestTheCasesCoverEveryPairThatMakesSense(t *testing.T) {
	missing := map[string]bool{}
	for i, a := range dimensionNames {
		for _, b := range dimensionNames[i+1:] {
			for _, x := range dimensions[a] {
				for _, y := range dimensions[b] {
					missing[a+"="+x+", "+b+"="+y] = true
				}
			}
		}
	}
	all, choices := len(missing), coverPairs(*seed)
	for _, c := range choices {
		for _, pair := range c.pairs() {
			delete(missing, pair)
		}
	}
	senseless := []string{
		"action=action that writes, way=github-disabled", "action=action that writes, way=runtime", "action=action that writes, way=runtime-mapped",
		"action=none, action comes=after", "ending=succeeds, ending of=2",
		"job on host=1, user=host", "job on host=2, user=host", "job on host=3, user=host",
	}
	if got := slices.Sorted(maps.Keys(missing)); !slices.Equal(got, senseless) {
		t.Errorf("not covered: %q\nwant: %q", got, senseless)
	}
	t.Logf("%d cases cover %d pairs", len(choices), all-len(missing))
}
