package lab

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// RandomTree fills top with entries of odd names, kinds and modes, each of which belongs to one of
// uids. Its symlinks lead to target. Equal arguments give equal trees.
func RandomTree(t T, top string, seed uint64, entries int, target string, uids ...int) {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 1))
	names := []string{"f", "with space", "new\nline", "\xff\xfe", "-rf", "...", "::error::", fmt.Sprintf("%0100d", 0)}
	modes := []uint32{0o755, 0o755, 0o644, 0o555, 0o444, 0o700, 0o500, 0o300, 0, 0o1777}
	dirs := []string{top}
	for i := range entries {
		path := filepath.Join(dirs[random.IntN(len(dirs))], fmt.Sprint(names[random.IntN(len(names))], i))
		kind, uid := random.IntN(10), uids[random.IntN(len(uids))]
		switch {
		case kind < 3 && len(path) < 2000:
			check(t, os.Mkdir(path, 0))
			dirs = append(dirs, path)
		case kind == 3:
			check(t, os.Symlink(target, path))
		case kind == 4:
			check(t, unix.Mknod(path, []uint32{unix.S_IFIFO, unix.S_IFSOCK}[i%2], 0))
		default:
			check(t, os.WriteFile(path, []byte(path), 0))
		}
		check(t, os.Lchown(path, uid, uid))
		if kind != 3 {
			check(t, unix.Chmod(path, modes[random.IntN(len(modes))]))
		}
	}
}

// Bind mounts source, a directory or a file, on a new entry of the same kind at target, which must
// lie in a [Dir].
func Bind(t T, source, target string) {
	t.Helper()
	info, err := os.Stat(source)
	if check(t, err); info.IsDir() {
		check(t, os.MkdirAll(target, 0o755))
	} else {
		check(t, writeFile(target, ""))
	}
	check(t, unix.Mount(source, target, "", unix.MS_BIND, ""))
}

// Swap keeps exchanging the two entries of each pair until stop is called.
func Swap(pairs [][2]string) (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for i := 0; ; i++ {
			select {
			case <-quit:
				return
			default:
				pair := pairs[i%len(pairs)] // Either may have been removed by now.
				_ = unix.Renameat2(unix.AT_FDCWD, pair[0], unix.AT_FDCWD, pair[1], unix.RENAME_EXCHANGE)
			}
		}
	}()
	return func() { close(quit); <-done }
}
