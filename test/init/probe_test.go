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
	"queue":      printQueue,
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

// Real-time signals for printQueue, which must start with both blocked.
const (
	sigCounted = syscall.Signal(40)
	sigLast    = syscall.Signal(41)
)

// printQueue counts sigCounted until sigLast comes. The kernel hands out the lower one first.
func printQueue([]string) {
	fmt.Println("ready")
	set := uint64(1)<<(sigCounted-1) | 1<<(sigLast-1)
	for count := 0; ; {
		sig, _, _ := unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&set)), 0, 0, unsafe.Sizeof(set), 0, 0)
		switch syscall.Signal(sig) {
		case sigCounted:
			count++
		case sigLast:
			fmt.Println("counted", count)
			return
		}
	}
}
