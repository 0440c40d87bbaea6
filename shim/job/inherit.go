package job

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/remove"
)

// Inherit takes over the jobs that other stores have left unfinished in this one's base, and
// what they kept. Those jobs are then ending. describe returns the facts of a job in a workspace,
// or for "" of all jobs. Nothing that is inherited reaches beyond their trees in the base.
func (s *Store) Inherit(describe func(workspace string) Facts) {
	c, hasCopies := s.copies.(copies)
	if !hasCopies {
		return
	}
	c.with(func(dir inode.Dir) {
		names, _ := dir.Names()
		names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, c.prefix) })
		if isStillAtWork := s.isBusy() || IsOpenIn(c.base); len(names) == 0 || isStillAtWork {
			return
		}
		confined := func(workspace string) Facts {
			own := describe(workspace)
			maps.DeleteFunc(own.Trees, func(path string, tree Tree) bool { return tree.Origin != Defined || !inode.Within(path, c.base) })
			return own
		}
		for _, name := range names {
			if err := s.inherit(dir, name, confined); err != nil {
				s.Outcome.AddPath("take over from an earlier runner", dir.Join(name), err)
			} else {
				remove.Tree(dir, name, &s.Outcome.Tally)
			}
		}
	})
}

// inherit passes over a file that makes no sense.
func (s *Store) inherit(dir inode.Dir, name string, describe func(workspace string) Facts) error {
	info, _ := dir.Stat(name)
	if info.Type() != unix.S_IFREG {
		return nil
	}
	text, _ := dir.ReadFile(name)
	if strings.HasSuffix(name, "."+keptFile) {
		return s.inheritKept(text, describe(""))
	} else if strings.HasSuffix(name, "."+leftoversFile) {
		return s.inheritLeftovers(text, describe("").Base)
	}
	var r record
	if r.merge(text); r.Began == 0 {
		return nil
	}
	if !describe("").holds(r.Workspace) {
		r.Workspace = describe("").PerJob.Temp // It is no repository's.
	}
	return s.inheritJob("inherited-"+inode.Digest(name), r.forAnotherStore(), info.Modified, describe(r.Workspace))
}

// inheritJob counts a job whose end nobody saw as cut short.
func (s *Store) inheritJob(name string, r record, lastSeen inode.Time, own Facts) error {
	if r.Ending == "" {
		r.Result, r.Ending = CutShort, "killed"
	}
	r.Over = cmp.Or(r.Over, lastSeen)
	r.Life, r.EndAsked, r.Hooked, r.SawStart = WhileLeaderRuns, true, true, true
	r.Runner, r.Base, r.Workspace, r.Trees = own.Runner, own.Base, own.Workspace, own.Trees
	r.PerJob, r.Home, r.RemovesContainers = own.PerJob, own.Home, own.RemovesContainers
	dir, err := s.Ensure(name, 0o711)
	if err != nil {
		return err
	}
	dir.Close()
	j, err := s.Open(name)
	if err != nil {
		return err
	}
	defer j.Close()
	return j.note(r)
}

func (s *Store) inheritKept(text []byte, own Facts) error {
	var inherited []Kept
	_ = json.Unmarshal(text, &inherited) // What cannot be read keeps nothing.
	_ = s.Lock(unix.LOCK_EX)             // The record's lock shows whether locks work here.
	defer func() { _ = s.Lock(unix.LOCK_UN) }()
	entries := s.readKept()
	for _, entry := range inherited {
		entry = entry.confinedTo(own)
		isKnown := slices.ContainsFunc(entries, func(k Kept) bool {
			return k.Why == entry.Why && k.Container == entry.Container && (k.Container != "" || slices.Equal(k.Rules, entry.Rules))
		})
		if !isKnown && (entry.Why == ByContainer || len(entry.Rules) > 0) {
			entries = append(entries, entry)
		}
	}
	return s.write(keptFile, []byte(encode(entries)))
}

func (k Kept) confinedTo(own Facts) Kept {
	k.Base = own.Base
	k.Rules = slices.DeleteFunc(k.Rules, func(rule keep.Rule) bool { return !own.holds(rule.Path) })
	k.Owed = slices.DeleteFunc(k.Owed, func(owed Handback) bool { return !own.holds(owed.Path) })
	for i, owed := range k.Owed {
		k.Owed[i] = Handback{Path: owed.Path, To: own.Runner}
	}
	if !isContainerName(k.Name) { // A cure has it in a command.
		k.Name = "NAME"
	}
	return k
}

func isContainerName(name string) bool {
	return strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_.-") == ""
}

// holds reports whether path is clean, and lies in one of the trees.
func (f Facts) holds(path string) bool {
	for tree := range f.Trees {
		if path == filepath.Clean(path) && inode.Within(path, tree) {
			return true
		}
	}
	return false
}

// inheritLeftovers takes only the containers, since a process's number means nothing to another runner.
func (s *Store) inheritLeftovers(text []byte, base string) error {
	var inherited []Leftover
	_ = json.Unmarshal(text, &inherited) // What cannot be read names nothing.
	_ = s.Lock(unix.LOCK_EX)
	defer func() { _ = s.Lock(unix.LOCK_UN) }()
	all := s.readLeftovers()
	for _, l := range inherited {
		if l = (Leftover{Base: base, Name: l.Name, Container: l.Container}); l.Container != "" && isContainerName(l.Name) && !slices.ContainsFunc(all, l.is) {
			all = append(all, l)
		}
	}
	return s.write(leftoversFile, formatLine(all))
}
