package systems

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/inode"
)

// guess finds the trees where no CI system names them. The workspace is the mount
// that holds the working directory, or else the only one. Other mounts count if
// they lie in it on the host.
func (l *Layout) guess(cwd string, shared bool, notTrees []string) {
	var mounts []Mount
	if !shared && container.Inside() {
		mounts = writableMounts(notTrees)
	}
	l.Workspace = mountHolding(cwd, shared)
	only, _ := OnlyMount(mounts) // the command is not known to work there
	top := cmp.Or(l.Workspace, only.Point)
	owner, mounted := ownerOf(top)
	if mounted {
		l.Guesses, l.Runner = []string{top}, container.FindRunner(l.Runner, owner)
	}
	workspace := onHost(top)
	for _, m := range mounts {
		switch {
		case inode.Within(top, m.Point), slices.Contains(l.Trees, m.Point):
		case mounted && owner.Unfit == nil && workspace.Holds(m):
			l.Guesses = append(l.Guesses, m.Point)
			l.Sources = append(l.Sources, filepath.Join(top, strings.TrimPrefix(m.Source, workspace.Source)))
		case m.OfUser:
			l.Unclaimed = append(l.Unclaimed, m.Point)
		}
	}
}

// mountHolding returns the mount that holds dir, or "". If root owns its top, it is
// some wider part of the host, and only dir is taken.
func mountHolding(dir string, shared bool) string {
	f, ok := statMounted(dir)
	if !ok {
		return ""
	}
	top := container.MountOf(f).Point
	if owner, ok := ownerOf(top); !shared && ok && owner.Unfit == nil {
		return top
	}
	return dir
}

func onHost(path string) Mount {
	f, _ := statMounted(path)
	m := container.MountOf(f)
	return Mount{Point: path, Source: filepath.Join(m.Source, strings.TrimPrefix(path, m.Point)), Device: m.Device}
}

// writableMounts leaves out those of the kernel, and those at or in the paths of skip.
func writableMounts(skip []string) (mounts []Mount) {
	skip = append(slices.Clone(skip), "/proc", "/sys", "/dev")
	for _, m := range container.Mounts() {
		skipped := slices.ContainsFunc(skip, func(dir string) bool { return len(dir) > 1 && inode.Within(m.Point, dir) })
		if skipped || !m.Has("rw") || m.Filesystem == "tmpfs" && m.Source == "/" {
			continue
		}
		if owner, ok := ownerOf(m.Point); ok {
			mounts = append(mounts, Mount{Point: m.Point, Source: m.Source, Device: m.Device, OfUser: owner.Unfit == nil})
		}
	}
	return mounts
}
