// Package hostjob_test uses `stepshimctl job` as an ordinary user who has a home and access to Docker,
// and has installed nothing. A control is the same work without it, and must show the fault.
package hostjob_test

import (
	"os/exec"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// Scripts for a user's shell.
const (
	build  = `docker run --rm --network none -v "$DIR:/src" "$IMAGE" build /src`
	serve  = `docker run --name "$NAME" --network none -v "$DIR:/src" "$IMAGE" serve /src`
	deploy = `docker run -d --name "$NAME" --network none -v "$DIR/pgdata:/data" "$IMAGE" serve /data`
	wipe   = `find "$DIR" -mindepth 1 -delete`
)

// A user has a directory to work in, and a name for a container.
type user struct {
	*testing.T
	e               *lab.Engine
	account         *lab.Runner // Only its user, home and PATH are used.
	dir, name, home string
	env             []string
}

// newUser also makes the test parallel.
func newUser(t *testing.T) *user {
	t.Parallel()
	return userOf(t, lab.Default(t))
}

func userOf(t *testing.T, e *lab.Engine) *user {
	u := &user{T: t, e: e, account: lab.NewRunner(t, e), dir: lab.Dir(t, lab.UID)}
	u.name, u.home = e.Name(), u.account.Home
	u.env = []string{"NAME=" + u.name, "IMAGE=" + e.Workload(), "CTL=" + lab.Ctl(t)}
	return u
}

func (u *user) command(program string, args ...string) *exec.Cmd {
	cmd := u.account.Command(program, args...)
	cmd.Dir, cmd.Env = u.home, append(append(cmd.Env, "DIR="+u.dir), u.env...)
	return cmd
}

func (u *user) sh(script string) lab.Result {
	u.Helper()
	return lab.Run(u, u.command("sh", "-ec", script))
}

func (u *user) jobCommand(argv ...string) *exec.Cmd {
	return u.command(lab.Ctl(u), append([]string{"job", "run", u.dir, "--"}, argv...)...)
}

// start runs a script under `job run`.
func (u *user) start(script string) *lab.Proc {
	u.Helper()
	return lab.Start(u, u.jobCommand("sh", "-ec", script))
}

// job calls `job begin` or `job end`, which must succeed, from a shell that then exits, as a hook does.
func (u *user) job(verb string) lab.Result {
	u.Helper()
	return u.exits(u.sh(`"$CTL" job `+verb+` "$DIR"; exit`), 0)
}

func (u *user) exits(result lab.Result, status int) lab.Result {
	u.Helper()
	if result.Status != status {
		u.Fatalf("want exit status %d: %v", status, result)
	}
	return result
}

func (u *user) has(text, part string) {
	u.Helper()
	if !strings.Contains(text, part) {
		u.Errorf("want %q in:\n%s", part, text)
	}
}

// wantRoots wants exactly these paths in the directory not to have been handed back.
func (u *user) wantRoots(want ...string) {
	u.Helper()
	var got []string
	for _, entry := range lab.NotHandedBack(u, u.dir, lab.UID) {
		got = append(got, strings.Fields(entry)[0])
	}
	lab.Equal(u, "not handed back", strings.Join(got, " "), strings.Join(want, " "))
}

func (u *user) wantHandedBack() { u.Helper(); u.wantRoots() }

// freeze returns a check that nothing at or below dir has changed, even in its ctime.
func (u *user) freeze(dir string) func() {
	before := lab.Snapshot(u, dir)
	return func() {
		u.Helper()
		if changes := before.Diff(lab.Snapshot(u, dir)); len(changes) > 0 {
			u.Errorf("%s changed: %q", dir, changes)
		}
	}
}

// awaitServer waits until the user's container has written its first files.
func (u *user) awaitServer() { u.Helper(); u.e.Start("logs", "--follow", u.name).WaitLine("ready") }
