// Package lab is the world that stepshim is tested in: private Docker engines, images made from
// local files, and a replay of GitHub's runner, which works as an ordinary user.
//
// All of it lives inside the shield. A test package calls [Main] from TestMain, and a program wraps
// its work in [Program]. What a function makes is removed when the [T] that it was given ends. A
// failure of the lab, or a tool that test/setup.sh has not installed, is fatal to that T; a failure
// of a command under test is a [Result].
package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"stepshim/test/shield"
)

// UID is the runner's user and group ID.
const UID = 1001

// T is the part of [testing.TB] that the lab needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(func())
}

// Main builds the product and runs a package's tests inside the shield.
func Main(m *testing.M) {
	enter()
	os.Exit(m.Run())
}

// Program builds the product and calls run inside the shield. What precedes it in main happens more
// than once. Fatalf, from any goroutine, exits with status 1; Logf prints if LAB_VERBOSE is set.
func Program(run func(T)) {
	enter()
	Scope(run)
}

// Scope gives a part of a program a T of its own, whose clean-ups happen when run returns.
func Scope(run func(T)) {
	var p program
	run(&p)
	for _, f := range slices.Backward(p.cleanups) {
		f()
	}
}

type program struct {
	mu       sync.Mutex
	cleanups []func()
}

func (*program) Helper() {}

// Fatalf leaves the clean-up to the shield.
func (*program) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	os.Exit(1)
}

func (*program) Logf(format string, args ...any) {
	if os.Getenv("LAB_VERBOSE") != "" {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func enter() {
	shield.Enter(buildProduct)
	err := errors.Join(os.Setenv("PATH", systemPath()+":"+os.Getenv("PATH")), addUser("runner", UID))
	if err != nil {
		panic(err)
	}
}

// addUser relies on the shield's overlay on /etc.
func addUser(name string, id int) error {
	if _, err := user.LookupId(strconv.Itoa(id)); err == nil {
		return nil
	}
	return errors.Join(
		appendLine("/etc/passwd", fmt.Sprintf("%s:x:%d:%[2]d::/nonexistent:/bin/sh", name, id)),
		appendLine("/etc/group", fmt.Sprintf("%s:x:%d:", name, id)),
	)
}

func appendLine(path, line string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, line)
	return errors.Join(err, f.Close())
}

// buildProduct keeps a failure for whoever asks for that binary, so that other tests still run.
func buildProduct(scratch string) error {
	for _, name := range []string{"stepshim", "stepshimctl"} {
		path := filepath.Join(scratch, "bin", name)
		cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w -buildid=", "-o", path, "stepshim/cmd/"+name)
		if dir := os.Getenv("STEPSHIM_TEST_BIN"); dir != "" {
			// A copy, since the runner may be unable to enter the checkout.
			cmd = exec.Command("install", "-D", filepath.Join(dir, name), path)
		}
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			report := fmt.Appendf(nil, "%v\n%s", err, out)
			if err := os.WriteFile(filepath.Join(scratch, name+".failure"), report, 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

// Shim returns the path of stepshim, which any user can run.
func Shim(t T) string { t.Helper(); return binary(t, "stepshim") }

// Ctl returns the path of stepshimctl, which lies beside stepshim.
func Ctl(t T) string { t.Helper(); return binary(t, "stepshimctl") }

func binary(t T, name string) string {
	t.Helper()
	if report, err := os.ReadFile(filepath.Join(scratch(t), name+".failure")); err == nil {
		t.Fatalf("build %s: %s", name, report)
	}
	return filepath.Join(scratch(t), "bin", name)
}

func scratch(t T) string {
	t.Helper()
	dir := shield.Scratch()
	if dir == "" {
		t.Fatalf("use the lab: outside the shield; call lab.Main or lab.Program")
	}
	return dir
}

func cacheDir() string { return cmp.Or(os.Getenv("STEPSHIM_LAB_CACHE"), "/var/cache/stepshim-lab") }

// systemPath puts the lab's Docker and Debian's runc before any that the machine has.
func systemPath() string {
	path := dockerPath("20") + ":/usr/sbin:/usr/bin:/sbin:/bin"
	if version := DockerVersion(); version != "20" {
		return dockerPath(version) + ":" + path
	}
	return path
}

// Cached returns the path of a product of test/setup.sh, such as "debian.tar" or the prefix "bazel".
func Cached(t T, name string) string {
	t.Helper()
	path := filepath.Join(cacheDir(), name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; run test/setup.sh", err)
	}
	return path
}

// Tool returns the path of a program that test/setup.sh has made: "runc" (1.4), "act" or "docker-compose".
func Tool(t T, name string) string { t.Helper(); return Cached(t, name+"/bin/"+name) }

// Source returns the path of a file in the checkout, given relative to its top.
func Source(t T, name string) string {
	t.Helper()
	dir, err := os.Getwd()
	for check(t, err); dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, name)
		}
	}
	t.Fatalf("find %s: the working directory is not in the checkout", name)
	return ""
}

// Dir returns a new directory that belongs to uid. Unlike a test's TempDir, any user can reach it.
func Dir(t T, uid int) string {
	t.Helper()
	dir, err := os.MkdirTemp(scratch(t), "")
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(unmountBelow(dir), os.RemoveAll(dir))) })
	check(t, errors.Join(os.Chmod(dir, 0o755), os.Chown(dir, uid, uid)))
	return dir
}

// WriteFile writes a file as uid, and makes the directories that lead to it.
func WriteFile(t T, uid int, path, content string, mode os.FileMode) {
	t.Helper()
	check(t, As(uid, func() error { return errors.Join(writeFile(path, content), os.Chmod(path, mode)) }))
}

func writeFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}

// As calls f with the file permissions of uid. Goroutines and processes that f starts are root's.
func As(uid int, f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked: the thread ends with the goroutine.
		err := dropFileRights(uid)
		if err == nil {
			err = f()
		}
		result <- errors.Join(err, dropFileRights(0)) // The main thread is parked instead, and shows in /proc.
	}()
	return <-result
}

// Check ends t if there is an error.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

var check = Check

func lines(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r == '\n' || r == '\r' })
}

// Equal fails the test if got is not want.
func Equal[V comparable](t testing.TB, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
