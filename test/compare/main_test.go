// Package compare_test runs ordinary jobs without stepshim and through each way in, and compares what
// their author would see. What may differ is listed in allowed_test.go. GitHub's jobs run under its real
// runner. TestPairs and TestSequences generate theirs, and TestJobs has those that were written out.
// Without -all-pairs, only a sample of each runs.
//
//	go test ./test/compare -run 'TestJobs/git-submodules' -all-pairs
//	go test ./test/compare -run TestPairs -all-pairs
//	go test ./test/compare -run TestSequences -sequences 300 -seed 7000 -timeout 0
//	STEPSHIM_TEST_DOCKER=26 go test ./test/compare
package compare_test

import (
	"flag"
	"strings"
	"testing"

	"stepshim/test/lab"
)

var (
	allPairs  = flag.Bool("all-pairs", false, "run all cases that it takes to cover every pair, and all written jobs, under the runtime too")
	sequences = flag.Int("sequences", 1, "the number of longer sequences to run")
	seed      = flag.Uint64("seed", 1, "the seed of the cases that cover the pairs, and that of the first sequence")
)

func TestMain(m *testing.M) { lab.Main(m) }

var must = lab.Check

func report(t *testing.T, way string, found []string) {
	t.Helper()
	if len(found) > 0 {
		t.Errorf("%s differs (- without stepshim, + with it):\n%s", way, strings.Join(found[:min(len(found), 40)], "\n"))
	}
}
