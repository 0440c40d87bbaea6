// Package cachelab has a project for each build tool, and a mirror of the libraries that it needs.
package cachelab

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"

	"stepshim/test/lab"
)

type files = map[string]string

// A Tool is a real program that keeps a cache.
type Tool struct {
	Name string
	// Build builds the project. Offline does so too, and fails unless the cache has all that it needs.
	Build, Offline string
	// generate returns a project that needs the libraries, and the mirror's files for them.
	generate func(libraries []string) (project, mirror files)
}

// mirrorURL answers only inside a container, while [Tool.Online] runs there.
const mirrorURL = "http://127.0.0.1:8080"

const serve = `import functools, http.server, subprocess, sys, threading
class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args): pass
    def end_headers(self):
        self.send_header("Cache-Control", "max-age=86400")
        super().end_headers()
http.server.ThreadingHTTPServer.request_queue_size = 1024
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8080), functools.partial(Handler, directory="/site/mirror"))
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call(["sh", "-ec", sys.argv[1]]))
`

// Online is a script that builds the project while the mirror is up.
func (t Tool) Online() string { return t.checkOut() + "python /site/serve.py '" + t.Build + "'" }

// WithoutMirror is a script that builds the project from the cache alone.
func (t Tool) WithoutMirror() string { return t.checkOut() + t.Offline }

func (t Tool) checkOut() string {
	return "rm -rf /tmp/project; cp -r /site/" + t.Name + " /tmp/project; cd /tmp/project; "
}

// Container returns the mounts and variables that give a Debian container the tools, and
// projects that need the libraries.
func Container(t lab.T, libraries ...string) (volumes []string, env map[string]string) {
	site := lab.Dir(t, lab.UID)
	lab.WriteFile(t, lab.UID, site+"/serve.py", serve, 0o644)
	for _, tool := range Tools {
		project, mirror := tool.generate(libraries)
		for dir, content := range map[string]files{tool.Name: project, "mirror/" + tool.Name: mirror} {
			for _, name := range slices.Sorted(maps.Keys(content)) {
				lab.WriteFile(t, lab.UID, filepath.Join(site, dir, name), content[name], 0o644)
			}
		}
	}
	goroot, toolchains, gradle := lab.Start(t, exec.Command("go", "env", "GOROOT")).Must(), lab.Cached(t, "toolchains"), lab.Cached(t, "gradle")
	ccacheLibraries, _ := filepath.Glob("/usr/lib/*/libhiredis.so.*") // the only ones that the image lacks
	volumes = []string{site + ":/site:ro", goroot + ":/goroot:ro"}
	for _, path := range append(ccacheLibraries, "/usr/bin/ccache", toolchains, gradle) {
		volumes = append(volumes, path+":"+path+":ro")
	}
	const quickJava = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
	return volumes, map[string]string{
		"PATH": "/goroot/bin:/usr/local/bin:/usr/bin:" + toolchains + "/bin:" + gradle + "/bin", "TOOLCHAINS": toolchains,
		"JAVA_HOME": toolchains + "/lib/jvm", "JAVA_TOOL_OPTIONS": quickJava,
		"LC_ALL":  "C.UTF-8", // Python would set a locale for the mirror's builds alone, and ccache hashes that.
		"GOSUMDB": "off", "GOFLAGS": "-mod=mod", "npm_config_update_notifier": "false",
	}
}
