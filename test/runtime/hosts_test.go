package runtime

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// These hosts hold things that are not the job's. Those that the lab cannot have are imitated.

// before returns a program that runs a script for each of its arguments, as $arg after $last, and then next.
func before(t *testing.T, next, script string) string {
	path := lab.Dir(t, 0) + "/runtime"
	lab.WriteFile(t, 0, path+".sh", fmt.Sprintf("#!/bin/sh -e\nfor arg; do\n%s\nlast=$arg\ndone\nexec %s \"$@\"\n", script, next), 0o644)
	// Copied by another process: a descriptor of ours could leak into a fork, and give ETXTBSY.
	lab.Start(t, exec.Command("install", path+".sh", path)).Must()
	return path
}

func (h *host) useAsDefault(program string) {
	lab.WriteFile(h.t, 0, h.DaemonJSON, fmt.Sprintf(`{"default-runtime": "other", "runtimes": {"other": {"path": %q}}}`, program), 0o644)
	h.Reload()
}

// staysAsItIs returns a check that nothing at or below dir has changed.
func staysAsItIs(t *testing.T, dir string) func() {
	was := lab.Snapshot(t, dir)
	return func() { t.Helper(); none(t, "changed in "+dir, was.Diff(lab.Snapshot(t, dir))) }
}

// Docker 25 and later write "rro" for a mount that is given as :ro.
func TestRecursivelyReadOnlyMountIsUntouched(t *testing.T) {
	t.Parallel()
	h, spec := newHost(t, false), lab.Dir(t, 0)+"/spec"
	h.useAsDefault(before(t, h.RuntimeDir()+"/stepshim-runtime",
		`[ "$last" != --bundle ] || { sed -i 's/"rbind","ro"/"rbind","rro"/' "$arg/config.json"; cp "$arg/config.json" `+spec+`; }`))
	tree := h.tree("a")
	lab.WriteFile(t, 0, tree+"/pg/tool", "", 0o755|os.ModeSetuid)
	job := func(mode string) string {
		return h.Container("--network=none", asJob, "-v", tree+"/pg:/data:"+mode, "-w", "/data", h.Image(lab.Busybox), "/bin/sh", "-e", "-c", "exec sleep 1d")
	}
	unchanged := staysAsItIs(t, tree)
	h.Must("rm", "--force", job("ro"))
	unchanged()
	contains(t, "the spec", read(t, spec), `"rro"`)
	h.Must("rm", "--force", job("rw"))
	lab.Equal(t, "control: owner in a writable mount", entry(t, tree, "pg/tool").UID, lab.UID)
}

func TestDatabaseUnderPlainRuncIsUntouched(t *testing.T) {
	t.Parallel()
	h := newHost(t, false)
	tree := h.tree("a")
	database := h.idle(h.tree("a/pg"), withoutRuntime)
	h.sh(database, "touch roots row; chown 999 row")
	unchanged := staysAsItIs(t, tree+"/pg")
	succeeds(t, h.run(tree, "touch other"))
	succeeds(t, h.run(tree, "touch job", asJob))
	unchanged()
	lab.Equal(t, "control: owner of the job's file", entry(t, tree, "job").UID, lab.UID)
}

func TestWorkFolderThatIsASharedDisk(t *testing.T) {
	hostWays.each(t, func(t *testing.T, w way) {
		lab.WriteFile(t, 0, w.Work+"/docker/volumes/db/row", "", 0o600)
		lab.WriteFile(t, 0, w.Work+"/swapfile", "", 0o600)
		unchanged, swap := staysAsItIs(t, w.Work+"/docker"), entry(t, w.Work, "swapfile")
		j := w.start()
		j.Must("touch out")
		check(t, j.End())
		lab.WantHandedBack(t, j.Workspace)
		lab.WriteFile(t, 0, j.Workspace+"/late", "", 0o600)
		succeeds(t, w.Run(lab.Ctl(t), "repair", w.Dir))
		lab.WantHandedBack(t, j.Workspace)
		unchanged()
		lab.Equal(t, "the swap file", entry(t, w.Work, "swapfile"), swap)
	})
}

// A runtime that notes its calls stands for a sandbox.
func TestDefaultRuntimeStillRunsEveryContainer(t *testing.T) {
	t.Parallel()
	h, calls := newPlainHost(t, false), lab.Dir(t, 0)+"/calls"
	h.useAsDefault(before(t, h.Runc(), `echo "$arg" >>`+calls))
	for range 2 { // the second is an upgrade
		succeeds(t, h.ctl("install", "runtime", "--default", "--work-dir", h.runner.Work))
	}
	h.Reload()
	job := h.idle(h.tree("a"), asJob)
	lab.Equal(t, "the job's first process", h.sh(job, "cat /proc/1/comm"), "stepshim")
	contains(t, "the sandbox's calls", read(t, calls), job)
	other := h.idle(lab.Dir(t, 0))
	contains(t, "the sandbox's calls", read(t, calls), other)
}

func TestInstallRefusesWhatDockerdHasAsAFlag(t *testing.T) {
	t.Parallel()
	e := lab.NewEngine(t, lab.EngineOptions{Flags: []string{"--default-runtime", "runc"}})
	h := &host{Engine: e, t: t, runner: lab.NewRunner(t, e)}
	install := []string{"install", "runtime", "--runc", h.Runc(), "--work-dir", h.runner.Work}
	refused := h.ctl(append(install, "--default")...)
	lab.Equal(t, "status", refused.Status, 2)
	contains(t, "the message", refused.Stderr, "has the flag --default-runtime")
	lab.Equal(t, "daemon.json", read(t, h.DaemonJSON), "{}\n")
	succeeds(t, h.ctl(install...))
	h.Restart()
	succeeds(t, h.run(h.tree("a"), "true", "--runtime=stepshim"))
}

