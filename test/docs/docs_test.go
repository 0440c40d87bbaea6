// Package docs_test runs the commands that the manual shows, as a reader would paste them.
package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A reader is the runner's user, with a runner in ~/actions-runner and a checkout in which the programs have been built.
type reader struct {
	*lab.Runner
	t        *testing.T
	checkout string
}

func newReader(t *testing.T) reader {
	t.Parallel()
	r := reader{lab.NewRunner(t, lab.Default(t), "home/actions-runner"), t, lab.Dir(t, lab.UID)}
	lab.Check(t, os.Symlink(filepath.Dir(lab.Ctl(t)), r.checkout+"/bin"))
	lab.Bind(t, lab.Source(t, "Makefile"), r.checkout+"/Makefile")
	return r
}

// paste has make only say what it would do, since the Makefile has built what is being tested.
func (r reader) paste(block string) string {
	r.t.Helper()
	cmd := r.Command("bash", "-eo", "pipefail", "-c", `PATH=$PATH:$PWD/bin TOKEN=secret; make() { command make --dry-run "$@"; }`+"\n"+block)
	cmd.Dir = r.checkout
	return lab.Start(r.t, cmd).Must()
}

// jobPasses reports whether a job can delete what its container has made as root in the last one.
func (r reader) jobPasses() (passed bool) {
	for _, script := range []string{`docker run --rm --network none -v "$PWD:/src" ` + r.Engine.Workload() + " build /src", "rm -r out"} {
		j := r.StartJob(lab.JobOptions{})
		passed = j.Run(script).Status == 0
		lab.Check(r.t, j.End())
	}
	return passed
}

func TestTheReadmeCuresARunner(t *testing.T) {
	r := newReader(t)
	lab.Equal(t, "a job passes at first", r.jobPasses(), false)
	for _, block := range lab.Blocks(t, "README.md", "sh") {
		r.paste(block)
	}
	lab.Equal(t, "a job passes afterwards", r.jobPasses(), true)
}

func TestTheGitHubPage(t *testing.T) {
	r := newReader(t)
	for _, block := range lab.Blocks(t, "docs/github.md", "sh") {
		r.paste(block)
		lab.Equal(t, "a job passes after "+block, r.jobPasses(), !strings.Contains(block, "uninstall"))
	}

	job, env := lab.JobOptions{Image: r.Engine.Derive(r.Engine.Workload(), "RUN touch /root/.tool")}, lab.Blocks(t, "docs/github.md", "yaml")[0]
	seen := ""
	for _, setting := range regexp.MustCompile(`(STEPSHIM_\w+): (\w+)`).FindAllStringSubmatch(env, -1) {
		job.ContainerEnv = map[string]string{setting[1]: setting[2]}
		j := r.StartJob(job)
		seen += j.Must("echo $(cat /proc/1/comm) $(ls -A ~).")
		lab.Check(t, j.End())
	}
	lab.Equal(t, "PID 1 and HOME under each setting", seen, "stepshim .tool.tail .")
}

func TestTheImagePage(t *testing.T) {
	r := newReader(t)
	e := r.Engine
	e.Must("tag", e.Derive("scratch", "", lab.File{Path: "/stepshim", From: lab.Shim(t)}), "stepshim")
	base := e.Derive(e.Workload(), "", lab.File{Path: "/bin/make", Content: "#!/bin/sh\nrm -rf out; build .\n", Mode: 0o755})
	e.Must("tag", e.Derive(base, lab.Blocks(t, "docs/images.md", "dockerfile")[0]), "my-image")
	r.checkout = lab.Dir(t, lab.UID)
	var said string
	for _, block := range lab.Blocks(t, "docs/images.md", "sh") {
		said = r.paste(block)
		lab.Equal(t, "the outputs", strings.Join(lab.List(t, r.checkout), " "), "out out/file")
		lab.WantHandedBack(t, r.checkout)
	}
	lab.Equal(t, "the length of the secret's line", said, "7")
}
