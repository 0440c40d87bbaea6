package docs_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stepshim/test/lab"
)

var (
	link      = regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnID = regexp.MustCompile(`[^a-z0-9 -]`)
)

func anchors(page []byte) (ids []string) {
	for _, found := range heading.FindAllSubmatch(page, -1) {
		ids = append(ids, strings.ReplaceAll(notInAnID.ReplaceAllString(strings.ToLower(string(found[1])), ""), " ", "-"))
	}
	return ids
}

func TestLinksResolve(t *testing.T) {
	pages, _ := filepath.Glob(lab.Source(t, "docs/*.md"))
	for _, page := range append(pages, lab.Source(t, "README.md"), lab.Source(t, "CHANGELOG.md")) {
		text, err := os.ReadFile(page)
		lab.Check(t, err)
		for _, found := range link.FindAllStringSubmatch(string(text), -1) {
			if strings.HasPrefix(found[1], "https:") {
				continue
			}
			target := filepath.Join(filepath.Dir(page), cmp.Or(found[1], filepath.Base(page)))
			_, missing := os.Stat(target)
			content, _ := os.ReadFile(target) // It may be a directory.
			if missing != nil || found[2] != "" && !slices.Contains(anchors(content), found[2]) {
				t.Errorf("%s has a link that leads nowhere: %s", page, found[0])
			}
		}
	}
}
