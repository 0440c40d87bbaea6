package job

import (
	"reflect"
	"slices"
	"testing"
	"unicode/utf8"
)

// A step can be killed in the middle of a write, and the next one appends all the same.
func FuzzRecord(f *testing.F) {
	f.Add("/src", uint(0))
	f.Add("", uint(4))
	f.Add("a\"}\n{\"Told\":true}\n", uint(19))
	f.Fuzz(func(t *testing.T, path string, cut uint) {
		if !utf8.ValidString(path) { // the settings refuse it
			return
		}
		first, second := formatLine(record{Facts: Facts{ID: "a", Excludes: map[string]bool{path: true}}}), formatLine(record{Facts: Facts{Excludes: map[string]bool{path + "2": true}}})
		torn := formatLine(record{Facts: Facts{ID: path}, EndAsked: true})
		torn = torn[:cut%uint(len(torn)-1)]
		var got record
		got.merge(slices.Concat(first, torn, second, torn))
		if want := (record{Facts: Facts{ID: "a", Excludes: map[string]bool{path: true, path + "2": true}}}); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}
