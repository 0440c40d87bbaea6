package lab

import (
	"fmt"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"
)

// Shape is the form of a generated tree.
type Shape string

// The shapes.
const (
	NodeModules Shape = "node_modules" // Many small packages, some nested.
	BazelOutput Shape = "bazel"        // Read-only files, symlink forests, and 0555 directories where root's.
	Flat        Shape = "flat"         // One directory.
	Deep        Shape = "deep"         // A chain with a level for every 100 entries.
)

// Shapes lists every shape.
var Shapes = []Shape{NodeModules, BazelOutput, Flat, Deep}

// TreeOptions describe a generated tree. Equal options give equal trees.
type TreeOptions struct {
	Shape     Shape
	Entries   int
	RootShare float64 // The chance, from 0 to 1, that an entry is root's and not the runner's.
	Seed      uint64
}

// Generate puts exactly options.Entries entries below top, which is made for the runner if it is
// missing. Files are empty.
func Generate(t T, top string, options TreeOptions) {
	t.Helper()
	if !exists(top) {
		check(t, os.MkdirAll(top, 0o755))
		check(t, os.Chown(top, UID, UID))
	}
	f, err := os.Open(top)
	check(t, err)
	defer f.Close()
	g := &generator{left: options.Entries, share: options.RootShare, random: rand.New(rand.NewPCG(options.Seed, 0))}
	part, known := map[Shape]func(int){
		NodeModules: g.nodePackage, BazelOutput: g.bazelPackage, Deep: g.chain,
		Flat: func(dir int) { g.files(dir, g.left, 0o644) },
	}[options.Shape]
	if !known {
		t.Fatalf("generate %s: unknown shape %q", top, options.Shape)
	}
	for g.left > 0 {
		part(int(f.Fd()))
	}
	if g.err != nil {
		t.Fatalf("generate %s: %v", top, g.err)
	}
}

// generator's methods do nothing once no entries are left, which is also how an error stops it.
type generator struct {
	left   int
	share  float64
	random *rand.Rand
	err    error
}

func (g *generator) nodePackage(dir int) {
	g.dir(dir, "pkg", 0o755, func(pkg int) {
		g.files(pkg, 3+g.random.IntN(6), 0o644)
		for range g.random.IntN(4) {
			g.dir(pkg, "lib", 0o755, func(lib int) { g.files(lib, g.random.IntN(24), 0o644) })
		}
		if g.random.IntN(5) == 0 {
			g.dir(pkg, "node_modules", 0o755, g.nodePackage)
		}
	})
}

func (g *generator) bazelPackage(dir int) {
	g.dir(dir, "external", 0o755, func(repo int) {
		for range 1 + g.random.IntN(20) {
			g.dir(repo, "bin", 0o755, func(bin int) {
				g.dir(bin, "_objs", 0o555, func(objs int) { g.files(objs, g.random.IntN(30), 0o555) })
				g.dir(bin, "runfiles", 0o755, func(forest int) {
					for range g.random.IntN(40) {
						g.add(forest, "link", func(name string, _ bool) error { return unix.Symlinkat("../"+name, forest, name) })
					}
				})
			})
		}
	})
}

// chain holds one descriptor at a time, since it may be deeper than their limit.
func (g *generator) chain(top int) {
	dir, err := unix.Dup(top)
	for g.ok(err) && g.left > 0 {
		g.files(dir, 99, 0o644)
		parent := dir
		dir = g.mkdir(parent, "d", 0o755)
		unix.Close(parent)
	}
	unix.Close(dir)
}

func (g *generator) files(dir, count int, mode uint32) {
	for range count {
		g.add(dir, "file", func(name string, _ bool) error { return unix.Mknodat(dir, name, unix.S_IFREG|mode, 0) })
	}
}

func (g *generator) dir(parent int, prefix string, rootMode uint32, fill func(int)) {
	if fd := g.mkdir(parent, prefix, rootMode); fd >= 0 {
		fill(fd)
		unix.Close(fd)
	}
}

// mkdir returns the new directory's descriptor, or -1. The runner's directories are always 0755,
// so that a tree with no share for root is already right.
func (g *generator) mkdir(parent int, prefix string, rootMode uint32) int {
	fd := -1
	g.add(parent, prefix, func(name string, root bool) error {
		mode := uint32(0o755)
		if root {
			mode = rootMode
		}
		err := unix.Mkdirat(parent, name, mode)
		if err == nil {
			fd, err = unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		}
		return err
	})
	return fd
}

func (g *generator) add(dir int, prefix string, create func(name string, root bool) error) {
	if g.left == 0 {
		return
	}
	g.left--
	name, root := fmt.Sprintf("%s-%x", prefix, g.left), g.random.Float64() < g.share
	if g.ok(create(name, root)) && !root {
		g.ok(unix.Fchownat(dir, name, UID, UID, unix.AT_SYMLINK_NOFOLLOW))
	}
}

func (g *generator) ok(err error) bool {
	if err != nil {
		g.left, g.err = 0, err
	}
	return err == nil
}
