// Package keep says which entries of a tree must stay as they are. The hand-back, the
// sweep and doctor all ask it, so they agree.
package keep

import (
	"slices"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/walk"
)

// Rule keeps entries at and beneath a path. With no condition set, it keeps them all.
type Rule struct {
	Path string
	// OnlyPrivate narrows it to the entries that others cannot read.
	OnlyPrivate bool `json:",omitzero"`
	// OnlyOtherUsers leaves out root's entries.
	OnlyOtherUsers bool `json:",omitzero"`
	// BornBefore, if set, leaves out the entries that were made later.
	BornBefore inode.Time `json:",omitzero"`
	// Except, if set, is a user whose entries are left out.
	Except uint32 `json:",omitzero"`
}

// Whole returns rules that keep all of each path.
func Whole(paths ...string) (rules []Rule) {
	for _, path := range paths {
		if path != "" {
			rules = append(rules, Rule{Path: path})
		}
	}
	return rules
}

// IsWhole reports whether the rule has no condition.
func (r Rule) IsWhole() bool { return r == Rule{Path: r.Path} }

// covers is for an entry at or beneath the rule's path. A rule with a condition is
// about owners, so it never covers what the runner owns already.
func (r Rule) covers(info *inode.Info, runner uint32) bool {
	uid := info.Owner.UID
	switch {
	case r.IsWhole():
		return true
	case uid == runner, uid == r.Except && uid != 0:
		return false
	case r.OnlyPrivate && othersCanRead(info):
		return false
	case r.OnlyOtherUsers && uid == 0:
		return false
	}
	return r.BornBefore == 0 || info.Born <= r.BornBefore
}

func othersCanRead(info *inode.Info) bool {
	needed := uint32(unix.S_IROTH)
	if info.IsDir() {
		needed |= unix.S_IXOTH
	}
	return info.Perm()&needed == needed
}

// Set is a list of rules, made ready for the walk of one tree. It knows each path by
// its inode, so a second mount of that path is kept too.
type Set struct {
	runner uint32
	// above holds the rules whose path is the tree's, or holds it.
	above  []Rule
	within map[inode.ID][]Rule
	// hasConditions says that a directory may be entered although a rule names it.
	hasConditions bool
}

// For returns the set for the tree at path. A rule whose path is missing keeps nothing.
func For(path string, runner uint32, rules []Rule) *Set {
	s := &Set{runner: runner, within: map[inode.ID][]Rule{}}
	for _, rule := range rules {
		if inode.Within(path, rule.Path) {
			s.above = append(s.above, rule)
		} else if info, err := inode.StatPath(rule.Path); err == nil {
			s.within[info.ID] = append(s.within[info.ID], rule)
			s.hasConditions = s.hasConditions || !rule.IsWhole()
		}
	}
	return s
}

// Holds reports whether an entry is kept. All that lies in a kept directory is kept
// too, so a walk must not enter one.
func (s *Set) Holds(at walk.Location, info *inode.Info) bool {
	covers := func(r Rule) bool { return r.covers(info, s.runner) }
	if slices.ContainsFunc(s.above, covers) || slices.ContainsFunc(s.within[info.ID], covers) {
		return true
	}
	if !s.hasConditions || info.Owner.UID == s.runner {
		return false
	}
	for ino := range at.Ancestors() {
		if slices.ContainsFunc(s.within[inode.ID{Dev: info.Dev, Ino: ino}], covers) {
			return true
		}
	}
	return false
}
