package caches_test

import (
	"strings"
	"testing"

	"stepshim/test/cachelab"
	"stepshim/test/lab"
)

// The first job is still open, with Gradle's daemon running, while the second builds.
func TestSecondJobBuildsOffline(t *testing.T) {
	t.Parallel()
	cache, job := lab.Dir(t, lab.UID), withTools(t, "library")
	first := runner(t, cache).StartJob(job)
	for _, tool := range cachelab.Tools {
		if control := first.Do(lab.Step{Run: tool.WithoutMirror(), ContinueOnError: true}); control.Status == 0 {
			t.Errorf("control: %s builds with neither mirror nor cache: %v", tool.Name, control)
		}
		if result := first.Do(lab.Step{Run: tool.Online(), ContinueOnError: true}); result.Status != 0 {
			t.Errorf("%s in the first job: %v", tool.Name, result)
		}
	}
	second := runner(t, cache).StartJob(job)
	for _, tool := range cachelab.Tools {
		if result := second.Do(lab.Step{Run: tool.WithoutMirror(), ContinueOnError: true}); result.Status != 0 {
			t.Errorf("%s in the second job: %v", tool.Name, result)
		}
	}
	must(t, first.End())
	must(t, second.End())
}

func TestConcurrentJobsBothAddToAnEntry(t *testing.T) {
	t.Parallel()
	cache, fetch := lab.Dir(t, lab.UID), tool("cargo")
	runners, jobs := []*lab.Runner{runner(t, cache), runner(t, cache)}, []lab.JobOptions{withTools(t, "left"), withTools(t, "right")}
	left, right := runners[0].StartJob(jobs[0]), runners[1].StartJob(jobs[1])
	left.Must("true") // so that neither starts from what the other has saved
	right.Must("true")
	for _, step := range []*lab.Proc{left.Start(lab.Step{Run: fetch.Online()}), right.Start(lab.Step{Run: fetch.Online()})} {
		step.Must()
	}
	must(t, left.End())
	must(t, right.End())
	for i, job := range jobs {
		run(t, runners[1-i], job, fetch.WithoutMirror())
	}
}

// These are where the tools look in a GitHub job container, which Java does by the passwd entry.
func TestSettingsAndCredentialsEndWithTheJob(t *testing.T) {
	t.Parallel()
	const (
		private = `~/.cargo/credentials.toml ~/.cargo/config.toml /root/.m2/settings.xml /root/.m2/settings-security.xml /root/.gradle/gradle.properties
			/root/.gradle/init.d/login.gradle /root/.gradle/caches/9.2.1/cc-keystore/key ~/.npmrc ~/.npm/_logs/log ~/.netrc ~/.config/pip/pip.conf ~/.cache/ccache/ccache.conf`
		cached = "~/.cargo/registry/file /root/.m2/repository/file /root/.gradle/caches/modules-2/file ~/.npm/_cacache/file ~/.cache/ccache/file"
	)
	cache := lab.Dir(t, lab.UID)
	r := runner(t, cache)
	job, all := lab.JobOptions{Image: r.Engine.Image(lab.Busybox)}, strings.Join(strings.Fields(private+" "+cached), " ")
	run(t, r, job, "for file in "+all+"; do mkdir -p ${file%/*}; echo content >$file; done")
	found := run(t, r, job, "echo $(for file in "+all+"; do test ! -e $file || echo $file; done)")
	lab.Equal(t, "what the next job finds", found, strings.ReplaceAll(cached, "~", "/github/home"))
	lab.Equal(t, "files in the cache", lab.Start(t, lab.Command(0, "sh", "-c", `find "$0" -type f ! -name file`, cache)).Must(), "")
}

func TestPasswordInARegistrysAddressEndsWithTheJob(t *testing.T) {
	t.Parallel()
	const search = "grep -rq letmein ~/.npm/_cacache && echo found || echo absent"
	r, job := runner(t, lab.Dir(t, lab.UID)), withTools(t, "library")
	install := strings.Replace(tool("npm").Online(), "--registry http://", "--registry http://ci:letmein@", 1)
	lab.Equal(t, "control: the password in the first job's cache", run(t, r, job, install, search), "found")
	lab.Equal(t, "in the second's", run(t, r, job, "test -d ~/.npm/_cacache/content-v2", search), "absent")
}

// The user is not root, whom Go's read-only directories would not stop.
func TestUsualDirectoryBehavesAsWithoutTheCache(t *testing.T) {
	t.Parallel()
	r, job, golang := runner(t, lab.Dir(t, lab.UID)), withTools(t, "library"), tool("go")
	job.Options = "--user 1001:1001"
	run(t, r, job, golang.Online())
	saved := run(t, r, job,
		"tar -cf /tmp/saved.tar -C ~ go/pkg/mod .cache/go-build",
		"tar -xf /tmp/saved.tar -C ~",
		"go clean -modcache; rm -r ~/.cache/go-build",
		"test ! -e ~/go/pkg/mod; test ! -e ~/.cache/go-build; tar -xOf /tmp/saved.tar go/pkg/mod/example.com/library@v1.0.0/lib.go")
	lab.Equal(t, "the archive's file", saved, "package library")
	run(t, r, job, golang.WithoutMirror())
}

func TestDirectoriesThatTheImageNamesAreWarm(t *testing.T) {
	t.Parallel()
	r, job := runner(t, lab.Dir(t, lab.UID)), withTools(t, "library")
	job.Image = r.Engine.Derive(job.Image, "ENV GOPATH=/go CARGO_HOME=/usr/local/cargo", lab.File{Path: "/go/bin/tool"}, lab.File{Path: "/usr/local/cargo/bin/tool"})
	run(t, r, job, tool("go").Online(), tool("cargo").Online())
	run(t, r, job, tool("go").WithoutMirror(), tool("cargo").WithoutMirror(), "test ! -e ~/go; test ! -e ~/.cargo")
}

func TestCommandThatChangesUserCanStillWriteItsCache(t *testing.T) {
	t.Parallel()
	r := runner(t, lab.Dir(t, lab.UID))
	job := lab.JobOptions{Image: r.Engine.Derive(r.Engine.Image(lab.Debian), "ENV GOPATH=/go\nRUN install -d -m 1777 /go")}
	for range 2 {
		run(t, r, job, "setpriv --reuid 1234 sh -ec 'mkdir -p /go/pkg/mod; touch /go/pkg/mod/module'")
	}
}

func TestRootActionLeavesTheJobContainersHomeWritable(t *testing.T) {
	t.Parallel()
	const fetch = "mkdir -p ~/.npm/_cacache; touch ~/.npm/_cacache/package"
	r := runner(t, lab.Dir(t, lab.UID))
	image := r.Engine.Image(lab.Busybox)
	run(t, r, lab.JobOptions{Image: image}, fetch)
	j := r.StartJob(lab.JobOptions{Image: image, Options: "--user 1234"})
	j.Must("true")
	j.Start(lab.Step{Image: image, Args: []string{"true"}}).Must()
	j.Must(fetch)
	must(t, j.End())
}
