package github_test

import (
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// These are things that real jobs and hosts do, and that work without stepshim.

func TestARunningContainerKeepsItsData(t *testing.T) {
	r := installed(t)
	j := r.StartJob(lab.JobOptions{})
	data := j.Workspace + "/pgdata"
	must(t, os.Mkdir(data, 0o700))
	must(t, os.Chown(data, 999, 999))
	database := r.Engine.Container("--user", "999", "-v", data+":/data", busybox(r), "sleep", "inf")
	quiet(t, j, action(busybox(r), "touch out"))
	r.Engine.Must("exec", database, "touch", "/data/during")
	lab.Equal(t, "owner of the action's output", lab.Snapshot(t, j.Workspace)["out"].UID, lab.UID)
	end(t, j)
	r.Engine.Must("exec", database, "touch", "/data/after")
}

func TestAToolCacheElsewhere(t *testing.T) {
	for name, owner := range map[string]int{"the runner's": lab.UID, "the machine's": 0} {
		t.Run(name, func(t *testing.T) {
			r, tools := installed(t), lab.Dir(t, owner)
			must(t, os.RemoveAll(r.Tool))
			must(t, os.Symlink(tools, r.Tool))
			j := r.StartJob(inBusybox(r))
			quiet(t, j, lab.Step{Run: "mkdir /__w/_tool/node"})
			must(t, j.End())
			lab.Equal(t, "owner of the tool", lab.Snapshot(t, tools)["node"].UID, owner)
		})
	}
}

func TestPnpmsStoreIsHandedBack(t *testing.T) {
	r := installed(t)
	j := r.StartJob(inBusybox(r))
	quiet(t, j, lab.Step{Run: "mkdir /__w/.pnpm-store node_modules; touch /__w/.pnpm-store/f; ln /__w/.pnpm-store/f node_modules/f"})
	end(t, j)
	wantClean(t, r)
}

func TestOperatorsHookRunsWhenTheRunnerCannotBeRead(t *testing.T) {
	r := plain(t)
	write(t, r.Dir+"/gate.sh", "echo refused; exit 1")
	addEnv(t, r, "ACTIONS_RUNNER_HOOK_JOB_STARTED="+r.Dir+"/gate.sh")
	install(t, r)
	write(t, r.Dir+"/.runner", "{")
	has(t, exits(t, r.Run("bash", "-e", r.Dir+"/.stepshim/job-started.sh"), 1), "refused")
}

// The engine of a runner that is itself in a container may see only its work directory.
func TestActionRunsWhenTheEngineCannotSeeTheInstallation(t *testing.T) {
	r := installed(t)
	j := r.StartJob(lab.JobOptions{})
	step := j.Start(action(busybox(r), "cat /proc/1/comm; true"))
	step.Must()
	must(t, os.Remove(r.Dir+"/.stepshim/shim-volume"))
	// Only the wrapper has the files, in a mount namespace of its own.
	args := append([]string{"--mount", "sh", "-ec", `mount --bind "$0.moved" "$0"; exec setpriv --reuid 1001 --regid 1001 --clear-groups "$@"`, r.Dir + "/.stepshim", step.Cmd.Path}, step.Cmd.Args[1:]...)
	must(t, os.Rename(r.Dir+"/.stepshim", r.Dir+"/.stepshim.moved"))
	must(t, os.Mkdir(r.Dir+"/.stepshim", 0o755))
	cmd := lab.Command(0, "unshare", args...)
	cmd.Env = step.Cmd.Env
	lab.Equal(t, "PID 1", lab.Start(t, cmd).Must(), "stepshim")
	j.KillWorker()
}

func TestActionThatExits127RunsOnce(t *testing.T) {
	r := installed(t)
	j := r.StartJob(lab.JobOptions{})
	exits(t, j.Do(action(busybox(r), "echo ran >>runs; nosuch")), 127)
	lab.Equal(t, "runs", read(t, j.Workspace+"/runs"), "ran\n")
	end(t, j)
}

// Such a runner has the PATH of the shell that started it, which .path does not tell.
func TestRunnerThatIsNotAServiceKeepsItsPath(t *testing.T) {
	t.Parallel()
	r, tools := plain(t), lab.Dir(t, lab.UID)
	must(t, os.RemoveAll(r.Dir+"/.service"))
	path := tools + ":" + strings.TrimSpace(read(t, r.Dir+"/.path"))
	install(t, r)
	listen(t, r, "PATH="+path)
	wrapper := r.Dir + "/.stepshim/bin:"

	j := r.StartJob(lab.JobOptions{})
	has(t, j.Must("echo :$PATH"), ":"+wrapper+path+":")
	end(t, j)

	j = r.StartJob(inBusybox(r))
	image := j.Must("echo $PATH; echo /added >>$GITHUB_PATH")
	lab.Equal(t, "PATH in a job container", image, r.Engine.Must("run", "--rm", busybox(r), "sh", "-c", "echo $PATH"))
	lab.Equal(t, "after a step has added to it", j.Must("echo $PATH"), "/added:"+image)
	end(t, j)

	install(t, r)
	has(t, read(t, r.Dir+"/.env"), "PATH="+wrapper+path+"\n")
}
