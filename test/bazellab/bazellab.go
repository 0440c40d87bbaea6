// Package bazellab runs real Bazel in the lab, with no network.
//
// The Bazel is conda-forge's, which needs its prefix for a JDK and libraries.
// Containers get that prefix as a read-only mount.
package bazellab

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"stepshim/test/lab"
)

// Version is the release of Bazel that test/setup.sh installs.
const Version = "7.7.1"

// Images are job images with Bazel.
type Images struct {
	// Plain has Bazel and no stepshim. Stepshim is images/bazel, with Bazel baked in.
	Plain, Stepshim string
	// Volume is the mount that both need.
	Volume string
}

// Mirror serves Bazel on loopback, as any release that bazelisk asks for. It
// returns its URL and the paths that were requested.
func Mirror(t lab.T) (url string, requests <-chan string) {
	paths := make(chan string, 16)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		paths <- r.URL.Path
		http.ServeFile(w, r, binary(t))
	}))
	t.Cleanup(server.Close)
	return server.URL, paths
}

func binary(t lab.T) string { return lab.Cached(t, "bazel/bin/bazel-real") }

// BuildPlain makes only the plain image on e.
func BuildPlain(t lab.T, e *lab.Engine) Images {
	t.Helper()
	prefix := lab.Cached(t, "bazel")
	images := Images{Volume: prefix + ":" + prefix + ":ro"}

	// Bazel's helper programs run with an action's environment, so only ld.so.cache can lead them to their libraries.
	// On an engine with no bridge, any other network would be committed as "disabled".
	id := e.Must("create", "--network", "host", "-v", images.Volume, e.Image(lab.Debian), "sh", "-c", `echo "$0/lib" >/etc/ld.so.conf.d/00-bazel.conf && ldconfig`, prefix)
	e.Must("start", "--attach", id)
	e.Must("commit", "--change", "ENV JAVA_HOME="+prefix+"/lib/jvm", id, "bazel-libraries")
	e.Must("rm", id)
	images.Plain = e.Derive("bazel-libraries", "RUN ln -s "+binary(t)+" /usr/local/bin/bazel")
	return images
}

// Build makes both images on e, one of them from the project's own Dockerfiles.
func Build(t lab.T, e *lab.Engine) Images {
	t.Helper()
	images := BuildPlain(t, e)
	images.Stepshim = "stepshim-bazel"
	shim := e.Derive(e.Image(lab.Empty), "", lab.File{Path: "/stepshim", From: lab.Shim(t)})
	bazelisk := e.Derive(e.Image(lab.Empty), "", lab.File{Path: "/bazelisk", From: lab.Cached(t, "bazelisk")})
	mirror, _ := Mirror(t)
	build(t, e, "images/base", "stepshim-base", "SHIM_IMAGE="+shim, "BASE_IMAGE=bazel-libraries")
	build(t, e, "images/bazel", images.Stepshim, "BAZELISK_IMAGE="+bazelisk, "PACKAGES=", "BAZEL_VERSION="+Version, "BAZELISK_BASE_URL="+mirror)
	return images
}

func build(t lab.T, e *lab.Engine, dir, tag string, args ...string) {
	command := []string{"build", "--network", "host", "--force-rm", "--tag", tag}
	for _, arg := range args {
		command = append(command, "--build-arg", arg)
	}
	e.Must(append(command, lab.Source(t, dir))...)
}

// Workspace is a generated project, of actions that each hash a stream.
type Workspace struct {
	Actions int
	// Megabytes is how much each action hashes.
	Megabytes int
	// Seed makes its outputs differ from those of other workspaces.
	Seed string
}

const rules = `
def _digest(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.run_shell(
        inputs = [ctx.file.seed],
        outputs = [out],
        command = "{ cat %s; echo %s; head -c %dM /dev/zero; } | sha256sum > %s" % (ctx.file.seed.path, ctx.label.name, ctx.attr.megabytes, out.path),
    )
    return DefaultInfo(files = depset([out]))

digest = rule(_digest, attrs = {"seed": attr.label(allow_single_file = True), "megabytes": attr.int()})

def _nonempty_test(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, "#!/bin/sh\ntest -s " + ctx.file.src.short_path, is_executable = True)
    return DefaultInfo(executable = script, runfiles = ctx.runfiles([ctx.file.src]))

nonempty_test = rule(_nonempty_test, test = True, attrs = {"src": attr.label(allow_single_file = True)})
`

// These flags keep Bazel from fetching its default rules and platforms.
const bazelrc = `common --noenable_bzlmod
build --host_platform=//:here --platforms=//:here --curses=no --show_progress_rate_limit=60
`

// Write puts the workspace into dir, as the runner.
func (w Workspace) Write(t lab.T, dir string) {
	build := `load(":rules.bzl", "digest", "nonempty_test")
platform(name = "here")
nonempty_test(name = "check", src = "d0", size = "small", tags = ["manual"])
` + fmt.Sprintf(`[digest(name = "d%%d" %% i, seed = "seed", megabytes = %d) for i in range(%d)]`, w.Megabytes, w.Actions) + "\n"
	for name, content := range map[string]string{"WORKSPACE": "", "BUILD": build, "rules.bzl": rules, ".bazelrc": bazelrc, "seed": w.Seed} {
		lab.WriteFile(t, lab.UID, filepath.Join(dir, name), content, 0o644)
	}
}

// ShowOutput is a command that prints the output that [Workspace.Want] predicts.
const ShowOutput = "cut -c1-64 bazel-bin/d0.txt"

// Want returns what the first action must produce.
func (w Workspace) Want() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(w.Seed+"d0\n"+strings.Repeat("\x00", w.Megabytes<<20))))
}

// LockInnerDirectories is a command that makes an install base what the public
// report found it to be (actions/runner#4603). This build of Bazel leaves them writable.
const LockInnerDirectories = `find "$(bazel info install_base 2>/dev/null)" -mindepth 1 -type d -exec chmod 0555 {} +`

// InstallBases lists the install bases in a cache directory.
func InstallBases(t lab.T, cache string) (bases []string) {
	paths, _ := filepath.Glob(cache + "/v1/*/bazel/install/*")
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil {
			t.Fatalf("%v", err)
		} else if info.IsDir() && !strings.Contains(filepath.Base(path), ".") {
			bases = append(bases, path)
		}
	}
	return bases
}
