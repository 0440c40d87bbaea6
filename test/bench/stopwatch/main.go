// Stopwatch times commands for the benchmark:
//
//	stopwatch ROUNDS child|pid1 CMD... [",," CMD...]...
//
// It runs them in turn, ROUNDS times, and prints a line for each run: the command's index, its
// nanoseconds, its peak kilobytes and its wait status. It is a program of its own so that it can
// run in a container, and because a child's peak memory counts from its parent's.
package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 2, 2}, Sys: &syscall.SysProcAttr{}}
	if os.Args[2] == "pid1" {
		attr.Sys.Cloneflags = syscall.CLONE_NEWPID
	}
	commands := split(os.Args[3:])
	var lines []byte // printed at the end, so that no reader wakes up during a run
	for round := range rounds {
		for turn := range commands {
			i := (round + turn) % len(commands)
			lines = fmt.Appendln(lines, i, measure(commands[i], attr))
		}
	}
	fmt.Print(string(lines))
}

func split(args []string) [][]string {
	if i := slices.Index(args, ",,"); i >= 0 {
		return append([][]string{args[:i]}, split(args[i+1:])...)
	}
	return [][]string{args}
}

func measure(args []string, attr *syscall.ProcAttr) string {
	var status syscall.WaitStatus
	var usage syscall.Rusage
	began := time.Now()
	pid, err := syscall.ForkExec(args[0], args, attr)
	if err == nil {
		_, err = syscall.Wait4(pid, &status, 0, &usage)
	}
	elapsed := time.Since(began)
	if err != nil {
		fmt.Fprintln(os.Stderr, "run", args[0]+":", err)
		os.Exit(1)
	}
	return fmt.Sprint(elapsed.Nanoseconds(), usage.Maxrss, uint32(status))
}
