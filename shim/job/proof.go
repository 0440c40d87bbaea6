package job

import "stepshim/shim/mechanisms/inode"

// An End that has left nothing undone writes an empty file for its workspace, and the
// next Begin there removes it. So a job that left no record, or that an older release
// began, leaves no proof either. Removing a file works even on a full disk.
const proofPrefix = "cleaned-"

func proofName(facts Facts) string { return proofPrefix + inode.Digest(facts.Workspace) }

// takeProof reports whether the last job in the workspace is known to have been cleaned.
func (s *Store) takeProof(facts Facts) bool {
	return s.engine != nil && inode.Unlink(s.FD, proofName(facts), 0) == nil
}

func (j *Job) leaveProof() {
	if j.r.Hooked && !j.r.WrittenBetweenJobs {
		_ = j.store.Create(proofName(j.r.Facts), nil, 0o600, j.store.Owner) // without it, the next job looks for itself
	}
}
