// Package release_test installs stepshim as its users do, from the committed state of the checkout,
// and runs it where else they run containers.
package release_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// litter leaves, in the working directory, what the runner can neither list nor delete.
const litter = "mkdir -p out/ro out/shut; touch out/ro/file out/shut/file; chmod 555 out/ro; chmod 0 out/shut; "

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return lab.Start(t, cmd).Must()
}

func clone(t *testing.T) string {
	t.Helper()
	dir, config := lab.Dir(t, 0), lab.Dir(t, 0)+"/gitconfig"
	lab.WriteFile(t, 0, config, "[safe]\ndirectory = *\n", 0o644) // the checkout may be another user's
	run(t, "/", []string{"GIT_CONFIG_GLOBAL=" + config}, "git", "clone", "--quiet", "file://"+lab.Source(t, "."), dir)
	return dir
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) != 1 {
		t.Fatalf("%s matches %q, want one file", pattern, paths)
	}
	return paths[0]
}

// mainJob has the stepshimctl in bin clean up after a GitHub job.
func mainJob(t *testing.T, bin string) {
	t.Helper()
	e := lab.Default(t)
	r := lab.NewRunner(t, e)
	lab.Start(t, r.Command(bin+"/stepshimctl", "install", "github", r.Dir)).Must()
	job := r.StartJob(lab.JobOptions{Image: e.Image(lab.Busybox)})
	if got := job.Must(litter + "cd; " + litter + "umask"); got != "0022" {
		t.Errorf("the umask is %s", got)
	}
	if len(lab.NotHandedBack(t, r.Work, lab.UID)) == 0 {
		t.Error("the job left nothing to hand back")
	}
	if err := job.End(); err != nil {
		t.Fatal(err)
	}
	lab.WantHandedBack(t, r.Work)
	if left := lab.List(t, r.Temp); len(left) > 0 {
		t.Errorf("the wipe left %q\n%s", left, job.Log())
	}
}

func TestRelease(t *testing.T) {
	var dists [2]string
	for i, env := range [][]string{{"TZ=UTC"}, {"TZ=Asia/Tokyo"}} {
		dists[i] = clone(t) + "/dist"
		run(t, filepath.Dir(dists[i]), env, "make", "release")
	}
	dist := dists[0]

	t.Run("two builds are the same", func(t *testing.T) {
		first, second := run(t, dist, nil, "cat", "checksums.txt"), run(t, dists[1], nil, "cat", "checksums.txt")
		if first != second || strings.Count(first, "\n") != 3 {
			t.Errorf("want the same four checksums:\n%s\n\n%s", first, second)
		}
		run(t, dist, nil, "sha256sum", "--check", "checksums.txt")
	})

	t.Run("the archives hold static programs", func(t *testing.T) {
		for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
			dir := lab.Dir(t, 0)
			run(t, dir, nil, "tar", "xzf", only(t, dist+"/*_"+arch+".tar.gz"))
			for _, name := range []string{"stepshim", "stepshimctl"} {
				file, err := elf.Open(filepath.Join(dir, name))
				if err != nil {
					t.Fatal(err)
				}
				if file.Machine != machine || file.Section(".interp") != nil {
					t.Errorf("%s for %s is %v, or not static", name, arch, file.Machine)
				}
				_ = file.Close()
			}
			if arch == "arm64" {
				if got := run(t, dir, nil, "qemu-aarch64-static", "./stepshim", "--umask", "027", "--", "sh", "-c", "umask"); got != "0027" {
					t.Errorf("under qemu the umask is %s", got)
				}
			}
		}
	})

	t.Run("the Debian package runs a job", func(t *testing.T) {
		e, deb, workspace := lab.Default(t), only(t, dist+"/*_"+runtime.GOARCH+".deb"), lab.Dir(t, lab.UID)
		e.Must("run", "--rm", "-v", deb+":/stepshim.deb", "-v", workspace+":/src", "-w", "/src", e.Image(lab.Debian),
			"sh", "-ec", `dpkg -i /stepshim.deb; exec stepshim --strict -- sh -ec "$0"`, litter)
		if len(lab.List(t, workspace)) == 0 {
			t.Error("the job wrote nothing")
		}
		lab.WantHandedBack(t, workspace)

		root := lab.Dir(t, 0)
		run(t, "/", nil, "dpkg-deb", "--extract", deb, root)
		mainJob(t, root+"/usr/bin")
		for page, flag := range map[string]string{"stepshim": "umask", "stepshimctl-install-github": "fresh-home"} {
			run(t, root+"/usr/share/man/man1", nil, "zgrep", flag, page+".1.gz")
		}
		run(t, root+"/usr/share/bash-completion/completions", nil, "bash", "-ec", ". ./stepshimctl; complete -p stepshimctl")
	})
}

// TestGoInstall leaves cgo as the machine has it, which can make stepshimctl dynamic.
func TestGoInstall(t *testing.T) {
	bin := lab.Dir(t, 0)
	run(t, clone(t), []string{"GOBIN=" + bin}, "go", "install", "./cmd/...")
	mainJob(t, bin)
}

// TestInitContainer replays the Kubernetes recipe: one container fills a volume, and another runs from it.
func TestInitContainer(t *testing.T) {
	e, volume, workspace := lab.Default(t), lab.Dir(t, 0), lab.Dir(t, lab.UID)
	if err := os.Chmod(volume, 0o777); err != nil { // as an emptyDir is
		t.Fatal(err)
	}
	scratch := e.Derive(e.Image(lab.Empty), `ENTRYPOINT ["/stepshim"]`, lab.File{Path: "/stepshim", From: lab.Shim(t)})
	for range 2 { // an init container can be run again
		e.Must("run", "--rm", "--read-only", "--user", "65532", "--cap-drop", "ALL", "-v", volume+":/tools", scratch, "copy", "/tools")
	}
	e.Must("run", "--rm", "-v", volume+":/tools:ro", "-v", workspace+":/src", "-w", "/src", e.Image(lab.Busybox), "/tools/stepshim", "--", "sh", "-ec", litter)
	lab.WantHandedBack(t, workspace)
	if r := e.Docker("run", "--rm", scratch, "copy", "/missing"); r.Status != 125 || !strings.Contains(r.Stderr, "/missing") {
		t.Errorf("a copy to nowhere: %v", r)
	}
}
