package github_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// plantFor makes a directory with a file in it, both of which belong to uid.
func plantFor(t *testing.T, uid int, dir string) {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(dir+"/file", nil, 0o644), os.Chown(dir, uid, uid), os.Chown(dir+"/file", uid, uid)))
}

// ownersIn gives the UID of each name in dir.
func ownersIn(t *testing.T, dir string, names ...string) string {
	t.Helper()
	return lab.Start(t, lab.Command(0, "sh", append([]string{"-ec", `cd "$0"; echo $(stat -c %u "$@")`, dir}, names...)...)).Must()
}

func TestEverythingInTheJobsDirectoriesGoesBack(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(lab.JobOptions{})
	j.Must("true")
	end(t, j)
	for _, dir := range []string{j.Workspace, r.Tool} {
		plantFor(t, 0, dir+"/old-roots")
		plantFor(t, 999, dir+"/old-others")
	}
	j = r.StartJob(inBusybox(r))
	j.Must(`for dir in . "$RUNNER_TOOL_CACHE"; do mkdir "$dir/roots" "$dir/others"; chown 999 "$dir/others"; done`)
	end(t, j)
	wantClean(t, r)
}

func TestActionHandsBackOnlyWhatChangedWhileItRan(t *testing.T) {
	t.Parallel()
	for name, uid := range map[string]int{"root": 0, "the runner": lab.UID, "a third user": third} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := installed(t)
			j := r.StartJob(lab.JobOptions{})
			sudo(t, j, "install -m 4755 /bin/true sandbox; install -d -o 999 -m 700 data; install -o 999 /dev/null data/rows")
			quiet(t, j, action(r.Engine.Derive(busybox(r), fmt.Sprint("USER ", uid)), "mkdir report; touch report/file"))
			lab.Equal(t, "in mid-job", j.Must("echo $(stat -c %u:%a sandbox data report report/file)"), "0:4755 999:700 1001:755 1001:644")
			lab.Equal(t, "the file in the other user's directory", ownersIn(t, j.Workspace, "data/rows"), "999")
			end(t, j)
			wantClean(t, r)
		})
	}
}

func TestActionHandsBackAnOlderFileThatItTook(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(lab.JobOptions{})
	j.Must("mkdir src; touch src/file")
	quiet(t, j, action(busybox(r), "chown -R 0:0 ."))
	j.Must("echo more >>src/file; rm -r src")
	end(t, j)
}

const accessACL, defaultACL = "system.posix_acl_access", "system.posix_acl_default"

// letRead gives a fourth user read access through an ACL, in the kernel's encoding.
func letRead(t *testing.T, path, attr string) {
	t.Helper()
	const owner, user, group, mask, other, noID = 1, 2, 4, 16, 32, 1<<32 - 1
	acl, err := binary.Append([]byte{2, 0, 0, 0}, binary.LittleEndian, []struct {
		Tag, Permissions uint16
		ID               uint32
	}{{owner, 7, noID}, {user, 4, 4321}, {group, 5, noID}, {mask, 5, noID}, {other, 0, noID}})
	must(t, errors.Join(err, unix.Setxattr(path, attr, acl, 0)))
}

// allButUID describes the mode, group and ACLs of each name in dir.
func allButUID(dir string, names []string) (lines []string) {
	for _, name := range names {
		var st unix.Stat_t
		err := unix.Lstat(dir+"/"+name, &st)
		text := fmt.Sprintf("%s: mode %o, group %d, error %v", name, st.Mode, st.Gid, err)
		for _, attr := range []string{accessACL, defaultACL} {
			value := make([]byte, 256)
			if n, err := unix.Lgetxattr(dir+"/"+name, attr, value); err == nil {
				text += fmt.Sprintf(", %s %x", attr, value[:n])
			}
		}
		lines = append(lines, text)
	}
	return lines
}

// furnish fills a workspace with the runner's entries of many modes, groups and ACLs, and returns their names.
func furnish(t *testing.T, r *lab.Runner) (workspace string, names []string) {
	t.Helper()
	workspace = r.Work + "/app/app"
	exits(t, r.Run("sh", "-ec", `mkdir -p "$0"; cd "$0"; touch key script served with-acl setuid; ln -s key link
		mkdir -m 700 private; mkdir -m 2775 setgid; mkdir inheriting; chmod 600 key; chmod 4755 setuid`, workspace), 0)
	must(t, errors.Join(os.Chown(workspace+"/served", -1, 33), os.Chown(workspace+"/setgid", -1, 33)))
	letRead(t, workspace+"/with-acl", accessACL)
	letRead(t, workspace+"/inheriting", defaultACL)
	return workspace, append(lab.List(t, workspace), ".")
}

func wantSameButUID(t *testing.T, when string, got, want []string) {
	t.Helper()
	for i, shown := 0, 0; i < len(want) && shown < 10; i++ {
		if got[i] != want[i] {
			t.Errorf("%s:\n got %s\nwant %s", when, got[i], want[i])
			shown++
		}
	}
}

