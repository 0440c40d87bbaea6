// Package entrypoint_test runs real tools in an image without the shim and in the same image with
// the shim as its ENTRYPOINT. A tool that passes in the first must print the same in the second, and
// leave the same files in the workspace, though these then belong to the runner.
package entrypoint_test

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A user is a way to choose who runs the job. All but root have the runner's UID.
type user struct {
	name, home string
	uid        int
	// instructions make the user, and entrypoint is the image's own.
	instructions, entrypoint string
	isNameless               bool
}

const addUser = "RUN useradd --create-home --uid 1001 ci\n"

var users = []user{
	{name: "root", home: "/root"},
	{name: "named", home: "/home/ci", uid: lab.UID, instructions: addUser + "USER ci"},
	{name: "bare-uid", home: "/home/ci", uid: lab.UID, instructions: "USER 1001", isNameless: true},
	{name: "gosu", home: "/home/ci", uid: lab.UID, instructions: addUser, entrypoint: `"gosu", "ci", `},
}

// A setting is a kind of image, and how it is run.
type setting struct {
	name                 string
	hasTools, isReadOnly bool
}

var settings = []setting{
	{name: "stock"},
	{name: "tools-in-the-home", hasTools: true},
	{name: "read-only-root", hasTools: true, isReadOnly: true},
}

// A comparison is one user in one setting.
type comparison struct {
	*testing.T
	user
	setting
	engine *lab.Engine
}

func TestToolsWorkAsWithoutTheShim(t *testing.T) {
	for _, u := range users {
		for _, s := range settings {
			t.Run(u.name+"/"+s.name, func(t *testing.T) {
				t.Parallel()
				comparison{t, u, s, lab.Default(t)}.run()
			})
		}
	}
}

func (c comparison) run() {
	image := c.image()
	control, shim := c.job(image, ""), c.job(image, `"stepshim", "--", `)
	for _, t := range tools {
		without, with := control.outcomes[t.name], shim.outcomes[t.name]
		switch {
		case c.mustUseJobsSettings(t) && !strings.Contains(without.output, byJob):
			c.Errorf("%s did not use the job's settings even without the shim: %v", t.name, control.Result)
		case without.passed && with != without:
			c.Errorf("%s gives %+v, and without the shim %+v: %v", t.name, with, without, shim.Result)
		case without.passed && !maps.Equal(control.filesOf(t), shim.filesOf(t)):
			c.Errorf("%s leaves %v, and without the shim %v", t.name, shim.filesOf(t), control.filesOf(t))
		}
		c.Logf("%s: %+v without the shim, %+v with it", t.name, without, with)
	}
	if wrong := lab.NotHandedBack(c, shim.workspace, lab.UID); len(wrong) > 0 {
		c.Errorf("not the runner's: %q", wrong)
	}
	if strings.Contains(shim.Stderr, "stepshim:") {
		c.Errorf("the shim is not silent: %v", shim.Result)
	}
}

// hasWritableHome describes the image without the shim. Docker gives a bare UID the HOME "/".
func (c comparison) hasWritableHome() bool { return !c.isReadOnly && (c.hasTools || !c.isNameless) }

// mustUseJobsSettings keeps the comparison from passing because the control fails.
func (c comparison) mustUseJobsSettings(t tool) bool {
	return c.hasWritableHome() && (!t.byPasswd || !c.isNameless)
}

func (c comparison) image() string {
	gosu, err := exec.LookPath("gosu")
	lab.Check(c, err)
	path := "ENV GOTOOLCHAIN=local PATH=" + strings.Join(c.prefixes(), "/bin:") + "/bin:$PATH"
	image := c.engine.Derive(c.engine.WithShim(c.engine.Image(lab.Debian)), path, lab.File{Path: "/usr/local/bin/gosu", From: gosu})
	image = c.engine.Derive(image, c.instructions)
	if c.hasTools {
		return c.withToolsInHome(image)
	}
	return image
}

// withToolsInHome adds what rustup and nvm would: programs on the PATH, variables that name
// the home, and more files than the shim copies. Each tool also gets settings.
func (c comparison) withToolsInHome(image string) string {
	var files []lab.File
	for _, t := range tools {
		files = append(files, lab.File{Path: c.home + "/" + t.settingsFile, Content: fmt.Sprintf(t.settings, byImage), UID: c.uid})
	}
	instructions := fmt.Sprintf(`RUN cd %[1]s && mkdir -p .cargo/bin .m2/repository .nvm/bin .nvm/lib && (cd .nvm/lib && touch $(seq 300)) && \
		ln -s %[2]s/bin/cargo .cargo/bin && ln -s %[2]s/bin/node %[2]s/bin/npm .nvm/bin
		ENV CARGO_HOME=%[1]s/.cargo PATH=%[1]s/.cargo/bin:%[1]s/.nvm/bin:$PATH`, c.home, c.prefixes()[0])
	if c.isNameless {
		instructions += "\nENV HOME=" + c.home
	}
	if c.entrypoint != "" { // The build runs as root there.
		instructions += "\nRUN chown -hR ci " + c.home
	}
	return c.engine.Derive(image, instructions, files...)
}

// prefixes are mounted where they are on the host, since their scripts name that place.
func (c comparison) prefixes() []string {
	return []string{lab.Cached(c, "toolchains"), lab.Start(c, exec.Command("go", "env", "GOROOT")).Must()}
}

// A job is one run of all tools.
type job struct {
	lab.Result
	workspace string
	outcomes  map[string]outcome
	files     lab.Tree
}

func (c comparison) job(image, shim string) job {
	j := job{workspace: c.checkOut()}
	args := []string{"run", "--rm", "--network", "none", "-v", j.workspace + ":/src", "-w", "/src"}
	for _, prefix := range c.prefixes() {
		args = append(args, "-v", prefix+":"+prefix+":ro")
	}
	if c.isReadOnly {
		args = append(args, "--read-only", "--tmpfs", "/tmp:exec")
	}
	script := ""
	for _, t := range tools {
		script += t.step(c.hasWritableHome())
	}
	image = c.engine.Derive(image, "ENTRYPOINT ["+shim+c.entrypoint+`"bash", "-c"]`)
	if j.Result = c.engine.Docker(slices.Concat(args, []string{image, script})...); j.Status != 0 {
		c.Fatalf("the job failed: %v", j.Result)
	}
	j.outcomes, j.files = readOutcomes(j.Stdout), lab.Snapshot(c, j.workspace)
	return j
}

func (c comparison) checkOut() (workspace string) {
	workspace = lab.Dir(c, lab.UID)
	for _, t := range tools {
		lab.WriteFile(c, lab.UID, filepath.Join(workspace, t.name, "settings"), fmt.Sprintf(t.settings, byJob), 0o644)
		for name, content := range t.project {
			lab.WriteFile(c, lab.UID, filepath.Join(workspace, t.name, name), content, 0o644)
		}
	}
	return workspace
}

// filesOf returns the modes of a tool's files. Further down, git and Cargo name theirs by the time.
func (j job) filesOf(t tool) map[string]uint32 {
	const depth = 3
	modes := map[string]uint32{}
	for path, entry := range j.files {
		if strings.HasPrefix(path, t.name+"/") && strings.Count(path, "/") <= depth {
			modes[path] = entry.Mode
		}
	}
	return modes
}
