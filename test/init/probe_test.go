package init_test

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// probes are what this binary does when it is run as "probe NAME ARG...".
var probes = map[string]func(args []string){
	"mount-proc": mountProc,
	"queue":      awaitQueue,
}

func mountProc(args []string) {
	path, err := exec.LookPath(args[0])
	if err == nil {
		err = unix.Mount("proc", "/proc", "proc", 0, "")
	}
	if err == nil {
		err = syscall.Exec(path, args, os.Environ())
	}
	panic(err)
}

// What awaitQueue waits for. It must start with the signal blocked.
const (
	queuedSignal = syscall.Signal(40)
	queuedCount  = 500
)

func awaitQueue([]string) {
	fmt.Println("ready")
	set := uint64(1) << (queuedSignal - 1)
	for count := 0; count < queuedCount; {
		if _, _, errno := unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&set)), 0, 0, unsafe.Sizeof(set), 0, 0); errno == 0 {
			count++
		}
	}
}
