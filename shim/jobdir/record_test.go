package jobdir

import (
	"slices"
	"testing"
)

// A step can be killed in the middle of a write, and the next one appends all the same.
func FuzzRecord(f *testing.F) {
	f.Add("tree", "/src", uint(0))
	f.Add("", "", uint(4))
	f.Add("a\" .\n", "\xff\x00 `b` 'c'", uint(9))
	f.Add("key", "value", uint(16))
	f.Fuzz(func(t *testing.T, key, value string, cut uint) {
		fields := []string{key, value}
		line := string(formatLine(fields))
		// With only its newline missing, a line is complete once the next begins.
		torn := line[:cut%uint(len(line)-1)]
		got := parseRecord(line + torn + line + torn)
		if len(got) != 2 || !slices.Equal(got[0], fields) || !slices.Equal(got[1], fields) {
			t.Errorf("got %q, want %q twice", got, fields)
		}
	})
}

// Root reads the records of other users.
func FuzzForeignRecord(f *testing.F) {
	for _, text := range []string{"", ".\n", "\"began\" .\n", "\"a\"\"b\".\n", "'a' `b` .\n", "\"\\"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r := Record{lines: parseRecord(text)}
		for _, fields := range r.lines {
			if !r.Has(fields[0], fields[1:]...) || len(r.All(fields[0], len(fields)-1)) == 0 {
				t.Errorf("%q cannot be found", fields)
			}
		}
	})
}
