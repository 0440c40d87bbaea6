package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"

	"stepshim/test/lab"
)

// A leftover is what one job leaves to the next, apart from files of other users.
type leftover struct {
	name string
	// leave is a step, which is cancelled once it prints "ready". need is a later job's step that it would break.
	leave, need string
	// stays says that stepshim must not remove it. named is then part of what the logs must say, if they can know.
	stays bool
	named string
}

const (
	runNamed = `docker run --network=none --name "$NAME" `
	newLock  = `git init -q .; touch .git/index.lock; `
	useGit   = `git init -q .; git add -A`
	holdLock = `exec 9>"$LOCK"; flock 9; exec env -i setsid --fork sleep 1d >/dev/null 2>&1`
	takeLock = `flock --nonblock "$LOCK" true`
	emptyIt  = `find . -mindepth 1 -delete`
)

var leftovers = []leftover{
	{name: "nothing", leave: `docker run --rm --network=none -v "$PWD:/src" "$IMAGE" build /src`, need: emptyIt},
	{name: "a mount", leave: `mkdir "a mount"; sudo mount -t tmpfs none "a mount"`, need: emptyIt, stays: true, named: "sudo umount"},
	{name: "a read-only workspace", leave: `sudo mount --bind -o ro "$PWD" "$PWD"`, need: "touch file", stays: true, named: "sudo umount"},
	{name: "an immutable file", leave: `touch file; sudo chattr +i file`, need: emptyIt, stays: true},
	{name: "a cancelled job's lock", leave: newLock + `echo ready; exec sleep 1d`, need: useGit},
	{name: "a finished job's lock", leave: newLock, need: useGit, stays: true},
	{name: "the runner's process", leave: holdLock, need: takeLock, stays: true, named: "run `kill "},
	{name: "root's process", leave: `sudo LOCK="$LOCK" sh -ec '` + holdLock + `'`, need: takeLock, stays: true, named: "run `sudo kill "},
	{name: "a cancelled job's container", leave: runNamed + `-v "$PWD:/src" "$IMAGE" serve /src`, need: runNamed + `--rm "$IMAGE" true`},
	{name: "a failed job's exited container", leave: runNamed + `"$IMAGE" false`, need: runNamed + `--rm "$IMAGE" true`, stays: true, named: "run `docker rm "},
	{name: "a failed job's service", leave: runNamed + `-d "$IMAGE" sleep 1d; false`, need: runNamed + `--rm "$IMAGE" true`, stays: true},
	{
		name: "a deployment's data", need: emptyIt, stays: true, named: "which a checkout may be unable to clean",
		leave: runNamed + `-d -v "$PWD/data:/data" "$IMAGE" sleep 1d; docker exec "$NAME" build /data`,
	},
}

// A patient is a runner on which no fault strikes, so that doctor has nothing to find but leftovers.
type patient struct {
	*lab.Runner
	t   lab.T
	env map[string]string
}

// checkDoctor has jobs leave things, each kind equally often and in a seeded order. Doctor must exit 1
// before exactly those jobs that then fail, and 0 once its cures have been run.
func checkDoctor(t lab.T, seed uint64, rounds int) (violations []string) {
	e := lab.Default(t) // It is the one that sudo reaches.
	lab.AllowSudo(t)
	p := patient{lab.NewRunner(t, e), t, map[string]string{"IMAGE": e.Workload(), "NAME": e.Name(), "LOCK": lab.Dir(t, lab.UID) + "/lock"}}
	lab.WriteFile(t, lab.UID, p.env["LOCK"], "", 0o644)
	lab.Start(t, p.Command(lab.Ctl(t), "install", "github", p.Dir)).Must()
	for _, n := range rand.New(rand.NewPCG(seed, 0)).Perm(rounds) {
		l := leftovers[n%len(leftovers)]
		if err := p.round(l); err != nil {
			violations = append(violations, fmt.Sprintf("After %s: %v", l.name, err))
		}
	}
	return violations
}

func (p patient) round(l leftover) error {
	p.job(l.leave)
	cures, report := p.doctor()
	log := lab.ReadLog(p.t, p.Run(lab.Ctl(p.t), "log", "--json", p.Dir))
	passed, said := p.job(l.need)
	switch logged := strings.Join(log[len(log)-1].Leftovers, "\n"); {
	case passed == l.stays, passed != (report.Status == 0):
		return fmt.Errorf("the next job passed: %t; doctor: %v", passed, report)
	case !strings.Contains(said, l.named), !strings.Contains(logged, l.named):
		return fmt.Errorf("want %q in the next job's log and in stepshim's:\n%s\n%s", l.named, said, logged)
	}
	for _, cure := range cures {
		lab.Start(p.t, p.Command("sh", "-ec", cure)).Must()
	}
	_, report = p.doctor()
	if passed, said = p.job(l.need + "\n" + emptyIt); !passed || report.Status != 0 {
		return fmt.Errorf("after %q, the next job passed: %t; %s\ndoctor: %v", cures, passed, said, report)
	}
	return nil
}

func (p patient) job(script string) (passed bool, log string) {
	j := p.StartJob(lab.JobOptions{Env: p.env})
	step := j.Start(lab.Step{Run: script})
	if step.Says("ready") {
		step.CancelAtOnce()
	} else {
		passed = step.Wait().Status == 0
	}
	must(p.t, j.End())
	return passed, j.Log()
}

var quoted = regexp.MustCompile("`([^`]+)`")

// doctor returns the commands that cure its findings.
func (p patient) doctor() (cures []string, result lab.Result) {
	result = p.Run(lab.Ctl(p.t), "doctor", "--json", "--min-free", "0", p.Dir)
	var report struct {
		Checks []struct{ Status, Cure string }
	}
	must(p.t, json.Unmarshal([]byte(result.Stdout), &report))
	commands := strings.NewReplacer("stepshimctl repair", lab.Ctl(p.t)+" repair .", "stepshimctl job end", "true")
	for _, check := range report.Checks {
		for _, found := range quoted.FindAllStringSubmatch(check.Cure, -1) {
			if check.Status == "finding" {
				cures = append(cures, commands.Replace(found[1]))
			}
		}
	}
	return cures, result
}
