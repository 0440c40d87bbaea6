package github_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// summary is the JSON of install, uninstall and repair.
type summary struct {
	Changed bool
	Results []struct {
		Target, Error string
		Changed       bool
		Restart       bool `json:"restart_needed"`
	}
}

func rollOut(t *testing.T, r *lab.Runner, status int, args ...string) (said summary) {
	t.Helper()
	result := r.Run(lab.Ctl(t), append(args, "--json")...)
	exits(t, result, status)
	must(t, json.Unmarshal([]byte(result.Stdout), &said))
	return said
}

func (s summary) String() (text string) {
	for _, result := range s.Results {
		switch {
		case result.Error != "":
			text += "failed "
		case result.Changed:
			text += "changed "
		default:
			text += "ok "
		}
	}
	return fmt.Sprint(text, "-> ", s.Changed)
}

func TestRollOutGoesOnPastARunnerThatFails(t *testing.T) {
	t.Parallel()
	a, b := installed(t), plain(t)
	poison(t, b)
	for _, c := range []struct{ command, want string }{
		{"install github --dry-run", "ok failed changed -> true"},
		{"install github", "ok failed changed -> true"},
		{"install github", "ok failed ok -> false"},
		{"repair", "ok failed changed -> true"},
		{"repair", "ok failed ok -> false"},
		{"uninstall github", "changed failed changed -> true"},
		{"uninstall github", "ok failed ok -> false"},
	} {
		said := rollOut(t, a, 2, append(strings.Fields(c.command), a.Dir, a.Home, b.Dir)...)
		lab.Equal(t, c.command, said.String(), c.want)
		lab.Equal(t, "the last target", said.Results[2].Target, b.Dir)
	}
	wantClean(t, b)
	has(t, ctl(t, a, 2, "install", "github", a.Home, b.Dir), "== "+b.Dir, "Restart the runner", "no .runner file")
}

func TestChangedIsTrueOnlyIfSomethingChanged(t *testing.T) {
	t.Parallel()
	r, cache := plain(t), lab.Dir(t, lab.UID)+"/cache"
	changed := func() bool {
		return rollOut(t, r, 0, "install", "github", "--fresh-home", "--cache", cache, r.Dir).Changed
	}
	lab.Equal(t, "at first", changed(), true)
	for _, lost := range []string{r.Dir + "/.stepshim/jobs", r.Dir + "/.stepshim/stepshim", cache} {
		write(t, lost, absent)
		lab.Equal(t, "without "+lost, changed(), true)
	}
	hostJob(t, r, "touch ~/file")
	lab.Equal(t, "after a job", changed(), false)
}

func TestInstallKeepsChoicesAndSaysWhatItChanged(t *testing.T) {
	t.Parallel()
	r, first, second := plain(t), lab.Dir(t, lab.UID), lab.Dir(t, lab.UID)
	again := func(flags ...string) string {
		return ctl(t, r, 0, append([]string{"install", "github", r.Dir}, flags...)...)
	}
	again("--cache", first, "--cache-size", "1GB", "--remove-containers", "--fresh-home", "--env", "STEPSHIM_UMASK=002")
	has(t, again(), "Up to date")
	said := again("--cache", second)
	has(t, said, "Changed cache from", first, second)
	lab.Equal(t, "changes", strings.Count(said, "Changed "), 1)
	lacks(t, said, "Up to date")
	has(t, again("--remove-containers=false", "--env", "STEPSHIM_UMASK="), "Changed remove_containers", "STEPSHIM_UMASK")
	has(t, ctl(t, r, 0, "uninstall", "github", r.Dir), "docker images -q stepshim-helper", "cache prune --max-size 0", second)
}

func TestEnvSetsDefaultsThatAJobCanOverrule(t *testing.T) {
	t.Parallel()
	r := plain(t)
	for setting, why := range map[string]string{"STEPSHIM_UMASK=abc": "octal", "STEPSHIM_UMSK=1": "NAME=VALUE", "STEPSHIM_UMASK": "NAME=VALUE", "TOKEN=x": "NAME=VALUE"} {
		has(t, ctl(t, r, 2, "install", "github", "--env", setting, r.Dir), why)
	}
	ctl(t, r, 0, "install", "github", "--env", "STEPSHIM_UMASK=027", r.Dir)
	own := map[string]string{"STEPSHIM_UMASK": "002"}
	j := r.StartJob(inBusybox(r))
	lab.Equal(t, "a step", j.Must("umask"), "0027")
	lab.Equal(t, "a step with its own", quiet(t, j, lab.Step{Run: "umask", Env: own}), "0002")
	step := action(busybox(r), "umask")
	lab.Equal(t, "an action", quiet(t, j, step), "0027")
	step.Env = own
	lab.Equal(t, "an action with its own", quiet(t, j, step), "0002")
	end(t, j)
	j = r.StartJob(lab.JobOptions{Image: busybox(r), ContainerEnv: own})
	lab.Equal(t, "a container with its own", j.Must("umask"), "0002")
	end(t, j)
}

