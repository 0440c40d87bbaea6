package compare_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"stepshim/test/hub"
	"stepshim/test/lab"
)

func TestTheListAllowsNoMoreThanItSays(t *testing.T) {
	const file, dir, runner = 0o100000, 0o040000, lab.UID
	artifact := func(uid int, mode uint32, content string) outcome {
		return outcome{artifacts: lab.Tree{"a": {UID: uid, GID: uid, Mode: mode, Content: content}}}
	}
	step := func(conclusion hub.Conclusion, status int, output string) outcome {
		return outcome{steps: []hub.StepResult{{Conclusion: conclusion, Status: status, Output: output}}}
	}
	says := func(output string) outcome { return step(hub.Succeeded, 0, output) }
	for name, c := range map[string]struct {
		control, got outcome
		differs      bool
	}{
		"handed back":          {artifact(0, dir|0o555, ""), artifact(runner, dir|0o755, ""), false},
		"made under the umask": {artifact(0, file|0o666, ""), artifact(runner, file|0o644, ""), false},
		"given to another":     {artifact(0, file|0o644, ""), artifact(999, file|0o644, ""), true},
		"taken by root":        {artifact(runner, file|0o644, ""), artifact(0, file|0o644, ""), true},
		"made writable":        {artifact(0, file|0o444, ""), artifact(runner, file|0o644, ""), true},
		"closed to the group":  {artifact(0, file|0o664, ""), artifact(runner, file|0o644, ""), true},
		"no longer a program":  {artifact(0, file|0o755, ""), artifact(runner, file|0o644, ""), true},
		"other content":        {artifact(0, file|0o644, "a"), artifact(runner, file|0o644, "b"), true},
		"missing":              {artifact(0, file|0o644, ""), outcome{}, true},
		"status":               {step(hub.Failed, 1, ""), step(hub.Failed, 2, ""), true},
		"skipped":              {says(""), step(hub.Skipped, 0, ""), true},
		"order":                {says("a\nb"), says("b\na"), true},
		"a warning":            {says(""), says("stepshim: x\n"), true},
		"an annotation":        {says(""), says("##[warning]x\n"), true},
		"another umask":        {says("umask: 0000"), says("umask: 0077"), true},
		"another way's HOME":   {says("HOME=/a"), says("HOME=/b"), true},
	} {
		if found := differences(github, &c.control, &c.got); (found != nil) != c.differs {
			t.Errorf("%s: got %q, want a difference: %v", name, found, c.differs)
		}
	}
}

func TestTheDocsShowTheList(t *testing.T) {
	page, err := os.ReadFile(lab.Source(t, "docs/workflows.md"))
	must(t, err)
	_, text, _ := strings.Cut(string(page), "## With default settings")
	text, _, _ = strings.Cut(text, "## Rolling out")
	headings := regexp.MustCompile(`(?m)^\|.*\n\|---.*\n`)
	rows := regexp.MustCompile(`(?m)^\| .*`).FindAllString(headings.ReplaceAllString(text, ""), -1)
	if len(rows) != len(allowed) {
		t.Fatalf("the page has %d rows, and the list %d entries", len(rows), len(allowed))
	}
	for i, a := range allowed {
		if !strings.HasPrefix(rows[i], "| "+a.row) {
			t.Errorf("row %d must start with %q: %s", i+1, a.row, rows[i])
		}
	}
}
