package github_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// third is a user who is neither root nor the runner.
const third = 1234

// withUser returns an image whose USER is that user, who is also in a second group.
func withUser(r *lab.Runner, base lab.Base) string {
	return r.Engine.Derive(r.Engine.Image(base), "USER node",
		lab.File{Path: "/etc/passwd", Content: "root:x:0:0::/root:/bin/sh\nnode:x:1234:1235::/home/node:/bin/sh\n"},
		lab.File{Path: "/etc/group", Content: "root:x:0:\nnode:x:1235:\nvideo:x:44:node\n"})
}

func asUser(r *lab.Runner, uid int) lab.JobOptions {
	return lab.JobOptions{Image: busybox(r), Options: fmt.Sprint("--user ", uid)}
}

const (
	// recheckout does what actions/checkout does to the last job's files, and then builds.
	recheckout = `git init -q -b main
git clean -ffdxq
git reset -q --hard
echo "$GITHUB_RUN_ID" >>tracked
git add tracked
git -c user.name=ci -c user.email=ci@example.com commit -qm "$GITHUB_RUN_ID"
mkdir -p build/deep; touch build/deep/output
git rev-list --count HEAD`

	// edit changes the files that the last writer left in the workspace, and replace does the same
	// without writing to any of them.
	edit    = "mkdir -p src; id -u >>src/writers\n" + rebuild
	replace = "mkdir -p src; (cat src/writers 2>/dev/null || true; id -u) >src/new; mv -f src/new src/writers\n" + rebuild
	rebuild = "rm -rf build; mkdir -p build/deep; touch build/deep/output\n"

	// addTool installs a version beside those that are there, as the setup-* actions do.
	addTool = `mkdir -p "$RUNNER_TOOL_CACHE/node/$GITHUB_RUN_ID/x64" "$RUNNER_TOOL_CACHE/tool-$GITHUB_RUN_ID"
touch "$RUNNER_TOOL_CACHE/node/$GITHUB_RUN_ID/x64.complete"
`
	// commands writes $SAID to each command file, and prints their names.
	commands = `for file in "$GITHUB_ENV" "$GITHUB_OUTPUT" "$GITHUB_PATH" "$GITHUB_STATE" "$GITHUB_STEP_SUMMARY"; do
	echo "HEARD=$SAID" >>"$file"; basename "$file"
done
mkdir -p "$RUNNER_TEMP/$SAID"`
)

// wantCommandsRead runs commands in step, and reads the files as the runner.
func wantCommandsRead(t *testing.T, r *lab.Runner, j *lab.Job, step lab.Step, said string) {
	t.Helper()
	step.Env = map[string]string{"SAID": said}
	args := []string{}
	for name := range strings.FieldsSeq(quiet(t, j, step)) {
		args = append(args, r.Temp+"/_runner_file_commands/"+name)
	}
	lab.Equal(t, "the command files", exits(t, r.Run("cat", args...), 0), strings.Repeat("HEARD="+said+"\n", 5))
	lab.Equal(t, "the next step's variable", j.Must("echo $HEARD"), said)
}

func wantNoneWorldWritable(t *testing.T, top string) {
	t.Helper()
	for path, entry := range lab.Snapshot(t, top) {
		if entry.Mode&0o002 != 0 && entry.Mode&unix.S_IFMT != unix.S_IFLNK {
			t.Errorf("%s is world-writable: %v", path, entry)
		}
	}
}

// writable lists what uid may write at or below top, by any means that the kernel knows.
func writable(t *testing.T, uid int, top string) (paths []string) {
	t.Helper()
	for rel := range lab.Snapshot(t, top) {
		if lab.As(uid, func() error { return unix.Faccessat2(unix.AT_FDCWD, top+"/"+rel, unix.W_OK, unix.AT_EACCESS) }) == nil {
			paths = append(paths, rel)
		}
	}
	return paths
}

func wantAccessGone(t *testing.T, top string) {
	t.Helper()
	lab.Equal(t, "what the user can write", strings.Join(writable(t, third, top), " "), "")
	lab.Equal(t, "not handed back", strings.Join(lab.NotHandedBack(t, top, lab.UID), ", "), "")
}

func TestImageUserAlternatesWithRoot(t *testing.T) {
	t.Parallel()
	r := installed(t)
	root, node := lab.JobOptions{Image: r.Engine.Image(lab.Debian)}, lab.JobOptions{Image: withUser(r, lab.Debian)}
	for i, options := range []lab.JobOptions{root, node, root, node, {Image: root.Image, Options: "--user 1234"}} {
		j := r.StartJob(options)
		lab.Equal(t, "commits", quiet(t, j, lab.Step{Run: addTool + recheckout}), fmt.Sprint(i+1))
		end(t, j)
		wantAccessGone(t, r.Work)
	}

	control := plain(t)
	j := control.StartJob(node)
	j.Do(lab.Step{Host: true, Run: recheckout})
	has(t, j.Run("git status").Stderr, "dubious ownership")
	has(t, j.Run(recheckout).Stderr, "Permission denied")
	end(t, j)
}