// wantHookAndCleanUp runs a job, in which the operator's hook must print word once.
func wantHookAndCleanUp(t *testing.T, r *lab.Runner, word string) {
	t.Helper()
	j := r.StartJob(lab.JobOptions{})
	lab.WriteFile(t, 0, j.Workspace+"/out/file", "", 0o644)
	end(t, j)
	lab.Equal(t, "runs of the operator's hook", strings.Count(j.Log(), word), 1)
	wantClean(t, r)
}

func TestEnvTemplateThatDropsOurLines(t *testing.T) {
	t.Parallel()
	r := plain(t)
	addHook(t, r, "STARTED", "echo from-the-template")
	template := read(t, r.Dir+"/.env")
	write(t, install(t, r).Dir+"/.env", template)
	has(t, ctl(t, r, 1, "doctor", r.Dir), "is not stepshim's hook", "install github")
	lab.Equal(t, "the install", rollOut(t, r, 0, "install", "github", r.Dir).Changed, true)
	wantHookAndCleanUp(t, r, "from-the-template")
	ctl(t, r, 0, "uninstall", "github", r.Dir)
	lab.Equal(t, ".env", read(t, r.Dir+"/.env"), template)
}

func TestEnvTemplateThatKeepsOurLines(t *testing.T) {
	t.Parallel()
	r := plain(t)
	addHook(t, r, "STARTED", "echo the-old-hook")
	write(t, r.Home+"/new.sh", "echo the-new-hook")
	template := strings.Replace(read(t, install(t, r).Dir+"/.env"), "/STARTED.sh", "/new.sh", 1) + "TZ=UTC\n"
	write(t, r.Dir+"/.env", template)
	wantHookAndCleanUp(t, r, "the-new-hook")
	ctl(t, r, 0, "doctor", r.Dir)
	lab.Equal(t, "the install", rollOut(t, r, 0, "install", "github", r.Dir).Changed, false)
	lab.Equal(t, ".env", read(t, r.Dir+"/.env"), template)

	addHook(t, r, "STARTED", "echo the-last-hook") // it hides ours
	lab.Equal(t, "the install after that", rollOut(t, r, 0, "install", "github", r.Dir).Changed, true)
	wantHookAndCleanUp(t, r, "the-last-hook")
}

func TestCacheBoundsItself(t *testing.T) {
	t.Parallel()
	r, cache := plain(t), lab.Dir(t, lab.UID)
	for size, why := range map[string]string{"20": "no unit", "0": "keep nothing"} {
		has(t, ctl(t, r, 2, "install", "github", "--cache", cache, "--cache-size", size, r.Dir), why)
	}
	fill := func(repo, bytes string) string {
		j := r.StartJob(lab.JobOptions{Image: busybox(r), Repo: repo})
		j.Must("mkdir -p ~/.cache/go-build; head -c " + bytes + " /dev/urandom >~/.cache/go-build/object")
		end(t, j)
		return strings.Join(lab.List(t, cache), " ")
	}
	ctl(t, r, 0, "install", "github", "--cache", cache, r.Dir)
	has(t, fill("acme/old", "700000"), "acme_old")
	ctl(t, r, 0, "install", "github", "--cache-size", "1MB", r.Dir)
	kept := fill("acme/new", "700000")
	has(t, kept, "acme_new")
	lacks(t, kept, "acme_old")

	ctl(t, r, 0, "install", "github", "--cache-size", "1.5MB", r.Dir) // a new size is checked at once
	kept = fill("acme/huge", "2000000")
	has(t, kept, "acme_new")
	lacks(t, kept, "acme_huge")
	has(t, read(t, r.Dir+"/.stepshim/log"), "removed the cache entry acme_huge-", "raise --cache-size")
}
