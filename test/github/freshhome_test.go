package github_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stepshim/test/lab"
)

// bareSite is a site whose user has an empty home.
func bareSite(t *testing.T) *site {
	r := plain(t)
	return &site{Runner: r, t: t, name: r.Engine.Name(), image: busybox(r)}
}

func withFreshHome(t *testing.T, flags ...string) *site {
	t.Helper()
	return bareSite(t).install(append(flags, "--fresh-home")...)
}

// besideSharedHome runs test with --fresh-home, and with an install that lacks it.
func besideSharedHome(t *testing.T, name string, test func(t *testing.T, s *site, fresh bool)) {
	t.Run(name+"/fresh", func(t *testing.T) {
		t.Parallel()
		test(t, withFreshHome(t), true)
	})
	t.Run(name+"/control", func(t *testing.T) {
		t.Parallel()
		test(t, bareSite(t).install(), false)
	})
}

// inJob runs a job of one step on the host, and returns its output.
func (s *site) inJob(script string) string {
	s.t.Helper()
	j := s.job()
	output := quiet(s.t, j, lab.Step{Run: script})
	end(s.t, j)
	return output
}

func TestNextHostJobFindsNothingInHome(t *testing.T) {
	t.Parallel()
	const own = `mkdir -p ~/.tool/locked; echo secret >~/.tool/locked/token; chmod 0 ~/.tool/locked`
	const roots = own + "\n" + dockerRun + `-v ~:/src "$IMAGE" sh -c 'mkdir -m 700 /src/.root; touch /src/.root/token'`
	ended := func(t *testing.T, _ *lab.Runner, j *lab.Job) { end(t, j) }
	for name, c := range map[string]struct {
		script string
		finish func(*testing.T, *lab.Runner, *lab.Job)
	}{
		"its own files":             {own, ended},
		"root's files":              {roots, ended},
		"worker killed":             {roots, killWorker},
		"worker and watcher killed": {roots, killService},
	} {
		besideSharedHome(t, name, func(t *testing.T, s *site, fresh bool) {
			j := s.job()
			home := j.Must(c.script + "; echo ~")
			j.Must("test -d ~/.tool")
			c.finish(t, s.Runner, j)
			if name != "worker and watcher killed" {
				lab.Equal(t, "HOME is empty between jobs", len(lab.List(t, home)) == 0, fresh)
			}
			if found := s.inJob(`echo ~ $(stat -c '%a %u' ~) $(ls -A ~)`); fresh {
				lab.Equal(t, "the next job's HOME", found, home+" 700 1001")
			} else {
				has(t, found, ".tool")
			}
		})
	}
}

func TestFreshHomeSurvivesWhatAJobDoesToIt(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"removed":            `rm -r ~`,
		"closed":             `touch ~/file; chmod 0 ~`,
		"opened":             `touch ~/file; chmod 777 ~`,
		"made a link":        `rm -r ~; ln -s "$REAL" ~`,
		"made a file":        `rm -r ~; touch ~`,
		"given to root":      dockerRun + `-v ~:/src "$IMAGE" sh -c 'touch /src/file; chown 0:0 /src'`,
		"made again by root": `rm -r ~; ` + dockerRun + `-v ~/.m2:/src "$IMAGE" touch /src/file`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := withFreshHome(t)
			write(t, s.Home+"/operators", "")
			before := lab.Snapshot(t, s.Home)
			s.inJob("REAL=" + s.Home + "; " + script)
			lab.Equal(t, "the next job's HOME", s.inJob(`echo $(stat -c '%F %a %u' ~) $(ls -A ~/)`), "directory 700 1001")
			unchanged(t, before, s.Home)
		})
	}
}

func TestKeepHome(t *testing.T) {
	t.Parallel()
	s := bareSite(t)
	for _, name := range []string{".ssh/config", ".config/tool/rc", ".config/gh/hosts.yml", ".netrc"} {
		write(t, s.Home+"/"+name, "operator's\n")
	}
	const list = `cd; echo $(find -L . -type f | sort)`
	s.install("--fresh-home", "--keep-home", "~/.ssh", "--keep-home", s.Home+"/.config/tool", "--keep-home", ".absent")
	lab.Equal(t, "what a job sees", s.inJob(list+"; echo job >>.ssh/config; touch .config/other"), "./.config/tool/rc ./.ssh/config")
	lab.Equal(t, "after an upgrade", s.install().inJob(list), "./.config/tool/rc ./.ssh/config")
	lab.Equal(t, "the file that a job wrote to", read(t, s.Home+"/.ssh/config"), "operator's\njob\n")

	s.install("--keep-home", ".config/tool", "--keep-home", ".config")
	lab.Equal(t, "an entry and its parent", s.inJob(list), "./.config/gh/hosts.yml ./.config/tool/rc")
	s.install("--keep-home", ".netrc").inJob("grep -q operator ~/.netrc; echo job >>~/.netrc")
	lab.Equal(t, "a kept file that a job wrote to", read(t, s.Home+"/.netrc"), "operator's\n")
	lab.Equal(t, "with none kept", s.install("--keep-home", "").inJob(list), "")
}

func TestKeepHomeRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	r := plain(t)
	before := lab.Snapshot(t, r.Dir)
	has(t, ctl(t, r, 2, "install", "github", r.Dir, "--keep-home", ".ssh"), "without --fresh-home")
	for _, entry := range []string{"../runner", "/etc", ".", "~", r.Home} {
		has(t, ctl(t, r, 2, "install", "github", r.Dir, "--fresh-home", "--keep-home", entry), "want an entry beneath "+r.Home)
	}
	unchanged(t, before, r.Dir)
}

