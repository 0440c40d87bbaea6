// Package threads keeps the shim alive under a tight pids.max or RLIMIT_NPROC.
//
// A Go program dies when it cannot start a thread, and the runtime may start
// one for each processor, for the collector alone. A job can use up its limit,
// so the shim drops to one processor, for which it already has the threads, and
// takes more only where it has just seen that there is room.
package threads

import (
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

var (
	mu sync.Mutex
	// processors is GOMAXPROCS as it was before Narrow, or 0.
	processors int
)

// Narrow keeps the runtime from needing another thread.
func Narrow() {
	mu.Lock()
	defer mu.Unlock()
	if processors == 0 {
		processors = runtime.GOMAXPROCS(1)
	}
}

// Widen returns how many goroutines can work at once, from 1 to want. After
// [Narrow] it makes that so, as far as the limits allow.
func Widen(want int) int {
	mu.Lock()
	defer mu.Unlock()
	have := runtime.GOMAXPROCS(0)
	if most := min(want, processors); most > have {
		// A processor's thread can block in the kernel, and then is replaced.
		const perProcessor, margin = 2, 2
		if extra := (room((most-have)*perProcessor+margin) - margin) / perProcessor; extra > 0 {
			have += extra
			runtime.GOMAXPROCS(have)
		}
	}
	return min(have, want)
}

// room counts the tasks that can be started, up to most. It tries, since the
// limit may be that of a cgroup which cannot be seen from here. A zombie holds
// its place until it is reaped.
func room(most int) int {
	var zombies []int
	for len(zombies) < most {
		pid := makeZombie()
		if pid < 0 {
			break
		}
		zombies = append(zombies, pid)
	}
	for _, pid := range zombies {
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			_, err = unix.Wait4(pid, nil, 0, nil)
		}
	}
	return len(zombies)
}

// makeZombie starts a process that exits at once. It returns its PID, or a
// negative error number.
func makeZombie() int
