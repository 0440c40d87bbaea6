package main

import (
	"fmt"
	"os"
	"path/filepath"

	"stepshim/test/lab"
)

func init() { register(30, "remove", printRemoval) }

const chmodAndRm = "`chmod -R` with `rm -rf`"

// raceRemoval has each contender move a tree into a HOME, and then remove that.
func raceRemoval(t lab.T, f *forest) map[string]result {
	const fill = `mv "$0" "$HOME"`
	place := lab.Dir(t, 0)
	removes := func(name, program string, args ...string) contender {
		return contender{name, func() result {
			tree := f.take()
			r := timed(t, program, append(args, tree)...)
			left, _ := filepath.Glob(place + "/*/*")
			if _, err := os.Lstat(tree); err == nil || len(left) > 0 {
				t.Fatalf("%s has left %s or %q: %v", name, tree, left, r.err)
			}
			return r
		}}
	}
	contenders := []contender{
		removes(shim, lab.Shim(t), "--strict", "--home", place, "--", "sh", "-c", fill),
		removes(chmodAndRm, "sh", "-c", fmt.Sprintf(`HOME=%s/home; %s; chmod -R u+rwx "$HOME"; rm -rf "$HOME"`, place, fill)),
	}
	return race(f.rounds(), contenders[:removers(f)]...)
}

// removers returns how many contenders remove a tree. A huge one takes the peer a minute, so it
// gets only one shape of those.
func removers(f *forest) int {
	if f.huge() && f.options.Shape != lab.NodeModules {
		return 1
	}
	return 2
}

func printRemoval(t lab.T) {
	cases := survey(t)
	table("Removing a HOME", "Milliseconds, with a warm cache. stepshim's are for a whole job that moves the tree into its HOME. The target is 2x; a dash was not run.",
		"Shape", "Entries", shim, chmodAndRm, "Ratio", "Peak MB")
	for _, c := range cases {
		ours, peer := c.removal[shim], c.removal[chmodAndRm]
		row(string(c.shape), count(c.entries), ours.String(), peer.String(), ratio(ours, peer, 2), ours.megabytes())
	}
}
