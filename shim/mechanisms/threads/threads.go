// Package threads keeps the shim alive under a tight pids.max or RLIMIT_NPROC.
//
// A Go program dies when it cannot start a thread, and a job can use up its
// limit at any moment. The runtime starts a thread only when it has no idle one,
// and never ends an idle one. So the shim starts the threads that it will need
// beforehand, and takes on more workers only when it has started theirs.
package threads

import (
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
)

// A worker needs two threads: while one is blocked in a system call, the runtime
// hands its processor to another.
const threadsPerWorker = 2

// Besides those, the runtime has a monitor thread, a thread that starts others
// and one that waits for timers. Two more cover threads that have given up a
// processor but are not yet listed as idle.
const otherThreads = 5

// Workers that wait for the disk leave their CPUs free for others.
const workersPerCPU = 4

var (
	mu sync.Mutex
	// cpus is GOMAXPROCS as Reserve found it, or 0 before that.
	cpus int
	// workers is how many goroutines have their threads.
	workers = 1
)

// Reserve limits the program to one processor, and starts the threads that one
// goroutine can need. It must be called before the job can use up the limit.
func Reserve() {
	mu.Lock()
	defer mu.Unlock()
	if cpus == 0 {
		cpus = runtime.GOMAXPROCS(1)
		startThreads(otherThreads + threadsPerWorker)
	}
}

// Widen returns how many goroutines can work at once, from 1 to want. After
// [Reserve] it starts their threads, as far as the limits allow.
func Widen(want int) int {
	mu.Lock()
	defer mu.Unlock()
	if cpus == 0 {
		return min(runtime.GOMAXPROCS(0), want)
	}
	if want = min(want, workersPerCPU*cpus); want > workers {
		runtime.GOMAXPROCS(1)
		startThreads(otherThreads + threadsPerWorker*want)
		workers = max(workers, min(want, (threadCount()-otherThreads)/threadsPerWorker))
		runtime.GOMAXPROCS(min(workers, cpus))
	}
	return min(workers, want)
}

// startThreads brings the number of threads up to total, but takes less than
// half of the free room. A goroutine that is locked to its thread and waits makes
// the runtime find another thread. With one processor, it starts one at a time.
func startThreads(total int) {
	have := threadCount()
	if have >= total {
		return
	}
	total = have + min(total-have, (freeRoom()-1)/2)
	locked, release := make(chan struct{}), make(chan struct{})
	var holders sync.WaitGroup
	for threadCount() < total {
		holders.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked <- struct{}{}
			<-release
		})
		<-locked
	}
	close(release)
	holders.Wait()
}

func threadCount() int {
	n, _ := runtime.ThreadCreateProfile(nil)
	return n
}

// freeRoom returns how many more tasks the visible cgroups of this process allow. See
// https://docs.kernel.org/admin-guide/cgroup-v1/pids.html. Nothing tells how much of
// RLIMIT_NPROC is in use, so a low one counts as full.
func freeRoom() int {
	const ample = 1024
	if limit := new(unix.Rlimit); unix.Getrlimit(unix.RLIMIT_NPROC, limit) == nil && limit.Cur < ample {
		return 0
	}
	room := ample
	for dir := pidsCgroup(); strings.HasPrefix(dir, cgroups); dir = filepath.Dir(dir) {
		if most, limited := readNumber(dir + "/pids.max"); limited {
			used, _ := readNumber(dir + "/pids.current")
			room = min(room, most-used)
		}
	}
	return room
}

const cgroups = "/sys/fs/cgroup"

// pidsCgroup returns the directory of the cgroup that counts this process's tasks. In a
// container it may be missing, and then its limit shows at the top of the hierarchy.
func pidsCgroup() (dir string) {
	list, _ := inode.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(list)) {
		if _, path, isVersion1 := strings.Cut(line, ":pids:"); isVersion1 {
			return filepath.Join(cgroups, "pids", strings.TrimSpace(path))
		} else if path, isVersion2 := strings.CutPrefix(line, "0::"); isVersion2 {
			dir = filepath.Join(cgroups, strings.TrimSpace(path))
		}
	}
	return dir
}

func readNumber(path string) (int, bool) {
	text, _ := inode.ReadFile(path)
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return n, err == nil
}
