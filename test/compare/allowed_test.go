package compare_test

import (
	"regexp"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// An allowance is a difference that stepshim promises. One that has nothing but its row is a cure, or
// lies outside what the comparison's jobs can see.
type allowance struct {
	row   string                                  // This starts its row in docs/workflows.md.
	ways  []string                                // Default: all.
	lines *regexp.Regexp                          // Lines of output that may differ.
	undo  func(got *lab.Entry, control lab.Entry) // Takes this difference, and no other, out of an artifact.
	jobs  []string                                // Jobs that depend on the difference. They must differ, and under the cure they must not.
}

var (
	onGitHub = []string{github, disabled, cached, freshHome, runtime, mapped, hookedRuntime}
	withShim = []string{github, cached, freshHome, runtime, mapped, hookedRuntime, entrypoint, homeKept}
	matching = regexp.MustCompile
)

// allowed is all that may differ between a job with stepshim and the same job without.
var allowed = []allowance{
	// These follow from the shim, which is an init and sets the umask.
	{row: "The umask is 0022", ways: withShim, lines: matching(`^umask: 00(00|22)$`), undo: undoUmask},
	{row: "PID 1 is the shim", ways: withShim, lines: matching(`^(PID 1: |STEPSHIM_(JOB_DIR|JOB_BEGAN|RUNNER_IDS)=)`)},

	// These follow from a HOME for each job. Where it is the step's user's, pip stops complaining.
	{row: "HOME is the job's alone", ways: onGitHub, lines: matching(`^(another user reads in HOME: |WARNING: The directory '/github/home/.cache/pip' .* not owned)`)},
	{row: "HOME [moves]", ways: []string{entrypoint}, lines: matching(`^HOME=/`), jobs: []string{"rm-of-home-and-temp"}},

	// These follow from the hand-back.
	{row: "When the job ends, its files belong to the runner", lines: matching(`^stepshim: took set-ID bits `), undo: undoHandBack},
	{row: "Other users' entries stay theirs", ways: []string{jobRun}, lines: matching(`^stepshim: left \d+ entries .* to the other users who own them, `)},
	{row: "What a Docker action changed is the runner's", ways: onGitHub, lines: matching(`^owner after the action: (0|1001)$`)},
	{row: "Root's new files go to the runner each time a container stops", ways: []string{runtime}, jobs: []string{"containers-share-a-private-directory", "docker-restart"}},
	{row: "Git trusts", ways: withShim, lines: matching(`^GIT_CONFIG_PARAMETERS='safe.directory=\*'$`)},
	{row: "A user that is neither root nor the runner", ways: []string{runtime, mapped, entrypoint}, lines: matching(`stepshim: (warning: )?the command runs as UID \d+ and cannot write `)},
	{row: "A container that a step is still attached to"},

	// These follow from an option.
	{row: "`--cache`"},
	{row: "`--fresh-home`"},
	{row: "`--seed-home`"},
	{row: "`--map-root`", ways: []string{mapped}, undo: undoMapping, jobs: []string{"step-drops-to-the-runners-user", "entrypoint-drops-to-the-hosts-user"}},
	{row: "`--remove-containers`"},
}

func undoUmask(got *lab.Entry, control lab.Entry) {
	if got.Mode&0o022 == 0 && control.Mode&0o022 == 0o022 {
		got.Mode |= 0o022
	}
}

func undoHandBack(got *lab.Entry, control lab.Entry) {
	if got.UID != lab.UID {
		return
	}
	if got.UID = control.UID; got.GID == lab.UID {
		got.GID = control.GID
	}
	switch kind := got.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR && got.Mode&0o700 == 0o700:
		got.Mode = got.Mode&^0o700 | control.Mode&0o700
	case kind == unix.S_IFREG && control.UID != lab.UID:
		got.Mode |= control.Mode & (unix.S_ISUID | unix.S_ISGID)
	}
}

func undoMapping(got *lab.Entry, control lab.Entry) {
	if got.GID == lab.UID && control.GID == 0 {
		got.GID = 0
	}
}
