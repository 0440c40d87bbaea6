package docker

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/events"
	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
)

// Watch is the watcher of the job name, whose engine is at host. It follows the engine's
// events while the job is open, and then ends it unless another has. open returns the
// store afresh, or an error once it is uninstalled.
func Watch(name, host string, open func() (*job.Store, error), beforeEnd func(), log report.Log) error {
	// Stopping the runner's service signals its worker and this process together.
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	store, err := open()
	if err != nil {
		return err
	}
	j, err := store.Open(name)
	if err != nil {
		return nil // it has ended already
	}
	awaitEnding(stopping, j, host)
	process.Release(unix.Stdin)
	beforeEnd()
	store.Finisher = job.ByWatcher
	// The engine may have gone down with the job, and nothing tells of its return.
	const longestPause, patience = 5 * time.Second, time.Hour
	for began, pause := time.Now(), 100*time.Millisecond; ; pause = min(2*pause, longestPause) {
		err := j.EndIfDue()
		if store.Outcome.Report("", log); err == nil || errors.Is(err, job.ErrNotYet) {
			return nil
		}
		if giveUp := stopping.Err() != nil || time.Since(began) > patience; giveUp {
			log.Warnf("end the job: %v", err)
			return err
		}
		time.Sleep(pause)
		fresh, err := open()
		if err != nil {
			return err
		}
		fresh.Close()
		store.Use(fresh.Engine()) // The last one has been given up.
	}
}

// awaitEnding notes the engine's events in the job's record for as long as that is open.
// A job with a leader is always followed to its end, and any other only until stopping is done.
func awaitEnding(stopping context.Context, j *job.Job, host string) {
	woken, leaderExited := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(woken, job.WakeSignal)
	stopped := stopping.Done()
	if facts := j.Facts(); facts.Life == job.WhileLeaderRuns {
		stopped = nil
		go func() {
			facts.Leader.Await()
			close(leaderExited)
		}()
	}
	notes := make(chan func(*job.Job))
	go follow(host, j.Began(), notes)
	for j.Refresh(); j.State() == job.Open; {
		select {
		case note := <-notes:
			note(j)
			continue
		case <-stopped:
			return
		case <-leaderExited:
		case <-woken:
		case <-time.After(time.Minute): // Somebody may have deleted the record.
		}
		j.Refresh()
	}
}

// follow subscribes to the engine's events, and again whenever the engine has been away.
// The engine replays those that it still has, so none is lost while this process starts.
func follow(host string, began inode.Time, notes chan<- func(*job.Job)) {
	actions := []string{string(events.ActionAttach), string(events.ActionStart)}
	subscribed := func() { notes <- (*job.Job).NoteFollowed }
	seen := func(event events.Message) {
		switch {
		case engine.IsHelper(event.Actor.Attributes):
		case event.Action == events.ActionStart:
			notes <- (*job.Job).NoteStart
		default:
			notes <- func(j *job.Job) { j.NoteAttach(event.Actor.ID, inode.Time(event.TimeNano)) }
		}
	}
	for ; ; time.Sleep(time.Second) {
		if api, err := engine.Connect(host); err == nil {
			_ = api.Follow(time.Unix(0, int64(began)), time.Time{}, actions, subscribed, seen) // it always ends in an error
			_ = api.Close()
		}
	}
}
