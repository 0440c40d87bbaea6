package keep

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"stepshim/shim/mechanisms/inode"
)

func TestFileAsPeopleSaveIt(t *testing.T) {
	want := Whole("/w/data/db", "/w/c#", "/w/my rootfs")
	for _, text := range []string{
		"data/db\nc#\nmy rootfs\n",
		"\ufeff# what to keep\r\n\r\n  data/db/  # the database\r\n./c#\t# a language\r\n/my rootfs",
		"/w/data/db\rc#\rmy rootfs\r",
		"data/db/**\nc#/*\n\"my rootfs\"\n",
	} {
		if got, err := parse("/w", text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestPatternKeepsAtLeastWhatWasMeant(t *testing.T) {
	for text, want := range map[string]string{"data/*.db": "/w/data", "$GITHUB_WORKSPACE/var": "/w"} {
		if got, err := parse("/w", text); err == nil || !slices.Equal(got, Whole(want)) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestFileThatCannotBeReadKeepsEverything(t *testing.T) {
	workspace := inode.Resolved(t.TempDir())
	if err := os.WriteFile(workspace+"/"+FileName, []byte("\xff\xfed\x00b\x00"), 0o644); err != nil {
		t.Fatal(err)
	}
	if got, err := Listed(workspace); err == nil || !slices.Equal(got, Whole(workspace)) {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a\n../b\n/../c\nd/../../e\n")
	f.Fuzz(func(t *testing.T, text string) {
		rules, _ := parse("/w/app", text)
		for _, rule := range rules {
			if !inode.Within(filepath.Clean(rule.Path), "/w/app") {
				t.Errorf("%q is outside the workspace", rule.Path)
			}
		}
	})
}
