// Forkwait runs its arguments and waits. No wrapper written in Go can do less.
package main

import (
	"os"
	"syscall"
)

func main() {
	var status syscall.WaitStatus
	pid, err := syscall.ForkExec(os.Args[1], os.Args[1:], &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	if err == nil {
		_, err = syscall.Wait4(pid, &status, 0, nil)
	}
	if err != nil {
		os.Exit(125)
	}
	os.Exit(status.ExitStatus())
}
