package cache

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"stepshim/shim/mechanisms/inode"
)

// A base is a directory beneath which tools keep their caches.
type base struct {
	// usual is its place in the home, unless variable names another.
	usual, variable string
	// byPasswd says that the home is the passwd entry's, as it is for Java.
	byPasswd bool
}

var (
	userCache  = base{usual: ".cache", variable: "XDG_CACHE_HOME"}
	goPath     = base{usual: "go", variable: "GOPATH"}
	npmHome    = base{usual: ".npm"}
	cargoHome  = base{usual: ".cargo", variable: "CARGO_HOME"}
	mavenHome  = base{usual: ".m2", byPasswd: true}
	gradleHome = base{usual: ".gradle", variable: "GRADLE_USER_HOME", byPasswd: true}
)

// A tool's cache is dir in an entry, and rel beneath its base in a job. It must
// hold no settings or credentials.
type tool struct {
	dir  string
	base base
	rel  string
	// omit, if set, picks the files that never leave a job.
	omit filter
}

var tools = []tool{
	{"bazel/repositories/repos/v1/content_addressable", userCache, "bazel/_bazel_$USER/cache/repos/v1/content_addressable", nil},
	{"bazelisk", userCache, "bazelisk", nil},
	{"cargo/git", cargoHome, "git", nil},
	{"cargo/registry", cargoHome, "registry", nil},
	{"ccache", userCache, "ccache", endingIn("ccache.conf")},
	{"go-build", userCache, "go-build", nil},
	{"go-mod", goPath, "pkg/mod", nil},
	// The rest of Gradle's caches has compiled init scripts, and the key to the configuration cache.
	{"gradle/build-cache", gradleHome, "caches/build-cache-1", nil},
	{"gradle/modules", gradleHome, "caches/modules-2", nil},
	{"gradle/wrapper", gradleHome, "wrapper/dists", nil},
	// By these files Maven would not ask again for a day, or would prefer a snapshot that an earlier job installed.
	{"maven/repository", mavenHome, "repository", endingIn(".lastUpdated", "resolver-status.properties", "maven-metadata-local.xml")},
	{"maven/wrapper", mavenHome, "wrapper/dists", nil},
	{"npm/_cacache", npmHome, "_cacache", npmRecordsLogin},
	{"pip", userCache, "pip", nil},
}

// A filter reports whether it picks the entry name of dir.
type filter func(dir inode.Dir, name string) bool

func endingIn(endings ...string) filter {
	return func(_ inode.Dir, name string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
	}
}

// npmRecordsLogin picks the files of npm's index that have an address with a user or a password in it.
func npmRecordsLogin(dir inode.Dir, name string) bool {
	if !strings.Contains(dir.Path, "/index-v5/") {
		return false
	}
	text, _ := dir.ReadFile(name) // It may be a directory.
	for _, address := range strings.Split(string(text), "://")[1:] {
		if host, _, _ := strings.Cut(address, "/"); strings.Contains(host, "@") {
			return true
		}
	}
	return false
}

// placeIn returns where the tool looks for its cache in a job, with no link in the path, or "".
func (t tool) placeIn(j Job) string {
	dir := t.base.placeIn(j)
	if !filepath.IsAbs(dir) {
		return ""
	}
	return inode.Resolved(filepath.Join(dir, strings.Replace(t.rel, "$USER", j.UserName, 1)))
}

// placeIn follows a variable only to a directory that exists, such as the /go of Go's
// image. Any other is the job's to make.
func (b base) placeIn(j Job) string {
	home := j.Env.Get("HOME")
	if b.byPasswd && len(j.PasswdHome) > len("/") {
		home = j.PasswdHome
	}
	usual := filepath.Join(home, b.usual)
	first, _, _ := strings.Cut(j.Env.Get(b.variable), ":") // GOPATH is a list
	chosen := cmp.Or(first, usual)
	if chosen == usual {
		return usual
	}
	if _, err := inode.StatPath(chosen); err != nil {
		return ""
	}
	return chosen
}
