// Hosts boots virtual machines under QEMU, and tries the Debian packages there.
//
//	make test-hosts [ARGS='[-from WORD] [-run PATTERN] [debian-11|debian-13|arm64]...']
//
// Each machine has its distribution's kernel, and no network. Debian 11 and 13 have systemd, AppArmor
// and Docker, and run the program in ./guest twice. The first run ends when this program kills QEMU,
// which is the power cut. The arm64 machine has only runc, and runs the program in ./armguest.
//
// It needs no root. The processor is emulated, since KVM is often missing or broken on a machine that is
// itself virtual.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const timeLimit = 40 * time.Minute

var cache = cmp.Or(os.Getenv("STEPSHIM_LAB_CACHE"), "/var/cache/stepshim-lab")

var (
	from = flag.String("from", "", "after the set-up, go straight to the first trial whose name has this word")
	only = flag.String("run", "", "on arm64, run only the tests of test/init that match this pattern")
)

func main() {
	flag.Parse()
	systems := flag.Args()
	if len(systems) == 0 {
		systems = []string{"debian-11", "debian-13", "arm64"}
	}
	if err := try(systems); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func try(systems []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	dir, err := os.MkdirTemp("/var/tmp", "stepshim-hosts-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var machines sync.WaitGroup
	failures := make([]error, len(systems))
	for i, name := range systems {
		m := machine{name: name, image: filepath.Join(cache, "hosts", name), dir: filepath.Join(dir, name)}
		machines.Go(func() { failures[i] = m.try(ctx) })
	}
	machines.Wait()
	return errors.Join(failures...)
}

func findPackage(arch string) (string, error) {
	packages, _ := filepath.Glob("dist/stepshim_*_" + arch + ".deb")
	if len(packages) != 1 {
		return "", fmt.Errorf("find the package for %s in dist: there are %d; run make release", arch, len(packages))
	}
	return packages[0], nil
}

// goFor returns a go command that builds for arch.
func goFor(arch string, args ...string) []string {
	return append([]string{"env", "CGO_ENABLED=0", "GOARCH=" + arch, "go"}, args...)
}

func runEach(commands ...[]string) error {
	for _, args := range commands {
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("run %s: %w\n%s", args[0], err, out)
		}
	}
	return nil
}
