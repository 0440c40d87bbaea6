//go:build !arm64

package init_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"stepshim/test/lab"
)

// These try the relay for arm64 in seconds. In test/hosts, an arm64 kernel runs all of this package.

func TestArm64LeavesARealFaultToTheRuntime(t *testing.T) {
	diesOfEachFault(t, place{line: "qemu-aarch64-static " + build(t, "arm64", faultProgram)})
}

func TestArm64ForwardsSignals(t *testing.T) {
	emulated := place{line: "qemu-aarch64-static " + build(t, "arm64", "stepshim/cmd/stepshim") + " --"}
	// The emulator renumbers real-time signals on the way in and out: the shim would see these as 32 and 33.
	forwardsEach(t, emulated, slices.DeleteFunc(forwarded(), func(sig syscall.Signal) bool { return sig == 34 || sig == 35 }))

	tree := lab.Dir(t, lab.UID)
	lab.Generate(t, tree, lab.TreeOptions{Shape: lab.BazelOutput, Entries: 2000, RootShare: 1})
	emulated.line = strings.TrimSuffix(emulated.line, "--") + "--output " + tree + " --"
	want(t, lab.Run(t, emulated.script(t, "kill -TERM $$")), lab.Result{Status: 143})
	if wrong := lab.NotHandedBack(t, tree, lab.UID); len(wrong) > 0 {
		t.Errorf("not handed back: %d entries, such as %s", len(wrong), wrong[0])
	}
}