func TestOnlyTheUIDChangesForAThirdUsersJob(t *testing.T) {
	t.Parallel()
	r := installed(t)
	workspace, names := furnish(t, r)
	before := allButUID(workspace, names)
	j := r.StartJob(lab.JobOptions{Image: withUser(r, lab.Busybox)})
	lab.Equal(t, "as the job sees them", j.Must("echo $(stat -c %u:%g:%a key served)"), "1234:1001:600 1234:33:644")
	wantSameButUID(t, "in mid-job", allButUID(workspace, names), before)

	j.Must("chmod 777 script; chmod 700 served; touch new new-for-video; chgrp video new-for-video")
	names = append(names, "new", "new-for-video")
	left := allButUID(workspace, names)
	end(t, j)
	wantSameButUID(t, "afterwards", allButUID(workspace, names), left)
	wantClean(t, r)
}

func TestThirdUserThatCanWriteAlreadyIsGivenNothing(t *testing.T) {
	t.Parallel()
	r := installed(t)
	workspace, _ := furnish(t, r)
	must(t, os.Chmod(workspace, 0o777))
	before := lab.Snapshot(t, workspace)
	j := r.StartJob(asUser(r, third))
	j.Must("true")
	quiet(t, j, action(r.Engine.Derive(busybox(r), "USER 4321"), "true"))
	end(t, j)
	unchanged(t, before, workspace)
}

// killContainersOf kills each process that has the work folder mounted, sooner than the engine could.
func killContainersOf(r *lab.Runner) {
	tables, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	for _, table := range tables {
		if mounts, _ := os.ReadFile(table); strings.Contains(string(mounts), strings.TrimPrefix(r.Work, filepath.Dir(filepath.Dir(r.Dir)))) {
			_ = unix.Kill(pidOf(filepath.Dir(table)), unix.SIGKILL) // It may have exited.
		}
	}
}

// killOnceOwnedBy kills the job's containers as soon as path belongs to uid. The function that it
// returns reports whether that happened.
func killOnceOwnedBy(r *lab.Runner, path string, uid uint32) (killed func() bool) {
	stop, result := make(chan struct{}), make(chan bool, 1)
	go func() {
		for stopped := false; !stopped; {
			select {
			case <-stop:
				stopped = true
			case <-time.After(time.Millisecond):
			}
			if st := new(unix.Stat_t); unix.Lstat(path, st) == nil && st.Uid == uid {
				killContainersOf(r)
				result <- true
				return
			}
		}
		result <- false
	}()
	return func() bool { close(stop); return <-result }
}

func TestKilledJobOfAThirdUserLeavesModesGroupsAndACLs(t *testing.T) {
	t.Parallel()
	for instant, runAndKill := range map[string]func(t *testing.T, r *lab.Runner, workspace string){
		"while it is given the workspace": func(t *testing.T, r *lab.Runner, workspace string) {
			killed := killOnceOwnedBy(r, workspace+"/bulk", third)
			j, err := r.TryJob(asUser(r, third))
			if err == nil {
				j.Run("true")
			}
			lab.Equal(t, "killed", killed(), true)
			killService(t, r, j)
		},
		"in a step": func(t *testing.T, r *lab.Runner, _ string) {
			j := r.StartJob(asUser(r, third))
			j.Start(lab.Step{Run: "echo ready; sleep 1d"}).WaitLine("ready")
			killContainersOf(r)
			killService(t, r, j)
		},
		"while the workspace goes back": func(t *testing.T, r *lab.Runner, workspace string) {
			j := r.StartJob(asUser(r, third))
			j.Must("true")
			killed := killOnceOwnedBy(r, workspace+"/bulk", lab.UID)
			must(t, j.End())
			lab.Equal(t, "killed", killed(), true)
		},
	} {
		t.Run(instant, func(t *testing.T) {
			t.Parallel()
			r := installed(t)
			workspace, _ := furnish(t, r)
			lab.Generate(t, workspace+"/bulk", lab.TreeOptions{Shape: lab.NodeModules, Entries: 10000}) // This makes the walks last.
			names := append(lab.List(t, workspace), ".")
			before := allButUID(workspace, names)
			runAndKill(t, r, workspace)
			wantSameButUID(t, "after the kill", allButUID(workspace, names), before)
			j := r.StartJob(lab.JobOptions{})
			j.Must("touch key bulk")
			must(t, j.End())
			wantSameButUID(t, "after the next job", allButUID(workspace, names), before)
			wantClean(t, r)
		})
	}
}

func TestWorkspaceComesBackFromAThirdUserBesideAContainer(t *testing.T) {
	t.Parallel()
	r := installed(t)
	workspace, _ := furnish(t, r)
	j := r.StartJob(asUser(r, third))
	j.Must("touch key")
	server := r.Engine.Container("--network=none", "-v", workspace+":/src", busybox(r), "sleep", "1d")
	must(t, j.End())
	lab.Equal(t, "the container", r.Engine.State(server), "running")
	lab.Equal(t, "owners", ownersIn(t, workspace, ".", "key", "private"), "1001 1001 1001")
}

