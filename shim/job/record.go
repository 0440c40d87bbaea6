package job

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
)

// A record is all that is known of a job. On disk it is a file of JSON lines, each of
// which sets some fields or adds to some maps. Lines are only ever appended, in one
// write, so a line that a kill has cut short is simply ignored.
type record struct {
	Facts
	// Boot, Began and Ticks say when it began: Ticks by a clock that nobody can set.
	Boot  string     `json:",omitzero"`
	Began inode.Time `json:",omitzero"`
	Ticks uint64     `json:",omitzero"`
	// Namespace names the container in which the paths hold. It is empty for the host.
	Namespace string `json:"View,omitzero"`
	// Prepared says that Begin was completed.
	Prepared bool `json:",omitzero"`
	// Stopped is when a command or container of the job was last seen to exit.
	Stopped inode.Time `json:",omitzero"`

	// EndAsked says that its End has been asked for, and Over when it was no longer open.
	EndAsked bool       `json:"Told,omitzero"`
	Over     inode.Time `json:",omitzero"`
	// Result and Ending are as in [Conclusion].
	Result Result `json:",omitzero"`
	Ending string `json:",omitzero"`

	// HungAt is when an attempt to end it last got no answer from the engine.
	HungAt inode.Time `json:",omitzero"`

	// Followed says that the engine's events were subscribed to, and SawStart that they
	// told of a container's start. Attached holds, by ID, when a client last attached to one.
	Followed bool                  `json:",omitzero"`
	SawStart bool                  `json:",omitzero"`
	Attached map[string]inode.Time `json:",omitzero"`

	// These are for the log, as in [joblog.Entry].
	Swept   report.Sample   `json:",omitzero"`
	Trouble map[string]bool `json:",omitzero"`
	// Unshown says of each warning whether the job's author has yet to be shown it.
	Unshown map[string]bool `json:",omitzero"`
	// Warnings holds a digest of each warning that has been given.
	Warnings map[string]bool `json:",omitzero"`

	// Helpers are stepshim's own processes for the job, by their purpose.
	Helpers map[string]process.Mark `json:",omitzero"`
	// Secrets are the directories of private inputs, with the step that each is for.
	Secrets map[string]process.Mark `json:",omitzero"`
	// MovedHome is the path of the image's home, if a link to the job's has taken its place.
	MovedHome string `json:",omitzero"`
	// MappedRepositories holds the directories of [Job.MapRepositories], with their runner.
	MappedRepositories map[string]inode.Owner `json:",omitzero"`
	// PasswdHomes holds, by UID, the homes that passwd entries had before the job.
	PasswdHomes map[uint32]string `json:",omitzero"`
}

// start returns when the job began, or earlier if the clock has been set back since.
func (r *record) start() inode.Time {
	const tolerance = time.Second
	elapsed := process.Process{Started: r.Ticks}.Age()
	byTicks := inode.Now().Add(-elapsed)
	if sameBoot := r.Ticks != 0 && r.Boot == process.Boot(); sameBoot && byTicks.Add(tolerance) < r.Began {
		return byTicks
	}
	return r.Began
}

// isNear reports whether both jobs are at work in the same directories.
func (r *record) isNear(other *record) bool {
	return r.Namespace == other.Namespace && slices.ContainsFunc(other.directories(), r.overlaps)
}

// formatLine starts with a line break, which ends a line that was cut short.
func formatLine(value any) []byte {
	text, _ := json.Marshal(value) // our types always encode
	return append(append([]byte{'\n'}, text...), '\n')
}

// merge applies the lines of text to the record.
func (r *record) merge(text []byte) {
	for line := range bytes.FieldsFuncSeq(text, func(c rune) bool { return c == '\n' }) {
		_ = json.Unmarshal(line, r) // it checks the whole line before it changes anything
	}
}
