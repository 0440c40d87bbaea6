package job

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
	"stepshim/shim/mechanisms/remove"
)

// keptFile is the one list of what outlives the jobs of a store, and why.
const keptFile = "kept.json"

func (s *Store) readKept() (entries []Kept) {
	text, _ := s.ReadFile(keptFile)
	_ = json.Unmarshal(text, &entries) // it is replaced whole, so it is valid or missing
	return append(entries, s.readOldKeptRecords()...)
}

// save writes the list, if it has changed. The entries of other jobs' directories stay.
func (k *keptList) save() error {
	s, ours := k.j.store, slices.Concat(k.entries, k.released)
	if s.FD < 0 || encode(ours) == k.stored {
		return nil
	}
	_ = s.Lock(unix.LOCK_EX) // the record's lock has shown that locks work here
	defer func() { _ = s.Lock(unix.LOCK_UN) }()
	if err := s.write(keptFile, []byte(encode(append(slices.DeleteFunc(s.readKept(), k.isOurs), ours...)))); err != nil {
		return err
	}
	k.stored = encode(ours)
	s.removeOldKeptRecords()
	return nil
}

func encode(entries []Kept) string { return string(formatLine(append([]Kept{}, entries...))) }

// The list was once stored as records of jobs that never ran: "running-" ones with the
// containers that jobs had left, and "mounted-" ones with the paths that were kept.
func isOldKeptRecord(name string) bool {
	return strings.HasPrefix(name, "running-") || strings.HasPrefix(name, "mounted-")
}

// readOldKeptRecords takes each such container for a deployment, which keeps the most.
// A path gets an entry of no container, so it passes to whichever one has it mounted.
func (s *Store) readOldKeptRecords() (entries []Kept) {
	names, _ := s.Names()
	for _, name := range names {
		if !isOldKeptRecord(name) {
			continue
		}
		var old struct {
			record
			LeftRunning map[string]bool
		}
		text, _ := inode.ReadFile(s.Join(name + "/" + recordFile))
		for line := range bytes.Lines(text) {
			_ = json.Unmarshal(line, &old) // as in merge
		}
		for _, id := range slices.Sorted(maps.Keys(old.LeftRunning)) {
			entries = append(entries, Kept{Why: ByContainer, Container: id, Base: old.Base, Deployment: true})
		}
		for path, tree := range old.Trees {
			owed := (&Job{r: old.record}).handbackOf(path, tree, inode.PreciseNow())
			entries = append(entries, Kept{Why: ByContainer, Base: old.Base, Rules: keep.Whole(path), Owed: []Handback{owed}})
		}
	}
	return entries
}

func (s *Store) removeOldKeptRecords() {
	names, _ := s.Names()
	for _, name := range names {
		if isOldKeptRecord(name) {
			remove.Whole(s.Dir, name, &s.Outcome.Tally)
		}
	}
}
