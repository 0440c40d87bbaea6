package shim_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// layers is in order from the top. Each may use only those that follow it.
var layers = []string{"commands", "ways", "systems", "job", "settings", "mechanisms", "version"}

func TestEachLayerUsesOnlyThoseBelowIt(t *testing.T) {
	rank := func(path string) int {
		layer, _, _ := strings.Cut(path, "/")
		return slices.Index(layers, layer)
	}
	checked := 0
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		for _, spec := range file.Imports {
			if used, isOurs := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "stepshim/shim/"); isOurs {
				if checked++; rank(path) < 0 || rank(used) < rank(path) {
					t.Errorf("%s uses %s", path, used)
				}
			}
		}
		return err
	})
	if err != nil || checked == 0 {
		t.Errorf("checked %d imports: %v", checked, err)
	}
}
