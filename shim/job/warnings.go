package job

import (
	"maps"
	"slices"

	"stepshim/shim/mechanisms/inode"
)

// WarnOnce reports whether the job has yet to be told of text.
func (j *Job) WarnOnce(text string) bool {
	digest := inode.Digest(text)
	if j.r.Warnings[digest] {
		return false
	}
	_ = j.note(record{Warnings: map[string]bool{digest: true}}) // at worst it is said again
	return true
}

// WarnLater keeps a warning for a moment at which the CI system will show it.
func (j *Job) WarnLater(text string) {
	_ = j.note(record{Unshown: map[string]bool{text: true}}) // it is in the job's log in any case
}

// TakeWarnings returns those that [Job.WarnLater] has kept, each once.
func (j *Job) TakeWarnings() (texts []string) {
	for _, text := range slices.Sorted(maps.Keys(j.r.Unshown)) {
		if j.r.Unshown[text] {
			texts = append(texts, text)
			_ = j.note(record{Unshown: map[string]bool{text: false}}) // at worst it is shown again
		}
	}
	return texts
}

// NoteTrouble adds a fallback, or something left undone, to the job's line in the log.
func (j *Job) NoteTrouble(text string) {
	if !j.r.Trouble[text] {
		_ = j.note(record{Trouble: map[string]bool{text: true}}) // the caller has said it too
	}
}
