// Soakjob is a job of the fault campaign. It says what it sees of earlier jobs, and then litters.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"stepshim/test/soak/script"
)

type job struct {
	script.Script
	tag    string
	random *rand.Rand
	made   int
	resume chan os.Signal
	places map[string]string
}

func main() {
	j := &job{resume: make(chan os.Signal, 1)}
	must(json.Unmarshal([]byte(os.Getenv(script.Variable)), &j.Script))
	cwd, err := os.Getwd()
	must(err)
	j.tag, j.random = script.Tag(j.Number), rand.New(rand.NewPCG(j.Seed, uint64(j.Number)))
	j.places = map[string]string{
		script.Workspace: cwd, script.Home: os.Getenv("HOME"), script.Cache: cachePlace(),
		script.Temp: cmp.Or(os.Getenv("RUNNER_TEMP"), os.TempDir()),
	}
	if len(os.Args) > 1 {
		j.keepWriting()
		return
	}
	signal.Notify(j.resume, syscall.SIGUSR1)
	j.probe()
	j.checkSecret()
	if j.InActions {
		must(os.MkdirAll("/__w/_actions/"+j.tag+"/__pycache__", 0o700))
	}
	for _, place := range []string{script.Workspace, script.Home, script.Temp, script.Cache} {
		j.litter(place)
	}
	if j.Daemon {
		j.startDaemon()
	}
	if j.PauseAt > j.made {
		j.pause()
	}
	j.exhaust()
	if j.Lingers {
		j.keepWriting()
	}
}

// cachePlace lies in the job's entry itself, where Bazel writes too. A job's copy of a
// cache would not save the devices, FIFOs and sockets of a tree.
func cachePlace() string {
	entries, _ := filepath.Glob(fmt.Sprintf("%s/v1/%s-*-%d", os.Getenv("STEPSHIM_CACHE"), os.Getenv("STEPSHIM_CACHE_SCOPE"), os.Getuid()))
	if own := os.Getenv("GOCACHE"); own != "" || len(entries) == 0 {
		return own
	}
	return entries[0] + "/litter"
}

func (j *job) pause() {
	fmt.Println(script.Paused)
	<-j.resume
}

func (j *job) checkSecret() {
	if !j.Private {
		return
	}
	value, err := os.ReadFile(os.Getenv(script.Secret + "_FILE"))
	if must(err); string(value) != j.tag || os.Getenv(script.Secret) != "" {
		must(fmt.Errorf("read $%s_FILE: it holds %q, and the variable %q", script.Secret, value, os.Getenv(script.Secret)))
	}
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "soakjob:", err)
		os.Exit(1)
	}
}
