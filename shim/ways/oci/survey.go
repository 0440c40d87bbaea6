package oci

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/container"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/settings"
	"stepshim/shim/systems"
	"stepshim/shim/systems/github"
)

// A survey is what a container's spec says of its place in a job.
type survey struct {
	spec *specs.Spec
	role job.Role
	// base is the runner's topmost directory in a work directory.
	base   string
	runner inode.Owner
	// binds are the directories of that runner's which the container mounts.
	binds []bind
	// mounts is set for a container that GitHub's runner has started.
	mounts github.Mounts
	// trees are the directories that any other CI system gives to its job.
	trees []string
	// hasShim says that the docker wrapper has put the shim in, and will end the job.
	hasShim bool
}

type bind struct {
	index    int // in the spec's mounts
	source   string
	writable bool
}

// bindsOf returns a spec's bind mounts, with the links in their sources resolved.
// For another container's spec, near is as in [container.ResolverNear].
func bindsOf(spec *specs.Spec, near string) (binds []bind) {
	resolve := func(path string) string { return inode.Resolved(path) }
	if near != "" {
		resolve = container.ResolverNear(near)
	}
	for i, m := range spec.Mounts {
		has := func(option string) bool { return slices.Contains(m.Options, option) }
		if m.Type == "bind" || has("bind") || has("rbind") {
			binds = append(binds, bind{i, resolve(m.Source), !has("ro") && !has("rro")})
		}
	}
	return binds
}

func mountsOf(spec *specs.Spec, binds []bind) github.Mounts {
	mounts := github.Mounts{}
	for _, b := range binds {
		mounts[spec.Mounts[b.index].Destination] = b.source
	}
	return mounts
}

// isHelper allows for the init that an engine can put before every container's program.
func isHelper(spec *specs.Spec) bool { return slices.Contains(spec.Process.Args, engine.HelperProgram) }

// survey finds what the container shares with a runner. If that is nothing, it has no binds.
func (r *handler) survey(spec *specs.Spec) *survey {
	s := &survey{spec: spec, role: job.OtherContainer, hasShim: slices.Contains(spec.Process.Args, settings.MountedShim)}
	binds := bindsOf(spec, "")
	mounts := mountsOf(spec, binds)
	// One container serves one runner. GitHub's is the one whose HOME it has.
	s.base, s.runner = r.runnerOf(mounts.Work())
	if s.base != "" {
		s.recogniseGitHub(mounts)
	}
	for _, b := range binds {
		base, owner := r.runnerOf(b.source)
		if s.base == "" {
			s.base, s.runner = base, owner
		}
		if info, _ := inode.StatPath(b.source); base != "" && owner.UID == s.runner.UID && info.IsDir() {
			s.binds = append(s.binds, b)
		}
	}
	if trees := systems.JobTrees(spec.Process.Env, spec.Process.Args, spec.Process.Cwd); s.mounts == nil && trees != nil {
		s.role = job.JobContainer
		for _, tree := range trees {
			// The container's variables can choose only among what it may write anyway.
			if path := mounts.OnHost(filepath.Clean(tree)); s.canWrite(path) {
				s.trees = append(s.trees, path)
			}
		}
	}
	return s
}

func (s *survey) recogniseGitHub(mounts github.Mounts) {
	switch process := s.spec.Process; {
	case !github.StartedByRunner(process.Env):
	case mounts.IsJobContainer() && (s.hasShim || github.IsIdleCommand(process.Args)):
		s.role, s.mounts = job.JobContainer, mounts
	case mounts.IsAction():
		s.role, s.mounts = job.Action, mounts
	}
}

// writable returns the directories that the container can fill.
func (s *survey) writable() (paths []string) {
	for _, b := range s.binds {
		if b.writable {
			paths = append(paths, b.source)
		}
	}
	return paths
}

// excludes returns what the container keeps out of the hand-back. It can name only
// paths that it may write anyway.
func (s *survey) excludes() []string {
	paths := settings.Excludes(s.spec.Process.Env, s.spec.Process.Cwd, mountsOf(s.spec, s.binds).OnHost)
	for _, path := range systems.CleanedAsRoot(s.spec.Process.Env) {
		paths = append(paths, mountsOf(s.spec, s.binds).OnHost(path))
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !s.canWrite(path) })
}

func (s *survey) canWrite(path string) bool {
	return slices.ContainsFunc(s.writable(), func(source string) bool { return inode.Within(path, source) })
}

// runnerOf finds the runner that path belongs to, or returns "". It asks each
// directory from a work directory down to path, since what a job can change lies
// further down.
func (r *handler) runnerOf(path string) (base string, owner inode.Owner) {
	var candidates []container.Candidate
	for _, work := range r.config.WorkDirs {
		if !inode.Within(path, work) {
			continue
		}
		base = work
		for name := range strings.SplitSeq(strings.TrimPrefix(path, work), "/") {
			base = filepath.Join(base, name)
			if info, err := inode.StatPath(base); err == nil && info.IsDir() {
				candidates = append(candidates, container.Candidate{Owner: info.Owner, Dir: base, Unfit: container.CheckOwner(info.Owner)})
			}
		}
	}
	if runner := container.FindRunner(candidates...); runner.Unfit == nil {
		return runner.Dir, runner.Owner
	}
	return "", inode.Owner{}
}

// onHost returns what the host calls a user of the container.
func onHost(spec *specs.Spec, user specs.User) inode.Owner {
	translate := func(id uint32, mappings []specs.LinuxIDMapping) uint32 {
		for _, m := range mappings {
			if id >= m.ContainerID && id-m.ContainerID < m.Size {
				return m.HostID + id - m.ContainerID
			}
		}
		return id
	}
	return inode.Owner{UID: translate(user.UID, spec.Linux.UIDMappings), GID: translate(user.GID, spec.Linux.GIDMappings)}
}