func TestWorkspaceComesBackFromAThirdUserAfterAnOutage(t *testing.T) {
	t.Parallel()
	endWithoutEngine := func(_ *testing.T, _ *lab.Runner, j *lab.Job) { _ = j.End() } // The runner cannot remove its container.
	for name, c := range map[string]struct {
		end  func(*testing.T, *lab.Runner, *lab.Job)
		cure []string
	}{
		"by the watcher": {endWithoutEngine, nil},
		"by repair":      {killService, []string{"repair"}},
		"by uninstall":   {killService, []string{"uninstall", "github"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := install(t, lab.NewRunner(t, lab.NewEngine(t, lab.EngineOptions{})))
			workspace, _ := furnish(t, r)
			j := r.StartJob(asUser(r, third))
			j.Must("touch key")
			r.Engine.Container("--network=none", "--restart=always", "-v", workspace+":/src", busybox(r), "sleep", "1d")
			r.Engine.Kill()
			c.end(t, r, j)
			r.Engine.Restart()
			r.AwaitCleanUp()
			if c.cure != nil {
				t.Log(r.Run(lab.Ctl(t), append(c.cure, r.Dir)...))
			}
			lab.Equal(t, "owners", ownersIn(t, workspace, ".", "key", "private"), "1001 1001 1001")
		})
	}
}

// sharedToolCache gives the runner a tool cache outside its work folder, which a group shares.
func sharedToolCache(t *testing.T, r *lab.Runner, mode uint32) string {
	tools := lab.Dir(t, lab.UID)
	must(t, errors.Join(os.Chown(tools, lab.UID, 5000), unix.Chmod(tools, mode)))
	addEnv(t, r, "RUNNER_TOOL_CACHE="+tools)
	return tools
}

func TestSharedToolCacheKeepsWhatIsNotTheJobs(t *testing.T) {
	t.Parallel()
	const neighbour = 1002
	for name, uid := range map[string]int{"no container": onHost, "root": 0, "a third user": third} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := plain(t)
			tools := sharedToolCache(t, r, 0o2777)
			plantFor(t, neighbour, tools+"/neighbours")
			plantFor(t, 0, tools+"/operators")
			before := allButUID(tools, []string{".", "neighbours", "operators"})
			options := lab.JobOptions{}
			if uid != onHost {
				options = asUser(r, uid)
			}
			j := install(t, r).StartJob(options)
			j.Must(`mkdir "$RUNNER_TOOL_CACHE/jobs"; touch "$RUNNER_TOOL_CACHE/jobs/file"`)
			plantFor(t, neighbour, tools+"/meanwhile")
			end(t, j)
			lab.Equal(t, "the owners of the job's tool", ownersIn(t, tools, ".", "jobs", "jobs/file"), "1001 1001 1001")
			lab.Equal(t, "those of the others", ownersIn(t, tools, "neighbours", "neighbours/file", "meanwhile", "meanwhile/file", "operators", "operators/file"),
				"1002 1002 1002 1002 0 0")
			wantSameButUID(t, "afterwards", allButUID(tools, []string{".", "neighbours", "operators"}), before)
		})
	}
}

func TestSharedToolCacheKeepsItsModeAfterAThirdUser(t *testing.T) {
	t.Parallel()
	r := plain(t)
	tools := sharedToolCache(t, r, 0o2750)
	before := allButUID(tools, []string{"."})
	j := install(t, r).StartJob(asUser(r, third))
	j.Must("true")
	end(t, j)
	wantSameButUID(t, "afterwards", allButUID(tools, []string{"."}), before)
}

func TestSettingThatNamesAMissingDirectoryOnlyWarns(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{"STEPSHIM_OUTPUT", "STEPSHIM_CACHE", "STEPSHIM_HOME"} {
		t.Run(variable, func(t *testing.T) {
			t.Parallel()
			r := installed(t)
			j := r.StartJob(lab.JobOptions{Image: busybox(r), ContainerEnv: map[string]string{variable: "/no/such/directory"}})
			said := exits(t, j.Run("touch file ~/file; umask"), 0)
			has(t, said+j.Log(), "/no/such/directory")
			has(t, said, "0022")
			must(t, j.End())
			wantClean(t, r)
		})
	}
}

// An entry of actions/cache holds the path of the home that it was saved from.
func TestFreshHomeInstallSaysThatCacheKeysMustChange(t *testing.T) {
	t.Parallel()
	r := plain(t)
	lacks(t, ctl(t, r, 0, "install", "github", r.Dir), "key")
	has(t, ctl(t, r, 0, "install", "github", "--fresh-home", r.Dir), "cache", "key")
}
