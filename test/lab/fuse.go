package lab

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// StalledMounts mounts FUSE filesystems whose daemon never answers in dir, and returns their names.
// There is a directory and a file that everyone may use, and one of each that only the runner may.
func StalledMounts(t T, dir string) (names []string) {
	t.Helper()
	check(t, os.MkdirAll(dir, 0o755))
	for user, options := range map[string]string{"shared": "user_id=0,allow_other", "private": fmt.Sprint("user_id=", UID)} {
		subdir, file := "stalled-"+user+"-dir", "stalled-"+user+"-file"
		check(t, os.Mkdir(dir+"/"+subdir, 0o755))
		check(t, writeFile(dir+"/"+file, ""))
		mountStalled(t, dir+"/"+subdir, unix.S_IFDIR, options)
		mountStalled(t, dir+"/"+file, unix.S_IFREG, options)
		names = append(names, subdir, file)
	}
	return names
}

// StallMount mounts one such filesystem on a new directory, which must lie in a [Dir]. After
// release, whatever waits for it gets an error.
func StallMount(t T, dir string) (release func()) {
	t.Helper()
	check(t, As(UID, func() error { return os.Mkdir(dir, 0o755) }))
	return mountStalled(t, dir, unix.S_IFDIR, fmt.Sprint("allow_other,user_id=", UID))
}

func mountStalled(t T, target string, mode uint32, options string) (release func()) {
	t.Helper()
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	check(t, err)
	release = sync.OnceFunc(func() { unix.Close(fd) }) // This fails every request that is still waiting.
	t.Cleanup(release)
	check(t, unix.Mount("stalled", target, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=%o,group_id=0,%s", fd, mode, options)))
	return release
}

// MustReturn calls f, and is fatal to t if f has not returned within [Patience].
func MustReturn(t T, f func()) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
	case <-time.After(Patience):
		t.Fatalf("the call has not returned after %v", Patience)
	}
}

// ReturnsWithin is fatal to t if f takes longer than limit. At that time it calls release, which must
// end whatever f may be waiting for.
func ReturnsWithin(t T, limit time.Duration, release, f func()) {
	t.Helper()
	timer := time.AfterFunc(limit, release)
	if f(); !timer.Stop() {
		t.Fatalf("the call had not returned after %v", limit)
	}
}
