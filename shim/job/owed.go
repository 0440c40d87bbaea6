package job

import (
	"cmp"
	"slices"

	"stepshim/shim/mechanisms/inode"
)

// clean carries c out, except for what is kept. It also hands back what containers kept
// until they were removed. The list is saved first, since the clean-up may be killed.
func (k *keptList) clean(c Cleanup) error {
	j := k.j
	k.noteOwed(c.Trees)
	j.Outcome().AddPath("record what containers keep", j.store.Path, k.save())
	c.Keep, c.Trees = append(c.Keep, k.rules()...), append(c.Trees, k.releasedTrees()...)
	if err := j.store.clean(c); err != nil {
		return err
	}
	k.released = nil
	k.entries = slices.DeleteFunc(k.entries, func(entry Kept) bool {
		return entry.Why == ForDeployment && !holdsOthers(entry.Rules[0].Path, j.r.Runner, nil)
	})
	_ = k.save() // else the same is handed back again
	if j.r.Hooked {
		j.Outcome().Leftovers = k.leftovers()
	}
	if k.listed { // Otherwise nothing is known of their states.
		j.Outcome().Kept = k.entries
	}
	return nil
}

// noteOwed adds to each container's entry what it keeps from going back now.
func (k *keptList) noteOwed(trees []Handback) {
	for i := range k.entries {
		entry := &k.entries[i]
		for _, rule := range entry.Rules {
			for _, tree := range slices.Concat(trees, k.releasedTrees()) {
				if part, overlaps := tree.partAt(rule.Path); overlaps && entry.Why == ByContainer {
					entry.Owed = owe(entry.Owed, part)
				}
			}
		}
	}
}

// partAt returns what the tree has at or beneath path.
func (t Handback) partAt(path string) (part Handback, overlaps bool) {
	if inode.Within(t.Path, path) {
		return t, true
	}
	info, err := inode.StatPath(path)
	overlaps = inode.Within(path, t.Path) && (err != nil || info.IsDir())
	t.Path, t.ID = path, info.ID
	return t, overlaps
}

// owe adds a part to a list that has one for each path, so that it does not grow from job to job.
func owe(owed []Handback, part Handback) []Handback {
	part.ChangedAfter, part.NamesOtherUsers = 0, false
	if part.BornAfter == 0 {
		part.BornBefore = 0
	}
	i := slices.IndexFunc(owed, func(other Handback) bool { return other.Path == part.Path })
	if i < 0 {
		return append(owed, part)
	}
	earlier := owed[i]
	if isWider := earlier.BornAfter == 0 && earlier.From == nil; isWider {
		part.From, part.BornAfter, part.BornBefore = nil, 0, 0
	}
	part.BornAfter, part.StripAfter = min(part.BornAfter, earlier.BornAfter), cmp.Or(earlier.StripAfter, part.StripAfter)
	owed[i] = part
	return owed
}

func (k *keptList) releasedTrees() (trees []Handback) {
	for _, entry := range k.released {
		for _, owed := range entry.Owed {
			if info, err := inode.StatPath(owed.Path); err != nil || info.IsDir() {
				trees = append(trees, owed)
			}
		}
	}
	return trees
}
