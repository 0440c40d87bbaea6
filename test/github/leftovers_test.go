package github_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// The fault campaign checks, for each kind of leftover, that doctor fails exactly when the next job does.

// NilFoundation/zkLLVM#317
func TestOnlyACancelledJobsOwnLocksAreRemoved(t *testing.T) {
	t.Parallel()
	const git = `git() { command git -c user.name=ci -c user.email=ci@example.com -c protocol.file.allow=always "$@"; }` + "\n"
	for name, r := range map[string]*lab.Runner{"control": plain(t), "installed": installed(t)} {
		hostJob(t, r, git+`git init -q ~/lib; cd ~/lib; touch file; git add file; git commit -qm one; cd -
			git init -q .; git submodule -q add ~/lib sub; touch .git/refs/older.lock`)
		j := r.StartJob(lab.JobOptions{})
		step := j.Start(lab.Step{Run: "touch .git/modules/sub/index.lock Cargo.lock; echo ready; exec sleep 1d"})
		step.WaitLine("ready")
		step.Cancel()
		end(t, j)

		j = r.StartJob(lab.JobOptions{})
		lab.Equal(t, name+": the update passes", j.Run(git+"git submodule update --force").Status == 0, name != "control")
		j.Must("ls Cargo.lock .git/refs/older.lock")
		end(t, j)
	}
}

// apache/airflow#14349
func TestDoctorSaysWhatUsesTheDiskAndItsCuresFreeIt(t *testing.T) {
	t.Parallel()
	r := install(t, lab.NewRunner(t, lab.NewEngine(t, lab.EngineOptions{})))
	hostJob(t, r, `head -c 3M /dev/zero | tee big >"$RUNNER_TOOL_CACHE/big"
		docker run --network none -v /data `+busybox(r)+` sh -c 'head -c 2000000 /dev/zero | tee /data/big >/big'`)
	usage := func() (bytes map[string]int, cures []string) {
		var said report
		must(t, json.Unmarshal([]byte(ctl(t, r, 1, "doctor", "--json", "--min-free", "100%", r.Dir)), &said))
		bytes = map[string]int{}
		for _, c := range said.Checks {
			if kind, _, _ := strings.Cut(c.Summary, ":"); c.Topic == "usage" && c.Cure != "" {
				bytes[kind], cures = c.Bytes, append(cures, strings.Split(c.Cure, "`")[1])
			}
		}
		return bytes, cures
	}
	lacks(t, ctl(t, r, 0, "doctor", "--min-free", "1MB", r.Dir), "usage")
	before, cures := usage()
	for _, cure := range cures {
		exits(t, r.Run("sh", "-ec", cure), 0)
	}
	after, _ := usage()
	for _, kind := range []string{"containers", "images", "volumes", "_work/app", "_work/_tool"} {
		lab.Equal(t, fmt.Sprint(kind, " went from ", before[kind], " to ", after[kind]), before[kind]-after[kind] > 1<<20, true)
	}
	has(t, ctl(t, r, 2, "doctor", "--min-free", "150%", r.Dir), "from 0% to 100%")
}

func TestDoctorWarnsWellBeforeADiskIsFull(t *testing.T) {
	t.Parallel()
	r := installed(t)
	must(t, unix.Mount("tmpfs", r.Work, "tmpfs", 0, "size=150m,uid=1001,gid=1001,mode=755"))
	t.Cleanup(func() { must(t, unix.Unmount(r.Work, unix.MNT_DETACH)) })
	lacks(t, r.Run(lab.Ctl(t), "doctor", r.Dir).Stdout, "the disk of "+r.Work)
	exits(t, r.Run("fallocate", "-l", "60M", r.Work+"/ballast"), 0)
	has(t, ctl(t, r, 1, "doctor", r.Dir), "the disk of "+r.Work+" is running out", "docker image prune")
}

func TestVersionsAreShown(t *testing.T) {
	t.Parallel()
	a, b := installed(t), plain(t)
	version := strings.Fields(ctl(t, a, 0, "--version"))[2]
	exits(t, b.Run(lab.Cached(t, "released/f0ee86d/stepshimctl"), "install", "github", b.Dir), 0)
	has(t, ctl(t, a, 0, "doctor", b.Dir), "version devel, and this program is another build, "+version)

	said := ctl(t, b, 0, "install", "github", b.Dir)
	has(t, said, "Installed stepshim "+version)
	lab.Equal(t, "lines in\n"+said, strings.Count(said, "\n"), 2)
	hostJob(t, b, "true")
	hostJob(t, a, "true")
	for i, job := range logged(t, a, 2, b.Dir) {
		lab.Equal(t, "a job's runner and version", job.Runner+" "+job.Version, []string{b.Dir, a.Dir}[i]+" "+version)
	}
	has(t, ctl(t, a, 2, "log", a.Dir, a.Home, b.Dir), "RUNNER", a.Dir, b.Dir, version, "not a runner's directory")
}

func TestDoctorChecksTheOperatorsSettings(t *testing.T) {
	t.Parallel()
	r := plain(t)
	addHook(t, r, "STARTED", "true")
	ctl(t, install(t, r), 0, "doctor", r.Dir)
	write(t, r.Home+"/STARTED.sh", absent)
	has(t, ctl(t, r, 1, "doctor", r.Dir), "your own hook would fail every job", "STARTED.sh")
	j, err := r.TryJob(lab.JobOptions{})
	lab.Equal(t, "the job fails", err != nil, true)
	must(t, j.End())

	r = installed(t)
	addEnv(t, r, "ACTIONS_RUNNER_CONTAINER_HOOKS=/opt/hooks/index.js")
	said := ctl(t, r, 0, "doctor", r.Dir)
	has(t, said, "umask 0000, and so have the steps that container hooks start")
	lacks(t, said, "0022")
	addEnv(t, r, "STEPSHIM_DISABLE=1")
	has(t, ctl(t, r, 1, "doctor", r.Dir), "STEPSHIM_DISABLE set")
}

// woodpecker-ci/plugin-git#322
func TestDoctorNotesAWorldWritableClone(t *testing.T) {
	t.Parallel()
	r := installed(t)
	hostJob(t, r, `docker run --rm --network none -v "$PWD:/src" `+busybox(r)+` sh -c 'umask 0; mkdir -p /src/pkg/DEBIAN'`)
	_, note, _ := strings.Cut(ctl(t, r, 0, "doctor", r.Dir), "any user can write 2 directories")
	exits(t, r.Run("sh", "-ec", strings.Split(note, "`")[1]), 0)
	lacks(t, ctl(t, r, 0, "doctor", r.Dir), "any user can write")
}

func TestAMountThatTheProjectListsIsNoFinding(t *testing.T) {
	t.Parallel()
	r := installed(t)
	hostJob(t, r, "true")
	lab.Bind(t, lab.Dir(t, lab.UID), r.Work+"/app/app/data")
	has(t, ctl(t, r, 1, "repair", r.Dir), "sudo umount")
	write(t, r.Work+"/app/app/.stepshim-keep", "data\n")
	ctl(t, r, 0, "doctor", r.Dir)
}
