package github_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// onHost stands for a job with no container in a list of users.
const onHost = -1

func withGitAs(r *lab.Runner, uid int) lab.JobOptions {
	if uid == onHost {
		return lab.JobOptions{}
	}
	return lab.JobOptions{Image: r.Engine.Image(lab.Debian), Options: fmt.Sprint("--user ", uid)}
}

func TestLaterJobsRebuildOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		runner func(*testing.T, ...string) *lab.Runner
		users  [3]int
	}{
		"control":              {plain, [3]int{0, 0, 0}},
		"root":                 {installed, [3]int{0, 0, 0}},
		"a third user":         {installed, [3]int{third, third, third}},
		"another user in turn": {installed, [3]int{0, third, onHost}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := c.runner(t)
			for i, job := range []struct{ builds, then string }{
				{"a b c", lab.ChangeOnlyContent("a")}, {"a", lab.ChangeOnlyContent("b")}, {"b", ""},
			} {
				j := r.StartJob(withGitAs(r, c.users[i]))
				lab.Equal(t, fmt.Sprint("built by job ", i+1), j.Must(lab.IncrementalBuild+job.then), job.builds)
				end(t, j)
			}
		})
	}
}

func TestGitDoesNotNoticeADockerAction(t *testing.T) {
	t.Parallel()
	const unchangedForGit = "git -c safe.directory=$PWD diff-index --quiet HEAD\n"
	besideControl(t, "a third user's that only reads", func(t *testing.T, s *site) {
		j := s.job()
		j.Must(lab.IncrementalBuild)
		sources := lab.Snapshot(t, j.Workspace)
		quiet(t, j, action(withUser(s.Runner, lab.Busybox), "cat src/*"))
		lab.Equal(t, "a source", lab.Snapshot(t, j.Workspace)["src/a"], sources["src/a"])
		lab.Equal(t, "built again", j.Must(unchangedForGit+lab.IncrementalBuild), "")
		end(t, j)
	})
	t.Run("root's that checks out", func(t *testing.T) {
		t.Parallel()
		r := installed(t)
		j := r.StartJob(lab.JobOptions{})
		quiet(t, j, action(r.Engine.Image(lab.Debian), lab.IncrementalBuild))
		lab.Equal(t, "built again", j.Must(unchangedForGit+lab.IncrementalBuild), "")
		end(t, j)
	})
}

func TestSecondJobCanUseTheClonesOfTheFirst(t *testing.T) {
	t.Parallel()
	// The workspace has more directories than a search for repositories could afford to look at.
	const clone = `export GIT_CONFIG_PARAMETERS="'user.name=ci' 'user.email=ci@example.com' 'protocol.file.allow=always'"
git init -q /tmp/origin; touch /tmp/origin/file; git -C /tmp/origin add file; git -C /tmp/origin commit -qm one
git clone -q /tmp/origin build/release/_deps/library; git clone -q /tmp/origin "$RUNNER_TOOL_CACHE/flutter"
git init -q large; cd large; mkdir $(seq 300); git submodule -q add /tmp/origin vendor/of/another/module`
	const use = `for clone in build/release/_deps/library "$RUNNER_TOOL_CACHE/flutter" large/vendor/of/another/module; do
	git -C "$clone" diff-index --quiet HEAD
done`
	besideControl(t, "as root", func(t *testing.T, s *site) {
		for _, script := range []string{clone, use} {
			j := s.StartJob(withGitAs(s.Runner, 0))
			j.Must(script)
			end(t, j)
		}
	})
}

// checkOutInSubdirectory is actions/checkout with `path: main`, and then a step that runs git there.
const checkOutInSubdirectory = "test -d main || git init -q main; git -C main status --short"

func TestSecondJobTrustsItsCheckoutWhereTheShimIsOff(t *testing.T) {
	t.Parallel()
	for where, options := range map[string]lab.JobOptions{"container.env": {ContainerEnv: switchedOff}, "env": {Env: switchedOff}} {
		besideControl(t, where, func(t *testing.T, s *site) {
			options := options
			options.Image = s.Engine.Image(lab.Debian)
			for range 2 {
				j := s.StartJob(options)
				j.Must(checkOutInSubdirectory)
				end(t, j)
			}
		})
	}
}

func useContainerHooks(t *testing.T, r *lab.Runner) {
	write(t, r.Home+"/hooks/index.js", "")
	addEnv(t, r, "ACTIONS_RUNNER_CONTAINER_HOOKS="+r.Home+"/hooks/index.js")
}

// throughContainerHooks runs a job of one step with the docker calls of GitHub's container hooks:
// https://github.com/actions/runner-container-hooks/blob/main/packages/docker/src/dockerCommands/container.ts.
// As there, the step gets the variables that the job has added to the worker's, and what the job has
// added to the PATH goes before the image's.
func throughContainerHooks(t *testing.T, r *lab.Runner, image, script string) string {
	t.Helper()
	j := r.StartJob(lab.JobOptions{})
	output := j.Start(lab.Step{Env: map[string]string{"IMAGE": image, "SCRIPT": script, "WORK": r.Work, "NAME": r.Engine.Name()}, Run: `
mkdir -p "$RUNNER_TEMP/_github_home" "$RUNNER_TEMP/_github_workflow" "$WORK/_actions"
id=$(docker create --label=6c6162 --network=none --name "$NAME" -e HOME=/github/home -e GITHUB_ACTIONS=true -e CI=true \
	-v="$WORK:/__w" -v="$RUNNER_TEMP:/__w/_temp" -v="$WORK/_actions:/__w/_actions" -v="$RUNNER_TOOL_CACHE:/__w/_tool" \
	-v="$RUNNER_TEMP/_github_home:/github/home" -v="$RUNNER_TEMP/_github_workflow:/github/workflow" \
	--entrypoint tail "$IMAGE" -f /dev/null)
docker start $id >/dev/null
workers=$(tr '\0' '\n' </proc/$PPID/environ | sed -n s/^PATH=//p)
added=$(for name in $(compgen -e); do grep -qz "^$name=" /proc/$PPID/environ || echo --env=$name; done)
images=$(docker inspect --format '{{range .Config.Env}}{{println .}}{{end}}' $id | sed -n s/^PATH=//p)
GITHUB_WORKSPACE=/__w/app/app docker exec -i --workdir=/__w/app/app $added -e "PATH=${PATH%"$workers"}$images" $id sh -ec "$SCRIPT"
docker rm --force $id >/dev/null`}).Must()
	must(t, j.End())
	return output
}

func TestSecondJobTrustsItsCheckoutUnderContainerHooks(t *testing.T) {
	t.Parallel()
	besideControl(t, "as root", func(t *testing.T, s *site) {
		useContainerHooks(t, s.Runner)
		for range 2 {
			throughContainerHooks(t, s.Runner, s.Engine.Image(lab.Debian), checkOutInSubdirectory)
		}
	})
}

func TestHostsPathStaysOutOfContainerHooks(t *testing.T) {
	t.Parallel()
	r := plain(t)
	must(t, os.RemoveAll(r.Dir+"/.service"))
	useContainerHooks(t, r)
	want := throughContainerHooks(t, r, busybox(r), "echo $PATH")
	path := lab.Dir(t, lab.UID) + ":" + strings.TrimSpace(read(t, r.Dir+"/.path"))
	listen(t, install(t, r), "PATH="+path)
	lab.Equal(t, "the step's PATH", throughContainerHooks(t, r, busybox(r), "echo $PATH"), want)
}
