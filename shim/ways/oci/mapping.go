package oci

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/runtime-spec/specs-go/features"
	"golang.org/x/sys/unix"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/handback"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/settings"
)

// spareID stands on disk for the runner's own number in the container, until the
// hand-back. It is the highest ID that every program takes for positive.
const spareID = 1<<31 - 2

// mapping shows the runner's ID as root, and all others as themselves. Root on
// disk is left out, so no ID in the container can become it. In the spec,
// ContainerID is the ID on disk and HostID the one that is seen.
func mapping(runner uint32) []specs.LinuxIDMapping {
	return slices.DeleteFunc([]specs.LinuxIDMapping{
		{ContainerID: runner, HostID: 0, Size: 1},
		{ContainerID: 1, HostID: 1, Size: runner - 1},
		{ContainerID: runner + 1, HostID: runner + 1, Size: spareID - runner - 1},
		{ContainerID: spareID, HostID: runner, Size: 1},
	}, func(m specs.LinuxIDMapping) bool { return m.Size == 0 })
}

var errNotNeeded = errors.New("the container makes no files there as the host's root")

// decideMapping reports whether the container's writable mounts are to be mapped,
// and readies them if so.
func (r *handler) decideMapping(s *survey, j *job.Job, facts job.Facts) bool {
	why := r.whyNotMap(s, slices.DeleteFunc(slices.Clone(s.binds), func(b bind) bool { return !b.writable }))
	if why == nil {
		why = r.checkNeighbours(s)
	}
	if why == nil {
		why = readyForMapping(s, j, facts)
	}
	if why != nil && !errors.Is(why, errNotNeeded) {
		r.log.Printf("not mapped, so its files are handed back at deletion: %v", why)
		j.NoteTrouble("a container was not mapped: " + why.Error())
	}
	return why == nil
}

// whyNotMap returns nil if mapping is wanted, would help and would work.
func (r *handler) whyNotMap(s *survey, binds []bind) error {
	p := s.spec.Process
	inUserNamespace := slices.ContainsFunc(s.spec.Linux.Namespaces, func(ns specs.LinuxNamespace) bool { return ns.Type == specs.UserNamespace })
	// A command that is going to drop to the runner's IDs must find its files under them.
	// The variable can only forgo the mapping, so it needs no trust.
	drops := process.Env(p.Env).Get(settings.Variable("user")) != "" || shimDrops(p.Args)
	keepsRootsFiles := len(s.excludes()) > 0
	switch {
	case !r.config.MapRoot, inUserNamespace, container.Remapped(), p.User.UID != 0, drops, keepsRootsFiles, settings.IsDisabled(p.Env), len(binds) == 0:
		return errNotNeeded
	case s.runner.GID == 0, max(s.runner.UID, s.runner.GID) >= spareID:
		return fmt.Errorf("the runner's IDs %s cannot be mapped", s.runner)
	}
	if err := CheckRunc(r.config.Runc); err != nil {
		return err
	}
	for _, b := range binds {
		if len(s.spec.Mounts[b.index].UIDMappings) > 0 || CheckFilesystem(b.source) != nil {
			return fmt.Errorf("%s cannot be mapped", b.source)
		}
	}
	return nil
}

// checkNeighbours refuses where root would go on writing files that nobody could
// change through the mapping.
func (r *handler) checkNeighbours(s *survey) error {
	running, err := r.runningSpecs()
	own := job.Facts{Base: s.base}
	for _, path := range s.writable() {
		own.AddTree(path, job.Tree{})
	}
	for _, spec := range running {
		for _, b := range bindsOf(spec, s.base) {
			if b.writable && len(spec.Mounts[b.index].UIDMappings) == 0 && own.Reaches(b.source) {
				return errors.New("an unmapped container writes to the same directories")
			}
		}
	}
	return err
}

// readyForMapping hands back what root owns in the job's trees. In any other
// directory, root's older files are not the job's to change, so there it refuses.
func readyForMapping(s *survey, j *job.Job, facts job.Facts) error {
	// A step on the host may have made root's files for a later one.
	takesTrees := s.role != job.Action || j.Facts().HasJobContainer()
	var paths []string
	for path, tree := range facts.Trees {
		if takesTrees && tree.Origin == job.Defined {
			paths = append(paths, path)
		}
	}
	for _, source := range s.writable() {
		top, born := container.MadeByEngine(source)
		inTrees := facts.Home != "" && inode.Within(source, facts.Base) || facts.Trees[source].Origin == job.Defined
		switch {
		case takesTrees && inTrees:
		case born != 0 && !inTrees:
			paths = append(paths, top)
		case handback.Finds(source, nil, func(info *inode.Info) bool { return info.Owner.UID == 0 || info.Owner.GID == 0 }):
			return fmt.Errorf("%s holds files of root's", source)
		}
	}
	return j.ReadyForMapping(s.runner, paths)
}

func mapRepositories(j *job.Job, facts job.Facts) {
	for path, tree := range facts.Trees {
		if tree.Origin == job.Defined {
			j.MapRepositories(facts.Runner, path)
		}
	}
}

// shimDrops reports whether args start the shim with --user.
func shimDrops(args []string) bool {
	at := slices.IndexFunc(args, func(arg string) bool { return filepath.Base(arg) == "stepshim" })
	if at < 0 {
		return false
	}
	s, err := settings.Parse(args[at+1:], nil)
	return err == nil && s.User+s.ImageUser != ""
}

var errOldRunc = errors.New("the runtime is not runc 1.2 or later")

// CheckRunc returns nil if the runtime honours a mount's mappings. runc 1.1
// ignores them silently, and some versions of crun claim them and then fail.
func CheckRunc(path string) error {
	var f features.Features
	out, err := exec.Command(path, "features").Output()
	if err != nil || json.Unmarshal(out, &f) != nil || f.Annotations["org.opencontainers.runc.version"] == "" ||
		f.Linux == nil || f.Linux.MountExtensions == nil || f.Linux.MountExtensions.IDMap == nil {
		return errOldRunc
	}
	if enabled := f.Linux.MountExtensions.IDMap.Enabled; enabled == nil || !*enabled {
		return errOldRunc
	}
	return nil
}

// CheckFilesystem returns nil if the kernel can map the filesystem at path. It
// tries, on a copy of the mount that is attached nowhere.
func CheckFilesystem(path string) error {
	userns, err := newUserNamespace()
	if err != nil {
		return fmt.Errorf("create a user namespace: %w", err)
	}
	defer inode.File{FD: userns}.Close()
	tree, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err == nil {
		defer inode.File{FD: tree}.Close()
		err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(userns)})
	}
	return inode.PathError("map IDs on", path, err)
}

// newUserNamespace takes the namespace of a child that is stopped at its exec.
func newUserNamespace() (int, error) {
	runtime.LockOSThread() // a tracer is a thread
	defer runtime.UnlockOSThread()
	ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: 0, Size: 1}}
	child := exec.Command("/proc/self/exe", "--version")
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids, Ptrace: true}
	if err := child.Start(); err != nil {
		return -1, err
	}
	defer func() { _ = child.Process.Kill(); _ = child.Wait() }()
	return unix.Open("/proc/"+strconv.Itoa(child.Process.Pid)+"/ns/user", unix.O_RDONLY|unix.O_CLOEXEC, 0)
}
