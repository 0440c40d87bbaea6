package job

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
)

func TestStatesOnlyMoveForward(t *testing.T) {
	s := newStoreSite(t)
	j := s.begin()
	other, err := s.store().Open(j.Name())
	must(err)
	states := func() []State { other.Refresh(); return []State{j.State(), other.State()} }
	got := states()
	j.AskToEnd(cutShort)
	got = append(got, states()...)
	must(j.End(succeeded))
	must(other.End(succeeded))
	if got = append(got, states()...); !slices.Equal(got, []State{Open, Open, Ending, Ending, Ended, Ended}) {
		t.Errorf("got %v", got)
	}
	if j.r.Result != CutShort || len(s.logged()) != 1 {
		t.Errorf("the result is %q, and the log has %q", j.r.Result, s.logged())
	}
}

func TestBeginCleansUnlessItHasProof(t *testing.T) {
	s := newStoreSite(t)
	beforeAnyJob := s.soil("a")
	first := s.begin()
	if !isClean(beforeAnyJob) {
		t.Error("the first job began dirty")
	}
	must(first.End(succeeded))
	betweenJobs := s.soil("b")
	second := s.begin()
	if isClean(betweenJobs) {
		t.Error("a job with proof looked at the workspace")
	}
	must(os.RemoveAll(second.Dir.Path))
	if s.begin(); !isClean(betweenJobs) {
		t.Error("a job began dirty after one whose record was lost")
	}
}

func TestOnlyOneOfRacingCallersBeginsOrEndsAJob(t *testing.T) {
	s := newStoreSite(t)
	var began atomic.Int32
	var begun, ended sync.WaitGroup
	begun.Add(8)
	for range 8 {
		ended.Go(func() {
			j, err := s.store().Begin("job", s.facts("job"))
			must(err)
			if j.IsNew() {
				began.Add(1)
			}
			must(j.Step(Facts{}))
			begun.Done()
			begun.Wait()
			must(j.End(succeeded))
		})
	}
	if ended.Wait(); began.Load() != 1 || len(s.logged()) != 1 {
		t.Errorf("%d callers began it, and the log has %q", began.Load(), s.logged())
	}
}

// whileEnding calls next once an End holds the job's lock, and lets that End go on only when
// next is waiting for the lock.
func (s *site) whileEnding(j *Job, next func()) error {
	var waiter sync.WaitGroup
	defer waiter.Wait()
	record, _ := j.Dir.Stat(recordFile)
	waitsForRecord := regexp.MustCompile(fmt.Sprintf(`-> FLOCK .*:%d `, record.Ino))
	var started atomic.Bool
	s.engine.onList = func() {
		if started.Swap(true) {
			return
		}
		waiter.Go(next)
		for locks := []byte{}; !waitsForRecord.Match(locks); locks, _ = os.ReadFile("/proc/locks") {
			runtime.Gosched()
		}
	}
	return j.End(succeeded)
}

func TestBeginWaitsForAnEndThatIsUnderWay(t *testing.T) {
	s := newStoreSite(t)
	j := s.begin()
	dirty := s.soil("out")
	must(s.whileEnding(j, func() {
		if next := s.begin(); !isClean(dirty) || next.Outcome().HandedBack > 0 {
			t.Error("the next job did not wait")
		}
	}))
}

func TestHungEngineIsWaitedForOnceAndNothingIsLost(t *testing.T) {
	s := newStoreSite(t)
	j := s.begin()
	j.NoteStart()
	data, out := s.soil("data"), s.soil("out")
	s.run("db", data)
	s.engine.failure, s.engine.calls = report.ErrNoAnswer, nil
	var next *Job
	if err := s.whileEnding(j, func() { next = s.begin() }); !errors.Is(err, report.ErrNoAnswer) {
		t.Fatalf("the End gave %v", err)
	}
	if len(s.engine.calls) != 1 || isClean(data) || next.Outcome().Err() == nil {
		t.Errorf("asked %q, and the next job was told %v", s.engine.calls, next.Outcome().Err())
	}
	s.engine.failure = nil
	if err := j.EndIfDue(); !errors.Is(err, ErrNotYet) || isClean(out) {
		t.Errorf("during the next job, the End gave %v", err)
	}
	next.AskToEnd(succeeded)
	if must(next.EndIfDue()); isClean(data) || !isClean(out) || !slices.Equal(s.logged(), []string{j.Name(), next.Name()}) {
		t.Errorf("once the engine was back, the log had %q", s.logged())
	}
}

