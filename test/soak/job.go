package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
	"stepshim/test/soak/script"
)

// A job is a plan that a runner carries out.
type job struct {
	*plan
	*runner
	tag    string
	replay *lab.Job // nil where GitHub is not the runner
	step   *lab.Proc
	// cutsBefore is how often the engine had been killed when it started.
	cutsBefore int64

	// result is the command's, and log holds all else that was said.
	result lab.Result
	log    strings.Builder
	// failed says that the command, or any call of the runner's, did. unended says that the call
	// that cleans up did, or never came.
	failed, unended bool
	// powerCut says that the engine was killed meanwhile, perhaps as a neighbour's fault.
	powerCut bool

	struck, landed, midCleanUp atomic.Bool
	abandoned, starved         atomic.Bool
	hitWatcher                 atomic.Bool
	disarm                     []func()
	stopSwapping               func()
	disk                       sync.Mutex
	filler                     func(dir string) error

	pruneKilled bool
	violations  []violation
}

func (r *runner) run(p *plan) *job {
	j := &job{plan: p, runner: r, tag: script.Tag(p.Number), stopSwapping: func() {}}
	j.Guard = r.guard
	r.avoidStrays(p)
	r.followPowerCutWithContainerJob(p)
	r.ageDeployment(p.closing)
	j.cutsBefore = r.awaitEngine()
	j.armStart()
	if r.way == entrypoint {
		j.runContainer()
	} else {
		j.runOnGitHub()
	}
	if !j.hurried {
		j.AwaitCleanUp() // with the fault still armed, since a watcher cleans up after the worker has exited
	}
	j.standDown()
	j.powerCut = r.awaitEngine() != j.cutsBefore
	j.check()
	if j.prune {
		j.pruneCache()
	}
	r.previous = j
	return j
}

// avoidStrays leaves a case out. The runner removes a dead job's container only when a later job has
// a container too. Until then, unless the wrapper stops it, it can write beside the jobs that follow.
func (r *runner) avoidStrays(p *plan) {
	p.action = p.action && !r.stray
	strands := r.way != wrapper && (p.fault.name == killWorker || p.fault.name == killClient)
	r.stray = strands && (p.Daemon || p.instant != atCleanUp) || r.stray && p.fault.fatal
}

// followPowerCutWithContainerJob leaves another case out. The runtime's records do not survive
// a power cut, and a Docker action hands back only what has changed while it ran.
func (r *runner) followPowerCutWithContainerJob(p *plan) {
	lostItsRecords := r.way != wrapper && r.previous != nil && r.previous.powerCut
	p.action = p.action && !lostItsRecords
}

// strike lets the fault strike, once.
func (j *job) strike(cleaner pid) {
	onWatcher := cleaner.isWatcher()
	if j.struck.CompareAndSwap(false, true) && j.fault.strike(j, cleaner) {
		j.hitWatcher.Store(onWatcher || j.fault.name == killService)
		j.landed.Store(true)
		j.midCleanUp.Store(cleaner != 0)
	}
}

func (j *job) trapOneOf(dirs []string) {
	if len(dirs) > 0 {
		j.disarm = append(j.disarm, setTrap(j.t, pick(j.random, dirs), isCleaner, j.strike))
	}
}

// armStart aims at the sweep of what earlier jobs left. If they left nothing, it takes a random delay.
func (j *job) armStart() {
	if j.fault == noFault || j.instant != atStart {
		return
	}
	if stale := dirsOf(func(int) bool { return true }, j.perJobDirs()...); len(stale) > 0 {
		j.trapOneOf(stale)
	}
	if len(j.disarm) > 0 || !j.fault.fatal { // follow fills the disk, once the runner has written its own files
		return
	}
	done := make(chan struct{})
	timer := time.AfterFunc(time.Duration(j.random.Int64N(int64(j.setUp)+1)), func() { j.strike(0); close(done) })
	j.disarm = append(j.disarm, func() {
		if !timer.Stop() {
			<-done
		}
	})
}

// follow sees the job's command through its pause, and to its end.
func (j *job) follow(step *lab.Proc) {
	j.step = step
	if j.fault != noFault && j.instant == atStart && !j.fault.fatal && len(j.disarm) == 0 {
		j.strike(0)
	}
	if j.PauseAt > 0 && step.Says(script.Paused) {
		switch {
		case j.instant == atWork:
			j.strike(0)
		case j.fault == swapFault:
			j.trapOneOf(j.swapDirs())
		default:
			j.trapOneOf(j.ownDirs())
		}
		send(unix.SIGUSR1, j.commands()...)
	}
	if j.Lingers && j.landed.Load() { // its client may live until the container is stopped
		j.result = step.Output()
		return
	}
	j.result = step.Wait()
	j.note("the command", j.result)
	if j.Exhaust != "" && (j.result.Status != 0 || strings.Contains(j.result.Stdout, script.Hit)) {
		j.landed.Store(true)
	}
}

func (j *job) ownDirs() []string {
	return dirsOf(func(number int) bool { return number == j.Number }, j.workspace, j.Temp, j.homes, j.hostHome)
}

func (j *job) note(what string, result lab.Result) {
	j.failed = j.failed || result.Status != 0
	fmt.Fprintf(&j.log, "%s: status %d\n%s", what, result.Status, result.Stderr)
}

func (j *job) noteErr(err error) {
	if err != nil {
		j.failed = true
		fmt.Fprintln(&j.log, err)
	}
}

// standDown ends the fault.
func (j *job) standDown() {
	for _, disarm := range j.disarm {
		disarm()
	}
	j.stopSwapping()
	must(j.t, os.RemoveAll(j.ballast()))
}

// cutDown reports whether the job's clean-up may not have run to its end.
func (j *job) cutDown() bool {
	// A watcher finishes the clean-up whatever else dies, if the job got as far as starting one.
	watched := j.way == wrapper && j.instant != atStart && !j.hitWatcher.Load()
	return j.powerCut || j.landed.Load() && (j.starved.Load() || !watched && (j.fault.fatal || j.unended))
}
