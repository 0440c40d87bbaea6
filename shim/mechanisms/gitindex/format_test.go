package gitindex

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"testing"
)

// indexFromGit returns an index with extended flags, names that share a prefix, and an extension.
func indexFromGit(f *testing.F, objectFormat, version string) []byte {
	cmd := exec.Command("sh", "-ec", `git init -q --object-format=$0; mkdir dir; touch a dir/b dir/bc later
		git add a dir; git write-tree; [ $1 = 2 ] || git add -N later; git update-index --index-version $1`, objectFormat, version)
	cmd.Dir = f.TempDir()
	if output, err := cmd.CombinedOutput(); err != nil {
		f.Fatalf("%v: %s", err, output)
	}
	index, err := os.ReadFile(cmd.Dir + "/.git/index")
	if err != nil {
		f.Fatal(err)
	}
	return index
}

func FuzzScan(f *testing.F) {
	for _, objectFormat := range []string{"sha1", "sha256"} {
		for _, version := range []string{"2", "3", "4"} {
			index := indexFromGit(f, objectFormat, version)
			f.Add(index)
			f.Add(index[:len(index)/2])
		}
	}
	f.Add([]byte("DIRC\x00\x00\x00\x04\xff\xff\xff\xff" + string(bytes.Repeat([]byte{0xff}, 200))))
	f.Fuzz(func(t *testing.T, index []byte) {
		for _, format := range objectFormats {
			var copied bytes.Buffer
			err := format.scan(io.NewSectionReader(bytes.NewReader(index), 0, int64(len(index))), &copied, func(e *entry) error {
				if len(e.name) == 0 || bytes.IndexByte(e.name, 0) >= 0 || len(e.raw) <= statSize {
					t.Errorf("entry %d is %q, named %q", e.number, e.raw, e.name)
				}
				return nil
			})
			if err == nil && !bytes.Equal(copied.Bytes(), index[:len(index)-format.hashSize]) {
				t.Errorf("copied as %q", copied.Bytes())
			}
		}
	})
}
