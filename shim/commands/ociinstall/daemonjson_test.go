package ociinstall

import (
	"strings"
	"testing"
)

func squeeze(text string) string { return strings.Join(strings.Fields(text), "") }

func TestAddAndRemoveRuntime(t *testing.T) {
	const ours = `"stepshim":{"path":"/p"}`
	for _, c := range []struct{ before, added, removed string }{
		{"", `{"runtimes":{` + ours + `}}`, `{}`},
		{bom + "\r\n{\"z\": 1.50, \"a\": \"<\\u00e9>\"}", `{"z":1.50,"a":"<\u00e9>","runtimes":{` + ours + `}}`, `{"z":1.50,"a":"<\u00e9>"}`},
		{`{"runtimes": null}`, `{"runtimes":{` + ours + `}}`, `{}`},
		{`{"runtimes": {"a.b": {}}}`, `{"runtimes":{"a.b":{},` + ours + `}}`, `{"runtimes":{"a.b":{}}}`},
		{`{"runtimes": {"stepshim": {"path": "/old"}}}`, `{"runtimes":{` + ours + `}}`, `{}`},
	} {
		added, err := addRuntime(c.before, "/p", false)
		if err != nil || squeeze(added) != c.added {
			t.Errorf("add to %q: got %q, %v", c.before, added, err)
		}
		if removed, err := removeRuntime(added, ""); err != nil || squeeze(removed) != c.removed {
			t.Errorf("remove from %q: got %q, %v", added, removed, err)
		}
	}
}

func TestAddRuntimeRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"\n\n{\n// a comment\n}": "line 4",
		"{} {}":                  "line 1",
		"null":                   "not a JSON object",
		"[]":                     "not a JSON object",
		`{"runtimes": []}`:       `"runtimes"`,
		"\xff\xfe{\x00}\x00":     "UTF-8",
		`{"default-runtime": "a", "default-runtime": "b"}`: "twice",
	} {
		if _, err := addRuntime(text, "/p", true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}
