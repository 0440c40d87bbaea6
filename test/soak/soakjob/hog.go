package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"stepshim/test/soak/script"
)

// spawn starts a process that outlives the job's command, and holds none of its pipes.
func spawn(args ...string) error {
	_, err := syscall.ForkExec(args[0], args, &syscall.ProcAttr{Env: os.Environ(), Sys: &syscall.SysProcAttr{Setsid: true}})
	return err
}

func (j *job) startDaemon() {
	self, err := os.Executable()
	must(err)
	must(spawn(self, "daemon"))
}

// keepWriting is a build server that nobody has stopped.
func (j *job) keepWriting() {
	const names = 20 // bounds the space that it takes
	for i := 0; ; i++ {
		for _, place := range []string{script.Home, script.Temp} {
			dir := filepath.Join(j.places[place], fmt.Sprint(j.tag, "late", i%names))
			_ = os.Mkdir(dir, 0o700) // its places may be gone or full
			_ = os.WriteFile(dir+"/log", nil, 0o600)
		}
		time.Sleep(25 * time.Millisecond)
	}
}

// exhaust uses up a resource that the container has a limit on. Processes and memory stay in use
// when the command has ended. The bounds are far above those limits, and protect the machine.
func (j *job) exhaust() {
	var take func() error
	switch j.Exhaust {
	case script.Descriptors:
		take = func() error { _, err := syscall.Dup(1); return err }
	case script.Pids:
		take = func() error { return spawn("/bin/sleep", "1d") }
	case script.Memory:
		hog, err := os.Create("/dev/shm/hog")
		must(err)
		block := make([]byte, 512<<10)
		take = func() error { _, err := hog.Write(block); return err }
	default:
		return
	}
	for range 100 {
		if take() != nil {
			fmt.Println(script.Hit)
			return
		}
	}
}