func TestFreshHomeIsOnlyForHostSteps(t *testing.T) {
	t.Parallel()
	s := bareSite(t)
	addHook(t, s.Runner, "STARTED", `echo "started in $HOME."`)
	addHook(t, s.Runner, "COMPLETED", `echo "completed in $HOME."`)
	j := s.install("--fresh-home").StartJob(inBusybox(s.Runner))
	lab.Equal(t, "a container's step", quiet(t, j, lab.Step{Run: "echo ~"}), "/github/home")
	lab.Equal(t, "an action", quiet(t, j, action(busybox(s.Runner), "echo ~")), "/github/home")
	end(t, j)
	has(t, j.Log(), "started in "+s.Home+".", "completed in "+s.Home+".")
	lab.Equal(t, "a host step", s.inJob("echo ~"), s.Dir+"/.stepshim/home")
}

func TestFreshHomeCanBeUndone(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{"no HOME in .env": "A=b", "the operator's HOME in .env": "HOME="} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := bareSite(t)
			addEnv(t, s.Runner, strings.Replace(line, "HOME=", "HOME="+s.Home, 1))
			before := read(t, s.Dir+"/.env")
			lab.Equal(t, "HOME", s.install("--fresh-home").inJob("echo ~"), s.Dir+"/.stepshim/home")
			lab.Equal(t, "HOME with the flag off", s.install("--fresh-home=false").inJob("echo ~"), s.Home)
			write(t, s.Home+"/.ssh/config", "kept")
			killService(t, s.Runner, s.install("--fresh-home", "--keep-home", ".ssh").job())
			ctl(t, s.Runner, 0, "uninstall", "github", s.Dir)
			lab.Equal(t, ".env", read(t, s.Dir+"/.env"), before)
			lab.Equal(t, "the kept file", read(t, s.Home+"/.ssh/config"), "kept")
			lacks(t, strings.Join(lab.List(t, s.Dir), " "), ".stepshim")
		})
	}
}

// buildGo prints how many packages it had to compile.
func buildGo(t *testing.T) string {
	return "PATH=" + lab.Start(t, exec.Command("go", "env", "GOROOT")).Must() + `/bin:$PATH
echo 'module example.com/app' >go.mod; echo 'package app' >app.go
go build -v . 2>log
wc -l <log`
}

func TestCacheServesHostJobs(t *testing.T) {
	t.Parallel()
	build := buildGo(t)
	s := withFreshHome(t)
	lab.Equal(t, "builds with no cache", s.inJob(build)+s.inJob(build), "11")

	cache := lab.Dir(t, lab.UID)
	s.install("--cache", cache)
	lab.Equal(t, "builds with a cache", s.inJob(build)+s.inJob(build), "10")
	lab.Equal(t, "with the job's own GOCACHE", s.inJob("export GOCACHE=~/own; "+build), "1")
	has(t, ctl(t, s.Runner, 0, "cache", "list", cache), "acme_app")

	j := s.StartJob(lab.JobOptions{Repo: "other/app"})
	lab.Equal(t, "another repository at the same path", j.Must(build), "1")
	end(t, j)
}

func TestCacheLeavesKeptEntriesAlone(t *testing.T) {
	t.Parallel()
	s := bareSite(t)
	for _, name := range []string{".cache/file", ".config/file", ".npmrc", ".bazelrc"} {
		write(t, s.Home+"/"+name, "operator's")
	}
	before := lab.Snapshot(t, s.Home)
	cache := lab.Dir(t, lab.UID)
	s.install("--fresh-home", "--cache", cache, "--keep-home=.cache", "--keep-home=.config", "--keep-home=.npmrc", "--keep-home=.bazelrc")
	s.inJob("mkdir -p ~/go/pkg/mod; touch ~/go/pkg/mod/module")
	entries, _ := filepath.Glob(cache + "/v1/*")
	write(t, entries[0]+"/go-build/object", "cached")
	s.inJob("test -e ~/go/pkg/mod/module")
	unchanged(t, before, s.Home)
}

func TestDoctorNamesCredentialsThatJobsWrote(t *testing.T) {
	t.Parallel()
	s := bareSite(t)
	addEnv(t, s.Runner, "HOME="+s.Home)
	write(t, s.Home+"/.netrc", "the operator's password")
	earlier := time.Now().Add(-time.Hour)
	must(t, os.Chtimes(s.Home+"/.netrc", earlier, earlier))
	const summary = "jobs have written credentials"
	lacks(t, ctl(t, s.Runner, 1, "doctor", s.Dir), summary) // 1 is for the missing install

	log := s.Dir + "/_diag/Worker_20260101-000000-utc.log"
	write(t, log, "started\n")
	s.inJob(`mkdir ~/.aws; echo hunter2 | tee ~/.aws/credentials ~/.npmrc >~/notes`)
	write(t, log, "completed\n")
	for _, said := range []string{ctl(t, s.Runner, 1, "doctor", s.Dir), ctl(t, s.install().Runner, 0, "doctor", "--json", s.Dir)} {
		has(t, said, summary, ".aws/credentials", ".npmrc", "install github --fresh-home")
		lacks(t, said, "hunter2", ".netrc", "notes")
	}
	lacks(t, ctl(t, s.install("--fresh-home").Runner, 0, "doctor", s.Dir), summary)
}
