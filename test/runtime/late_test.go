package runtime

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/process"
	"stepshim/test/lab"
)

// stall runs remove, and stops the cleaner as it opens path. It then kills the delete call, as the
// engine does after 30 seconds. resume lets the cleaner go on, and waits for its end.
func stall(t *testing.T, path string, remove func() *lab.Proc) (resume func()) {
	t.Helper()
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK, unix.O_RDONLY|unix.O_CLOEXEC)
	check(t, err)
	events := os.NewFile(uintptr(fd), "fanotify")
	defer events.Close() // which lets the call through
	check(t, unix.FanotifyMark(fd, unix.FAN_MARK_ADD, unix.FAN_OPEN_PERM|unix.FAN_ONDIR, unix.AT_FDCWD, path))
	check(t, events.SetReadDeadline(time.Now().Add(lab.Patience)))
	client := remove()
	var cleaner process.Process
	for isCleaner := false; !isCleaner; {
		var event unix.FanotifyEventMetadata
		check(t, binary.Read(events, binary.NativeEndian, &event))
		cleaner, _ = process.Find(int(event.Pid))
		if isCleaner = slices.Contains(cleaner.Args(), "stepshim-clean"); !isCleaner {
			check(t, binary.Write(events, binary.NativeEndian, unix.FanotifyResponse{Fd: event.Fd, Response: unix.FAN_ALLOW}))
		}
		check(t, unix.Close(int(event.Fd)))
	}
	exited, err := unix.PidfdOpen(cleaner.PID, 0)
	check(t, err)
	check(t, syscall.Kill(cleaner.PID, syscall.SIGSTOP))
	check(t, syscall.Kill(cleaner.Parent, syscall.SIGKILL))
	client.Must()
	return func() {
		defer unix.Close(exited)
		check(t, syscall.Kill(cleaner.PID, syscall.SIGCONT))
		for n := -1; n < 0; {
			n, _ = unix.Poll([]unix.PollFd{{Fd: int32(exited), Events: unix.POLLIN}}, int(lab.Patience.Milliseconds()))
		}
	}
}

// stalledJob ends a job whose cleaner is stopped at the path that where returns.
func stalledJob(t *testing.T, h *host, where func() string) (resume func()) {
	j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox)})
	j.Must(litter)
	resume = stall(t, where(), func() *lab.Proc { return h.Start("rm", "--force", j.Container) })
	check(t, j.End())
	return resume
}

// nextJobsFiles are all that a clean-up would change or remove.
const nextJobsFiles = `for top in . "$RUNNER_TEMP" "$RUNNER_TEMP/_github_home"; do
	if mkdir -p "$top/next$GITHUB_RUN_ID"; then (cd "$top/next$GITHUB_RUN_ID"; mkdir -m 500 sealed; touch armed; chmod 4755 armed); fi
done`

func sparesNextJob(t *testing.T, h *host, next *lab.Job, resume func()) {
	t.Helper()
	next.Must(nextJobsFiles)
	before := lab.Snapshot(t, h.runner.Work)
	resume()
	after := lab.Snapshot(t, h.runner.Work)
	id := next.Must("echo $GITHUB_RUN_ID")
	for name, was := range before {
		if strings.Contains(name, "next"+id) {
			lab.Equal(t, name, after[name], was)
		}
	}
}

func TestLateCleanUpSparesTheNextJob(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		for _, name := range []string{".", "app/app"} { // before it has looked at anything, and half way
			resume := stalledJob(t, h, func() string { return filepath.Join(h.runner.Work, name) })
			next := h.runner.StartJob(lab.JobOptions{})
			sparesNextJob(t, h, next, resume)
			lab.WantHandedBack(t, next.Workspace+"/litter")
			check(t, next.End())
		}
	})
}

// recordFile returns the record of the one job that the runtime knows. Begin and End lock it.
func recordFile(t *testing.T, h *host) string {
	records, _ := filepath.Glob(filepath.Dir(h.Socket) + "/docker/runtime-runc/*.stepshim/*/record")
	if len(records) != 1 {
		t.Fatalf("found the records %q, want one", records)
	}
	return records[0]
}

func TestNextContainerOvertakesTheCleanUp(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, h *host) {
		h.install()
		resume := stalledJob(t, h, func() string { return recordFile(t, h) })
		next := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox)})
		lab.Equal(t, "the next job finds", next.Must(findLitter), "")
		sparesNextJob(t, h, next, resume)
		check(t, next.End())
		lab.WantHandedBack(t, h.runner.Work)
	})
}

func TestNextContainerWaitsForTheCleanUp(t *testing.T) {
	t.Parallel()
	h := newHost(t, true)
	tree := h.tree("a")
	id := h.idle(tree)
	h.sh(id, "mkdir -m 0 shut")
	resume := stall(t, tree, func() *lab.Proc { return h.Start("rm", "--force", id) })
	next := h.Start(append([]string{"run", "--rm"}, h.containerArgs(tree, nil, "stat", "-c", "%a", "shut")...)...)
	var lock unix.Stat_t
	check(t, unix.Stat(recordFile(t, h), &lock))
	// The kernel marks a lock's waiter with an arrow, and offers no event for that.
	waiter := regexp.MustCompile(fmt.Sprintf("-> FLOCK .*:%d 0 EOF", lock.Ino))
	for !waiter.MatchString(read(t, "/proc/locks")) {
		select {
		case <-next.Done():
			t.Fatalf("the next container did not wait: %v", next.Wait())
		case <-time.After(10 * time.Millisecond):
		}
	}
	resume()
	lab.Equal(t, "mode that the next container sees", next.Must(), "700")
}
