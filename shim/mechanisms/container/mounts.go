package container

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"stepshim/shim/mechanisms/inode"
)

// Mount is a line of proc_pid_mountinfo(5).
type Mount struct {
	ID     uint64
	Device string
	// Source is the directory of its filesystem that it shows, at Point.
	Source, Point string
	Filesystem    string
	options       string
}

// Mounts lists this process's mounts, as they were at the first call.
var Mounts = sync.OnceValue(CurrentMounts)

// CurrentMounts lists them as they are now.
func CurrentMounts() (mounts []Mount) {
	table, _ := inode.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		own, ofFilesystem, _ := strings.Cut(line, " - ")
		if f := strings.Fields(own); len(f) > 5 {
			id, _ := strconv.ParseUint(f[0], 10, 64)
			filesystem, _, _ := strings.Cut(ofFilesystem, " ")
			mounts = append(mounts, Mount{id, f[2], unescape(f[3]), unescape(f[4]), filesystem, f[5]})
		}
	}
	return mounts
}

// MountOf returns the mount that holds f.
func MountOf(f inode.File) Mount {
	for _, m := range Mounts() {
		if m.ID == f.Mount {
			return m
		}
	}
	return Mount{}
}

// Has reports whether the mount has an option, such as "rw" or "idmapped".
func (m Mount) Has(option string) bool { return slices.Contains(strings.Split(m.options, ","), option) }

// SourceAsListed returns Source with the kernel's escapes.
func (m Mount) SourceAsListed() string { return escaper.Replace(m.Source) }

var (
	escaper   = strings.NewReplacer(`\`, `\134`, " ", `\040`, "\t", `\011`, "\n", `\012`)
	unescaper = strings.NewReplacer(`\134`, `\`, `\040`, " ", `\011`, "\t", `\012`, "\n")
)

// unescape spares most steps the cost of building the replacer's tables.
func unescape(path string) string {
	if !strings.Contains(path, `\`) {
		return path
	}
	return unescaper.Replace(path)
}

// ResolverNear returns a function that frees a path of links, for paths that somebody
// else chose. It does not enter a network or FUSE mount unless that holds near, since
// such a mount may never answer. From there on it takes a path as it is written.
// For a bind mount of something in near, it returns the path that this has there.
func ResolverNear(near string) func(path string) string {
	var distant []string
	var home Mount
	byPoint := map[string]Mount{}
	for _, m := range CurrentMounts() {
		byPoint[m.Point] = m
		if inode.Within(near, m.Point) && len(m.Point) >= len(home.Point) {
			home = m
		} else if !inode.IsLocalType(m.Filesystem) && !inode.Within(near, m.Point) {
			distant = append(distant, m.Point)
		}
	}
	return func(path string) string {
		path = inode.Resolved(path, distant...)
		bind, isMount := byPoint[path]
		if !isMount || bind.Device != home.Device || !inode.Within(bind.Source, home.Source) || inode.Within(path, near) {
			return path
		}
		if origin := filepath.Join(home.Point, strings.TrimPrefix(bind.Source, home.Source)); inode.Within(origin, near) {
			return origin
		}
		return path
	}
}
