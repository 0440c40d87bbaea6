package job_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"stepshim/test/lab"
)

func goTool(t *testing.T, arch string, args ...string) string {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+arch)
	return lab.Start(t, cmd).Must()
}

// tianon/gosu#104
func TestBinaryIsSmallAndStatic(t *testing.T) {
	t.Parallel()
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		path := filepath.Join(t.TempDir(), "stepshim")
		goTool(t, arch, "build", "-trimpath", "-ldflags=-s -w -buildid=", "-buildvcs=false", "-o", path, "stepshim/cmd/stepshim")
		f, err := elf.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		if f.Machine != machine || slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("%s: not a static program for that processor", arch)
		}
		if info, _ := os.Stat(path); info.Size() > 3_500_000 {
			t.Errorf("%s: %d bytes, want at most 3,500,000", arch, info.Size())
		}
		for name := range strings.FieldsSeq(goTool(t, arch, "list", "-deps", "stepshim/cmd/stepshim")) {
			top, _, _ := strings.Cut(name, "/")
			if top == "net" || name == "crypto/tls" || strings.Contains(top, ".") && name != "golang.org/x/sys/unix" {
				t.Errorf("%s: links %s", arch, name)
			}
		}
	}
}

func TestIdlesSmallAndWithoutPolling(t *testing.T) {
	r := newRig(t, lab.Busybox)
	for _, wrapper := range []string{"stepshim -- sleep 1d", "stepshim idle"} {
		b := r.boxOf("", wrapper, "")
		// There is no event for the absence of wake-ups, so this waits for one whole second without any.
		const wakeUps = "cat /proc/1/task/*/status | grep ctxt_switches"
		for tries, before := 0, ""; ; tries++ {
			now := r.quiet(b.exec("", wakeUps))
			if now == before {
				break
			}
			if before = now; tries == 10 {
				t.Fatalf("%s keeps waking up", wrapper)
			}
			time.Sleep(time.Second)
		}
		if kB, err := strconv.Atoi(r.quiet(b.exec("", "awk '/VmRSS/ { print $2 }' /proc/1/status"))); err != nil || kB > 6000 {
			t.Errorf("%s holds %d kB (%v), want under 6 MB", wrapper, kB, err)
		}
	}
}
