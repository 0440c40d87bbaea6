package command

// Link describes a symbolic link on the way to a directory that a setting names.
type Link struct {
	// InImage says that it lies in the filesystem of a container that serves one job.
	InImage bool
	// InJobsTree says that it lies in a tree of the job, or in its working directory.
	InJobsTree bool
	// OnWritableMount says that it lies on a mount that this container can write.
	OnWritableMount bool
	// InRootsDirectory and IsRoots say who owns the link's directory, and the link.
	InRootsDirectory, IsRoots bool
}

// MayBeAJobs reports whether an earlier job could have left the link. Following
// such a link would let that job choose what root chowns or deletes.
func (l Link) MayBeAJobs() bool {
	switch {
	case l.InImage:
		return false
	case l.InJobsTree:
		return true
	}
	return !l.InRootsDirectory && (l.IsRoots || l.OnWritableMount)
}
