// Barewalk is a parallel walk by name, with no defence against links, mounts or races. It shares no
// code with the product, so it can both check its work and show what that work costs at the least.
//
//	barewalk UID DIR PERCENT
//
// It gives root that share of the entries below DIR, and UID the rest. It prints how many entries
// there were, and how many of them were not UID's.
package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var (
	owner, percent int
	work           sync.WaitGroup
	seen, wrong    atomic.Int64
	busyCores      = make(chan struct{}, 2*runtime.GOMAXPROCS(0)) // with work at hand for each
	buffers        = sync.Pool{New: func() any { return new([64 << 10]byte) }}
)

type entry struct {
	ino   uint64
	name  string
	isDir bool
}

func main() {
	owner, _ = strconv.Atoi(os.Args[1])
	percent, _ = strconv.Atoi(os.Args[3])
	descend(&directory{fd: unix.AT_FDCWD}, os.Args[2])
	work.Wait()
	fmt.Println(seen.Load(), wrong.Load())
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "barewalk:", err)
		os.Exit(1)
	}
}

// A directory is closed by its last user, since a tree can be deeper than the limit on descriptors.
type directory struct {
	fd    int
	users atomic.Int64
}

func (d *directory) release() {
	if d.users.Add(-1) == 0 {
		unix.Close(d.fd)
	}
}

// spawn runs f on an idle core, or else at once.
func spawn(f func()) {
	select {
	case busyCores <- struct{}{}:
		work.Go(func() { f(); <-busyCores })
	default:
		f()
	}
}

func descend(parent *directory, name string) {
	fd, err := unix.Openat(parent.fd, name, unix.O_DIRECTORY, 0)
	check(err)
	parent.release()
	dir := &directory{fd: fd}
	dir.users.Add(1)
	var subdirs []string
	for part := range slices.Chunk(list(fd), 128) {
		for _, e := range part {
			if e.isDir {
				subdirs = append(subdirs, e.name)
			}
		}
		dir.users.Add(1)
		spawn(func() { visit(fd, part); dir.release() })
	}
	dir.users.Add(int64(len(subdirs)))
	dir.release()
	for _, name := range subdirs {
		spawn(func() { descend(dir, name) })
	}
}

func list(dir int) (entries []entry) {
	buf := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buf)
	for {
		n, err := unix.Getdents(dir, buf[:])
		if check(err); n == 0 {
			slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.ino, b.ino) })
			return entries
		}
		for rest := buf[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[16:]):] {
			if name := string(rest[19 : 19+bytes.IndexByte(rest[19:], 0)]); name != "." && name != ".." {
				entries = append(entries, entry{binary.NativeEndian.Uint64(rest), name, rest[18] == unix.DT_DIR})
			}
		}
	}
}

func visit(dir int, entries []entry) {
	strangers := 0
	for _, e := range entries {
		var st unix.Stat_t
		check(unix.Fstatat(dir, e.name, &st, unix.AT_SYMLINK_NOFOLLOW))
		if int(st.Uid) != owner {
			strangers++
		}
		to := owner
		if int(e.ino*0x9E3779B97F4A7C15>>32%100) < percent { // the same scattered entries each time
			to = 0
		}
		if int(st.Uid) != to {
			check(unix.Fchownat(dir, e.name, to, to, unix.AT_SYMLINK_NOFOLLOW))
		}
	}
	seen.Add(int64(len(entries)))
	wrong.Add(int64(strangers))
}