func TestUserKeepsItsIDsAndWritesWhatStepsDo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options func(*lab.Runner) lab.JobOptions
		ids     string
	}{
		"USER":   {func(r *lab.Runner) lab.JobOptions { return lab.JobOptions{Image: withUser(r, lab.Busybox)} }, "1234 1235 44"},
		"--user": {func(r *lab.Runner) lab.JobOptions { return asUser(r, third) }, "1234 0"},
	} {
		besideControl(t, name, func(t *testing.T, s *site) {
			write(t, s.Work+"/app/app/src/writers", "")
			write(t, s.Tool+"/node/18/x64.complete", "")
			j := s.StartJob(c.options(s.Runner))
			lab.Equal(t, "the user and its groups", j.Must("echo $(id -u) $(id -G)"), c.ids)
			if s.cured {
				quiet(t, j, lab.Step{Run: edit + addTool})
				wantCommandsRead(t, s.Runner, j, lab.Step{Run: commands}, "first")
				wantCommandsRead(t, s.Runner, j, lab.Step{Run: commands}, "second")
				wantNoneWorldWritable(t, s.Work)
				lab.Equal(t, "what a fourth user can write", strings.Join(writable(t, 4321, s.Work), " "), "")
			} else {
				for _, script := range []string{edit, addTool, commands} {
					has(t, j.Run(script).Stderr, "Permission denied")
				}
			}
			end(t, j)
			wantAccessGone(t, j.Workspace)
			lab.Equal(t, "the group of _temp", lab.Snapshot(t, s.Temp)["."].GID, lab.UID)
		})
	}
}

// Other runners may be using such a cache, so the user has there what it has without stepshim.
func TestUserIsNotGivenAToolCacheOutsideTheWorkFolder(t *testing.T) {
	t.Parallel()
	besideControl(t, "it can only read", func(t *testing.T, s *site) {
		tools := lab.Dir(t, lab.UID)
		write(t, tools+"/node/18/x64/bin", "old")
		addEnv(t, s.Runner, "RUNNER_TOOL_CACHE="+tools)
		before := lab.Snapshot(t, tools)
		j := s.StartJob(asUser(s.Runner, third))
		result := j.Run("cat $RUNNER_TOOL_CACHE/node/18/x64/bin\n" + addTool)
		lab.Equal(t, "the old version", result.Stdout, "old")
		has(t, result.Stderr, "Permission denied")
		end(t, j)
		unchanged(t, before, tools)
	})
}

func TestUsersAccessEndsWithAKilledJob(t *testing.T) {
	t.Parallel()
	for name, kill := range map[string]func(*testing.T, *lab.Runner, *lab.Job){
		"worker": killWorker,
		"worker and watcher": func(t *testing.T, r *lab.Runner, j *lab.Job) {
			killService(t, r, j)
			end(t, r.StartJob(lab.JobOptions{Repo: "acme/other"}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := installed(t)
			j := r.StartJob(asUser(r, third))
			j.Must(edit + addTool + commands + "; touch ~/file")
			has(t, strings.Join(writable(t, third, r.Work), " "), "app/app/src/writers", "_tool/node", "_runner_file_commands")
			kill(t, r, j)
			wantAccessGone(t, r.Work)
		})
	}
}

func TestActionWithAUser(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options func(*lab.Runner) lab.JobOptions
		writers string
	}{
		"in a host job":       {func(*lab.Runner) lab.JobOptions { return lab.JobOptions{} }, "1001 1234 1001 1234"},
		"beside root":         {inBusybox, "0 1234 0 1234"},
		"beside another user": {func(r *lab.Runner) lab.JobOptions { return asUser(r, 4321) }, "4321 1234 4321 1234"},
		"beside its own user": {func(r *lab.Runner) lab.JobOptions { return asUser(r, third) }, "1234 1234 1234 1234"},
	} {
		besideControl(t, name, func(t *testing.T, s *site) {
			image := withUser(s.Runner, lab.Busybox)
			j := s.StartJob(c.options(s.Runner))
			if !s.cured {
				has(t, j.Do(action(image, replace)).Stderr, "Permission denied")
				end(t, j)
				return
			}
			for range 2 {
				quiet(t, j, lab.Step{Run: replace})
				lab.Equal(t, "the action's groups", quiet(t, j, action(image, replace+"touch ~/file; id -G")), "1235 44")
			}
			wantCommandsRead(t, s.Runner, j, action(image, commands), "action")
			wantCommandsRead(t, s.Runner, j, lab.Step{Run: commands}, "step")
			lab.Equal(t, "writers", j.Must("echo $(cat src/writers)"), c.writers)
			wantNoneWorldWritable(t, s.Work)
			end(t, j)
			wantAccessGone(t, j.Workspace)
			wantAccessGone(t, s.Temp)
		})
	}
}

