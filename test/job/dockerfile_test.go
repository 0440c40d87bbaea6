package job_test

import (
	"strings"
	"testing"

	"stepshim/test/lab"
)

// documentedLines returns the first block of a page that adds the shim to an image.
func documentedLines(r *rig, page string) string {
	shim := r.e.Derive("scratch", "", lab.File{Path: "/stepshim", From: lab.Shim(r)})
	return strings.Replace(lab.Blocks(r, page, "dockerfile")[0], "--from=stepshim", "--from="+shim, 1)
}

func TestDocumentedLinesWorkOverAnImageWithACommand(t *testing.T) {
	r := newRig(t, lab.Debian)
	base := r.e.Derive(r.e.Image(lab.Debian), `CMD ["bash"]`)
	for _, page := range []string{"README.md", "docs/images.md"} {
		lines := documentedLines(r, page)
		r.image = r.e.Derive(base, lines)
		cmd := r.e.Command(append([]string{"run", "--rm", "-i"}, r.argv("", "", "")...)...)
		cmd.Stdin = strings.NewReader("rm -rf out; " + litter + "echo $0 ~")
		r.prints(lab.Run(t, cmd), "bash "+rootsJobHome)
		lab.WantHandedBack(r, r.ws)

		withoutCommand, _, _ := strings.Cut(lines, "\nCMD")
		r.image = r.e.Derive(base, withoutCommand)
		r.says(r.run("", "", ""), 125, "no command to run", "CMD")
	}
}
