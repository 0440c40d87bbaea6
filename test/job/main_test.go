// Package job_test runs the shim in real containers, as its users do. A control is the same job
// without the shim, and must show the fault that the shim cures.
package job_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// wrapped is the `shell:` of a workflow that uses the shim.
const wrapped = "stepshim exec -- sh -e {0}"

// litter leaves, in the working directory, what the runner can neither list nor delete.
const litter = "mkdir -p out/ro out/shut; touch out/ro/file out/shut/file; chmod 444 out/ro/file; chmod 555 out/ro; chmod 0 out/shut; "

// A rig is an engine, an image that has the shim, and a workspace of the runner's.
type rig struct {
	*testing.T
	e     *lab.Engine
	image string
	ws    string
}

// newRig also makes the test parallel.
func newRig(t *testing.T, base lab.Base) *rig {
	t.Parallel()
	return rigOn(t, lab.Default(t), base)
}

func rigOn(t *testing.T, e *lab.Engine, base lab.Base) *rig {
	return &rig{t, e, e.WithShim(e.Image(base)), lab.Dir(t, lab.UID)}
}

// extend adds files, and then Dockerfile instructions, to the image.
func (r *rig) extend(instructions string, files ...lab.File) {
	r.image = r.e.Derive(r.image, instructions, files...)
}

// entrypointImage is the image with the one line that users add.
func (r *rig) entrypointImage() string { return r.e.Derive(r.image, `ENTRYPOINT ["stepshim", "--"]`) }

// argv is docker's flags, the image, a wrapper such as "stepshim --", and a script for sh, if any.
func (r *rig) argv(flags, wrapper, script string) []string {
	return slices.Concat(strings.Fields("--network none -v "+r.ws+":/src -w /src "+flags), []string{r.image}, command(wrapper, script))
}

func command(wrapper, script string) []string {
	if script == "" {
		return strings.Fields(wrapper)
	}
	return append(strings.Fields(wrapper), "sh", "-ec", script)
}

// run is one `docker run` with the workspace at /src.
func (r *rig) run(flags, wrapper, script string) lab.Result {
	r.Helper()
	return r.e.Docker(append([]string{"run", "--rm"}, r.argv(flags, wrapper, script)...)...)
}

// A box is a running container.
type box struct {
	*rig
	id string
}

// box starts a container whose PID 1 is the tail that GitHub's runner would start.
func (r *rig) box(flags string) box { r.Helper(); return r.boxOf(flags, "tail -f /dev/null", "") }

func (r *rig) boxOf(flags, wrapper, script string) box {
	r.Helper()
	return box{r, r.e.Container(r.argv(flags, wrapper, script)...)}
}

// readyBox is boxOf for a script that prints "ready", and waits for that.
func (r *rig) readyBox(flags, wrapper, script string) box {
	r.Helper()
	b := r.boxOf(flags, wrapper, script)
	r.e.Start("logs", "--follow", b.id).WaitLine("ready")
	return b
}

func (b box) start(flags, wrapper, script string) *lab.Proc {
	b.Helper()
	return b.e.Start(slices.Concat(strings.Fields("exec "+flags), []string{b.id}, command(wrapper, script))...)
}

func (b box) exec(wrapper, script string) lab.Result {
	b.Helper()
	return b.start("", wrapper, script).Wait()
}

// quiet returns the output of a command that must succeed with nothing on standard error.
func (r *rig) quiet(result lab.Result) string {
	r.Helper()
	if result.Status != 0 || result.Stderr != "" {
		r.Fatalf("want a silent success, got %v", result)
	}
	return strings.TrimSpace(result.Stdout)
}

// prints checks the output of a quiet command, word by word.
func (r *rig) prints(result lab.Result, want string) {
	r.Helper()
	if got := strings.Join(strings.Fields(r.quiet(result)), " "); got != want {
		r.Errorf("output is %q, want %q", got, want)
	}
}

// says checks the status, and that standard error is one line that has all the words.
func (r *rig) says(result lab.Result, status int, words ...string) {
	r.Helper()
	missing := slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(result.Stderr, word) })
	if result.Status != status || missing || strings.Count(result.Stderr, "\n") != 1 {
		r.Errorf("want status %d and one line with %q, got %v", status, words, result)
	}
}

// fails is for a control: the command must fail, and for the reason given.
func (r *rig) fails(result lab.Result, reason string) {
	r.Helper()
	if result.Status == 0 || !strings.Contains(result.Stderr, reason) {
		r.Errorf("want a failure with %q, got %v", reason, result)
	}
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) littered(dir string) {
	r.Helper()
	if len(lab.NotHandedBack(r, dir, lab.UID)) == 0 {
		r.Errorf("%s is all the runner's, want litter", dir)
	}
}

// holds checks all that is below dir.
func (r *rig) holds(dir string, want ...string) {
	r.Helper()
	if got := lab.List(r, dir); !slices.Equal(got, want) {
		r.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

// freeze returns a check that nothing at or below dir has changed, even in its ctime.
func (r *rig) freeze(dir string) func() {
	before := lab.Snapshot(r, dir)
	return func() {
		r.Helper()
		if changes := before.Diff(lab.Snapshot(r, dir)); len(changes) > 0 {
			r.Errorf("%s changed: %q", dir, changes)
		}
	}
}

func (r *rig) exists(path string, want bool) {
	r.Helper()
	if _, err := os.Lstat(path); (err == nil) != want {
		r.Errorf("%s exists: %t, want %t", path, err == nil, want)
	}
}

// host runs a script in dir, outside any container.
func (r *rig) host(uid int, dir, script string) lab.Result {
	r.Helper()
	cmd := lab.Command(uid, "sh", "-ec", script)
	cmd.Dir = dir
	return lab.Run(r, cmd)
}

func (r *rig) runner() *lab.Runner { return lab.NewRunner(r, r.e) }

// finish is the last step of a job in a container.
func finish(j *lab.Job) lab.Result { return j.Do(lab.Step{Run: "stepshim finish", Shell: "sh"}) }

func unwrapped(j *lab.Job, script string) lab.Result { return j.Do(lab.Step{Run: script, Shell: "sh"}) }

func action(j *lab.Job, image, script string) lab.Result {
	result := j.Do(lab.Step{Image: image, Args: command("", script)})
	// Docker says this of the lab's engine.
	result.Stderr = strings.TrimPrefix(result.Stderr, "WARNING: IPv4 forwarding is disabled. Networking will not work.\n")
	return result
}