func TestJobThatStartedNoContainerEndsWithNoEngine(t *testing.T) {
	s := newStoreSite(t)
	s.engine.failure = ErrNoEngine
	for i := range 3 {
		j := s.begin()
		dirty := s.soil(strconv.Itoa(i))
		if err := j.End(succeeded); err != nil || !isClean(dirty) || j.State() != Ended {
			t.Fatalf("job %d: %v", i, err)
		}
	}
}

func TestDataIsKeptUntilItsContainerIsRemoved(t *testing.T) {
	s := newStoreSite(t)
	j := s.begin()
	data := s.soil("data")
	s.run("db", data)
	must(j.End(succeeded))
	s.engine.containers[0].Running = false
	if must(s.begin().End(succeeded)); isClean(data) {
		t.Error("a stopped container lost its data")
	}
	s.engine.containers = nil
	if s.begin(); !isClean(data) {
		t.Error("a job began with the data of a container that has gone")
	}
}

func TestOtherContainersCostOneListingAndNoGrowth(t *testing.T) {
	s := newStoreSite(t)
	j := s.begin()
	for i := range 200 {
		s.run(fmt.Sprint("db", i), s.soil(fmt.Sprint("data", i)))
	}
	must(j.End(succeeded))
	for i := range s.engine.containers {
		s.engine.containers[i].Created = inode.Now().Add(-time.Minute)
	}
	before, _ := os.ReadFile(s.top + "/jobs/" + keptFile)
	s.engine.calls = nil
	must(s.begin().End(succeeded))
	after, _ := os.ReadFile(s.top + "/jobs/" + keptFile)
	if !slices.Equal(s.engine.calls, []string{"list", "list", "events"}) || len(before) == 0 || !bytes.Equal(before, after) {
		t.Errorf("asked %q, and the list went from %d to %d bytes", s.engine.calls, len(before), len(after))
	}
}

func TestAttachCountsOnlyForTheCurrentRunOfTheJobsContainer(t *testing.T) {
	s := newStoreSite(t)
	earlier := inode.Now().Add(-time.Minute)
	j := s.begin()
	for _, id := range []string{"attached", "restarted", "detached", "older", "older and attached"} {
		s.run(id, s.workspace)
	}
	s.run("somebody else's", s.top)
	for _, id := range []string{"attached", "restarted", "somebody else's"} {
		j.NoteAttach(id, inode.PreciseNow())
	}
	s.engine.attaches = map[string]inode.Time{"older and attached": inode.PreciseNow(), "older": earlier}
	s.engine.containers[1].Finished = inode.PreciseNow()
	s.engine.containers[3].Created, s.engine.containers[4].Created = earlier, earlier
	must(j.End(cutShort))
	if out := j.Outcome(); !slices.Equal(out.Stopped, []string{"attached", "older and attached"}) || !slices.Equal(out.LeftRunning, []string{"restarted", "detached"}) {
		t.Errorf("stopped %q and left %q", out.Stopped, out.LeftRunning)
	}
}

const endlessVariable = "RUN_JOBS_IN"

func runJobsUntilKilled(top string) {
	s := siteIn(top)
	for {
		facts := s.facts(fmt.Sprint(os.Getpid(), "-", s.jobs))
		facts.Life, facts.Leader = WhileLeaderRuns, process.MarkOf(os.Getpid())
		j, err := s.store().Begin(facts.ID, facts)
		must(err)
		must(j.Step(facts))
		s.soil(facts.ID)
		fmt.Println("soiled")
		must(j.End(succeeded))
		s.jobs++
	}
}

func TestKillAtAnyInstantLeavesTheRestToTheNextJob(t *testing.T) {
	s, random := newStoreSite(t), rand.New(rand.NewPCG(1, 2))
	for range 40 {
		victim := exec.Command("/proc/self/exe")
		victim.Env = []string{endlessVariable + "=" + s.top}
		out, err := victim.StdoutPipe()
		must(errors.Join(err, victim.Start()))
		_, err = out.Read(make([]byte, 1))
		must(err)
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond) // This chooses the instant.
		must(victim.Process.Kill())
		_ = victim.Wait()

		j := s.begin()
		left, _ := filepath.Glob(s.workspace + "/*")
		records, _ := filepath.Glob(s.top + "/jobs/*/" + recordFile)
		if len(left) == 0 || slices.ContainsFunc(left, func(path string) bool { return !isClean(path) }) || len(records) != 1 {
			t.Fatalf("a job began dirty, or beside the records %q", records)
		}
		must(j.End(succeeded))
	}
}