// Without stepshim, this engine's umask opens root's directories to everyone.
func TestActionWithAUserWritesInARootStepsDirectory(t *testing.T) {
	t.Parallel()
	besideControl(t, "in a job container", func(t *testing.T, s *site) {
		j := s.StartJob(inBusybox(s.Runner))
		j.Must("mkdir reports")
		quiet(t, j, action(withUser(s.Runner, lab.Busybox), "touch reports/lint"))
		lab.Equal(t, "the directory's owner", j.Must("stat -c %u reports"), "0")
		end(t, j)
	})
}

func TestActionWithAUserRunsGit(t *testing.T) {
	t.Parallel()
	besideControl(t, "over a host step's checkout", func(t *testing.T, s *site) {
		j := s.job()
		j.Must(recheckout)
		if result := j.Do(action(withUser(s.Runner, lab.Debian), "git status -s; touch new; git add new")); s.cured {
			exits(t, result, 0)
			lab.Equal(t, "what the action has added", j.Must("git diff --cached --name-only"), "new")
			lab.Equal(t, "commits", j.Must(recheckout), "2")
		} else {
			has(t, result.Stderr, "dubious ownership")
		}
		end(t, j)
	})
}

func TestOnlyAThirdUserCostsAChangeOfOwner(t *testing.T) {
	t.Parallel()
	r := installed(t)
	write(t, r.Work+"/app/app/src/file", "")
	write(t, r.Tool+"/node/18/x64.complete", "")
	for _, uid := range []int{0, lab.UID, third} {
		workspace, tools := lab.Snapshot(t, r.Work+"/app"), lab.Snapshot(t, r.Tool)
		j := r.StartJob(asUser(r, uid))
		j.Must("true")
		quiet(t, j, action(r.Engine.Derive(busybox(r), fmt.Sprint("USER ", uid)), "true"))
		end(t, j)
		lab.Equal(t, fmt.Sprint("the workspace changed for UID ", uid), len(workspace.Diff(lab.Snapshot(t, r.Work+"/app"))) > 0, uid == third)
		lab.Equal(t, fmt.Sprint("the tools changed for UID ", uid), len(tools.Diff(lab.Snapshot(t, r.Tool))) > 0, uid == third)
	}
}

func TestUserIsNotGivenWhatIsExcluded(t *testing.T) {
	t.Parallel()
	r := installed(t)
	write(t, r.Work+"/app/app/data/file", "")
	before := lab.Snapshot(t, r.Work+"/app/app/data")
	options := asUser(r, third)
	options.ContainerEnv = map[string]string{"STEPSHIM_EXCLUDE": "data"}
	j := r.StartJob(options)
	j.Must(edit)
	quiet(t, j, action(r.Engine.Derive(busybox(r), "USER 4321"), replace))
	end(t, j)
	unchanged(t, before, j.Workspace+"/data")
}

func TestUserOnAFilesystemWithoutACLs(t *testing.T) {
	t.Parallel()
	work := lab.Dir(t, lab.UID)
	must(t, unix.Mount("none", work, "ramfs", 0, "mode=755"))
	must(t, os.Chown(work, lab.UID, lab.UID))
	r := plain(t)
	r.UseWorkFolder(work)
	j := r.StartJob(asUser(r, third))
	has(t, j.Run(edit).Stderr, "Permission denied")
	end(t, j)
	must(t, os.Remove(r.Actions)) // Docker made it, as root

	j = install(t, r).StartJob(asUser(r, third))
	quiet(t, j, lab.Step{Run: edit + addTool + "touch ~/file"})
	wantCommandsRead(t, r, j, lab.Step{Run: commands}, "step")
	has(t, exits(t, j.Do(action(r.Engine.Derive(busybox(r), "USER 4321"), replace+commands)), 0), "HOME", "ACL", "not supported")
	quiet(t, j, lab.Step{Run: replace})
	wantNoneWorldWritable(t, work)
	end(t, j)
	wantClean(t, r)
	wantAccessGone(t, work)
}

func TestRunnerKeepsItsAccessToWhatIsLent(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(lab.JobOptions{})
	j.Must("mkdir logs; touch logs/app.log; (umask 077; touch private)")
	step := j.Start(action(withUser(r, lab.Busybox), "touch report; echo ready; until test -e logs/done; do sleep 0.1; done"))
	step.WaitLine("ready")
	exits(t, r.Run("sh", "-ec", `cd "$0"; echo line >>logs/app.log; touch logs/done`, j.Workspace), 0)
	step.Must()
	lab.Equal(t, "the modes afterwards", j.Must(`echo $(stat -c %a logs logs/app.log private "$RUNNER_TEMP")`), "755 644 600 755")
	end(t, j)
}
