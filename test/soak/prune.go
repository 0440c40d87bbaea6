package main

import (
	"os/exec"

	"stepshim/test/lab"
)

// pruneCache empties the cache, beside the neighbours' jobs, and may be killed as it deletes.
func (j *job) pruneCache() {
	cmd, opens := exec.Command(lab.Ctl(j.t), "cache", "prune", "--max-size", "0", j.cache), 2 // the first only measures
	if j.way == control {
		cmd, opens = exec.Command("rm", "-rf", j.cache+"/"+j.name), 1
	}
	dirs := dirsOf(func(number int) bool { return number == j.Number }, j.cache)
	if !j.killPrune || len(dirs) == 0 {
		lab.Run(j.t, cmd)
		return
	}
	started := make(chan struct{})
	deleting := func(p pid) bool {
		if <-started; int(p) == cmd.Process.Pid {
			opens--
		}
		return opens == 0
	}
	defer setTrap(j.t, pick(j.random, dirs), deleting, func(p pid) { j.pruneKilled = kill(p) })()
	prune := lab.Start(j.t, cmd)
	close(started)
	prune.Wait()
}
