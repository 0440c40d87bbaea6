// Package contained has what the tests of GitHub's real runner in a container share: its image, and its jobs.
package contained

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"stepshim/test/hub"
	"stepshim/test/lab"
)

// Image is the name that the recipes in images/runner give the runner's image.
const Image = "stepshim-runner"

// WithoutStepshim is the command of a control's runner.
const WithoutStepshim = "./run.sh"

// Assemble returns the lab's Debian image with the host's files copied in, by their paths in the image,
// and then changed by Dockerfile instructions.
func Assemble(t lab.T, e *lab.Engine, files map[string]string, instructions string) string {
	t.Helper()
	id := e.Must("create", e.Image(lab.Debian), "true")
	for _, path := range slices.Sorted(maps.Keys(files)) {
		e.Must("cp", "--follow-link", files[path], id+":"+path)
	}
	defer e.Must("rm", id)
	return e.Derive(e.Must("commit", id), instructions)
}

// BuildImage builds the recipe's Dockerfile, over an image that is laid out like GitHub's.
func BuildImage(t lab.T, e *lab.Engine) {
	t.Helper()
	files := map[string]string{
		"/home/runner":           lab.Dir(t, 0),
		"/home/runner/externals": lab.Cached(t, "externals"),
		"/usr/bin/docker":        lab.Cached(t, "engine-26/usr/bin/docker"),
	}
	for _, name := range []string{"bin", "run.sh", "run-helper.sh.template"} {
		files["/home/runner/"+name] = lab.Cached(t, "actions-runner/lib/actions-runner/"+name)
	}
	base := Assemble(t, e, files, `RUN useradd --uid 1001 runner && groupadd --gid 123 docker && usermod -aG docker runner && chown runner: /home/runner && rm -r /home/runner/externals/node20/lock /home/runner/externals/node20/partial
		USER runner
		WORKDIR /home/runner
		ENV `+strings.Join(hub.Frugal, " "))
	e.Must("build", "-t", Image, "--build-arg", "RUNNER_IMAGE="+base, "-f", lab.Source(t, "images/runner/Dockerfile"), filepath.Dir(lab.Ctl(t)))
}