// An exec's process file lies in a directory that others can write.
func TestFileBesideAnExecsProcessFileIsUntouched(t *testing.T) {
	t.Parallel()
	h, notes := newHost(t, false), lab.Dir(t, 0)
	h.useAsDefault(before(t, h.RuntimeDir()+"/stepshim-runtime", `[ "$last" != --process ] || { echo theirs >"$arg.new"; printf %s "$arg.new" >`+notes+`/path; }`))
	lab.Equal(t, "the exec's parent", h.sh(h.idle(h.tree("a"), asJob), "cat /proc/$PPID/comm"), "stepshim")
	lab.Equal(t, "the file", read(t, read(t, notes+"/path")), "theirs\n")
}

// An unprivileged LXC guest is a user namespace with a range of IDs to itself. No engine runs in this
// one, so the test makes the engine's calls, and writes what the container would.
func TestGuestsRootIsNotTheRunner(t *testing.T) {
	const root, runner = 100000, 100000 + lab.UID
	s, bundle := newDaemonJSON(t, "{}"), lab.Dir(t, root)
	tree := s.work + "/runner"
	check(t, errors.Join(os.Chown(s.work, root, root), os.Mkdir(tree, 0o777), os.Chown(tree, runner, runner)))
	succeeds(t, s.install())
	lab.WriteFile(t, root, bundle+"/config.json", fmt.Sprintf(`{"process": {"args": ["true"]}, "linux": {},
		"mounts": [{"destination": "/w", "source": %q, "options": ["rbind"]}]}`, tree), 0o644)
	inGuest := func(args ...string) lab.Result {
		ids := []syscall.SysProcIDMap{{HostID: root, Size: 65536}}
		cmd := exec.Command(s.top+"/etc/stepshim/stepshim-runtime", append([]string{"--root", bundle + "/state"}, args...)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{},
		}
		return lab.Run(t, cmd)
	}
	inGuest("create", "--bundle", bundle, "one") // runc refuses it, for lack of a root filesystem
	check(t, errors.Join(os.WriteFile(tree+"/made", nil, 0o600), os.Chown(tree+"/made", root, root)))
	succeeds(t, inGuest("delete", "--force", "one"))
	none(t, "not the runner's", lab.NotHandedBack(t, tree, runner))
}

// Under the AppArmor profile of Docker's snap, such a container cannot start its program.
func TestEngineThatRefusesNoNewPrivileges(t *testing.T) {
	t.Parallel()
	h := newPlainHost(t, false)
	h.useAsDefault(before(t, h.Runc(), `[ "$last" != --bundle ] || ! grep -q '"noNewPrivileges":true' "$arg/config.json" || exit 1`))
	lab.Equal(t, "control: it starts", h.run(lab.Dir(t, 0), "true", "--security-opt=no-new-privileges").Status == 0, false)
	succeeds(t, h.runner.Run(lab.Ctl(t), "install", "github", h.runner.Dir))
	j := h.runner.StartJob(lab.JobOptions{Image: h.Image(lab.Busybox), NoWipe: true})
	j.Must(litter)
	check(t, j.End())
	jobHasEnded(t, h.runner)
}

// A noexec mount stands for SELinux too: the host can run the shim, and a container cannot.
func TestJobRunsWhereAContainerCannotExecuteTheShim(t *testing.T) {
	t.Parallel()
	h := newPlainHost(t, false)
	succeeds(t, h.runner.Run(lab.Ctl(t), "install", "github", h.runner.Dir))
	image := h.Image(lab.Busybox)
	action := lab.Step{Image: image, Args: []string{"sh", "-c", "cat /proc/1/comm >>runs; true"}}
	j := h.runner.StartJob(lab.JobOptions{})
	succeeds(t, j.Do(action))
	h.useAsDefault(before(t, h.Runc(), `[ "$last" != --bundle ] || sed -i 's|/_data","options":\[|&"noexec",|' "$arg/config.json"`))
	for range 2 {
		result := j.Do(action)
		succeeds(t, result)
		contains(t, "the warning", result.Stderr, "runs without stepshim")
	}
	lab.Equal(t, "PID 1 of each run", read(t, j.Workspace+"/runs"), "stepshim\nsh\nsh\n")
	check(t, j.End())

	j = h.runner.StartJob(lab.JobOptions{Image: image, NoWipe: true})
	lab.Equal(t, "PID 1 of a job container", j.Must("cat /proc/1/comm"), "tail")
	j.Must(litter)
	check(t, j.End())
	jobHasEnded(t, h.runner)
}

func TestMappedContainerMakesNoDevice(t *testing.T) {
	t.Parallel()
	h := newHost(t, true)
	const mknod = "mknod null c 1 3"
	succeeds(t, h.run(h.tree("control"), mknod, withoutRuntime))
	tree := h.tree("a")
	contains(t, "the first process", h.run(tree, mknod).Stderr, "not permitted")
	contains(t, "an exec", h.Docker("exec", h.idle(tree, asJob), "sh", "-c", mknod).Stderr, "not permitted")
	none(t, "made", lab.List(t, tree))
}

func TestMappingFollowsTheFilesystemThatIsMountedNow(t *testing.T) {
	t.Parallel()
	h := newHost(t, true)
	tree := h.tree("a")
	lab.Equal(t, "owner through the mapping", succeeds(t, h.run(tree, "stat -c %u .")), "0")
	check(t, errors.Join(unix.Mount("none", tree, "ramfs", 0, ""), os.Chown(tree, lab.UID, lab.UID)))
	lab.Equal(t, "owner on ramfs", succeeds(t, h.run(tree, "touch made; stat -c %u .", asJob)), "1001")
	lab.WantHandedBack(t, tree)
}
