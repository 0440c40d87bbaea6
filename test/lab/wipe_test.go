package lab

import (
	"os/exec"
	"strings"
	"testing"
)

// The rows are what the real routine did (actions/runner 2.336.0 on .NET 8). Each script runs as
// root; "give" hands the paths that follow it to the runner.
func TestWipeMatchesTheRunner(t *testing.T) {
	const tree = "mkdir -p t/ro; touch t/top t/ro/inner; chmod 555 t/ro; "
	for _, row := range []struct {
		name, script  string
		childrenFirst bool
		first, second string // What is left after each pass.
	}{
		{"root's tree under umask 0000 is half deleted", "umask 0; " + tree, false, "t t/ro t/ro/inner", "t t/ro t/ro/inner"},
		{"root's tree under umask 0022 stays", tree, false, "t t/ro t/ro/inner t/top", "t t/ro t/ro/inner t/top"},
		{"root's 0700 directory, met early, shelters others", "mkdir a; touch a/f; give a; mkdir -m700 z", false, "a a/f z", "a a/f z"},
		{"root's 0700 directory, met late, stops only rmdir", "mkdir z; touch z/f; give z; mkdir -m700 a", false, "a z", "a z"},
		{"the runner's 0555 directory wins the race", tree + "give t", false, "", ""},
		{"the runner's 0555 directory loses the race", tree + "give t", true, "t t/ro t/ro/inner", ""},
		{"the runner's 0000 directory aborts every pass", "mkdir a; mkdir -m0 z; give a z", false, "a z", "a z"},
		{"root's 0444 file stays", "touch f; chmod 444 f", false, "f", "f"},
		{"a link to root's 0444 file stays and stops rmdir", "touch ../f; chmod 444 ../f; mkdir a dir; ln -s ../../f dir/l; give a dir",
			false, "a dir dir/l", "a dir dir/l"},
		{"the runner's 0444 files go", "mkdir -p a/b; touch a/b/f; chmod 444 a/b/f; give a", true, "", ""},
	} {
		t.Run(row.name, func(t *testing.T) {
			cmd := exec.Command("sh", "-ec", `give() { chown -hR 1001:1001 "$@"; }; mkdir temp; give temp; cd temp; `+row.script)
			cmd.Dir = Dir(t, 0)
			Start(t, cmd).Must()
			for pass, want := range []string{row.first, row.second} {
				err := Wipe(t, cmd.Dir+"/temp", WipeOptions{ChildrenFirst: row.childrenFirst})
				if got := strings.Join(List(t, cmd.Dir+"/temp"), " "); got != want {
					t.Errorf("pass %d left %q (%v), want %q", pass+1, got, err, want)
				}
			}
		})
	}
}
