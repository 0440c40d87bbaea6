package compare_test

import (
	"regexp"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// An allowance is a difference that stepshim promises.
type allowance struct {
	ways  []string                                // Default: all.
	lines *regexp.Regexp                          // Lines of output that may differ.
	undo  func(got *lab.Entry, control lab.Entry) // Takes this difference, and no other, out of an artifact.
	jobs  []string                                // Jobs that depend on the difference. They must differ, and under the cure they must not.
}

var (
	onGitHub = []string{github, cached, freshHome, runtime, mapped, hookedRuntime}
	withShim = []string{github, cached, freshHome, runtime, mapped, hookedRuntime, entrypoint, homeKept}
	matching = regexp.MustCompile
)

// allowed is all that may differ between a job with stepshim and the same job without.
var allowed = []allowance{
	// The umask is 0022, where the engine gave 0000.
	{ways: withShim, lines: matching(`^umask: 00(00|22)$`), undo: undoUmask},
	// The job's files end up as the runner's, without set-ID bits and with u+rwx on directories.
	{lines: matching(`^stepshim: took set-ID bits `), undo: undoHandBack},
	// In a job with no container, a Docker action's files are the runner's from the next step on.
	{ways: onGitHub, lines: matching(`^owner after the action: (0|1001)$`)},
	// Where no job is open, the runtime hands back what root made as soon as runc deletes a container.
	// Docker has it do that at every stop, and does not say whether a start will follow. The cure is an open job.
	{ways: []string{runtime}, jobs: []string{"containers-share-a-private-directory", "docker-restart"}},
	// PID 1 of a job container is the shim, and steps are told the job's directory.
	{ways: withShim, lines: matching(`^(PID 1: |STEPSHIM_JOB_(DIR|BEGAN)=)`)},
	// Where nothing lends the workspace to a third user, a warning says why its writes would fail.
	{ways: []string{runtime, mapped, entrypoint}, lines: matching(`stepshim: (warning: )?the command runs as UID \d+ and cannot write `)},
	// Git trusts the workspace.
	{ways: withShim, lines: matching(`^GIT_CONFIG_(COUNT=|KEY_\d+=safe.directory$|VALUE_\d+=/(__w|src|github/workspace))`)},
	// GitHub's HOME belongs to the step's user, so pip stops complaining, and no third user can read it.
	{ways: onGitHub, lines: matching(`^(another user reads in HOME: |WARNING: The directory '/github/home/.cache/pip' .* not owned)`)},
	// An image's own shim moves HOME beneath /var/tmp, where a job can delete it. The cure is --home keep.
	{ways: []string{entrypoint}, lines: matching(`^HOME=/`), jobs: []string{"rm-of-home-and-temp"}},
	// With --map-root, the runner's user and group are root's to a container that starts as root.
	// The cure is to leave the option out.
	{ways: []string{mapped}, undo: undoMapping, jobs: []string{"step-drops-to-the-runners-user", "entrypoint-drops-to-the-hosts-user"}},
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
