package cachelab

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"
)

const (
	npmInstall = "npm install --no-audit --no-fund --registry " + mirrorURL + "/npm"
	pipInstall = "pip install -q --disable-pip-version-check --retries 0 --trusted-host 127.0.0.1 --target out -r requirements.txt"
	compile    = "for source in *.c; do ccache $TOOLCHAINS/bin/*-linux-gnu-gcc -O2 -c $source; done"
)

// Tools are all that have a cache, but for Bazel, which has package bazellab.
var Tools = []Tool{
	{"cargo", "cargo build -q", "cargo build -q --offline", cargoProject},
	{"ccache", compile, "ccache -z; " + compile + "; ccache --print-stats | grep -x 'cache_miss.0'", cProject},
	{"go", "GOPROXY=" + mirrorURL + "/go go build", `compiled=$(GOPROXY=off go build -v 2>&1) || true; echo "$compiled"; test -z "$compiled"`, goProject},
	{"gradle", "gradle -q fetch", "gradle -q --offline fetch", gradleProject},
	{"maven", "mvn -q -B validate", "mvn -q -B --offline validate", mavenProject},
	{"npm", npmInstall, npmInstall + " --offline", npmProject},
	{"pip", pipInstall, pipInstall, pipProject},
}

// each fills in the format with each name, and joins the results.
func each(names []string, format string) (text string) {
	for _, name := range names {
		text += strings.ReplaceAll(format, "NAME", name)
	}
	return text
}

func cargoProject(libraries []string) (project, mirror files) {
	const manifest = "[package]\nname = %q\nversion = \"1.0.0\"\nedition = \"2021\"\n"
	mirror = files{"config.json": `{"dl": "` + mirrorURL + `/cargo/{crate}.crate"}`}
	for _, name := range libraries {
		crate := tarball(files{name + "-1.0.0/Cargo.toml": fmt.Sprintf(manifest, name), name + "-1.0.0/src/lib.rs": "pub const N: u8 = 1;\n"})
		mirror[name+".crate"] = crate
		mirror[name[:2]+"/"+name[2:4]+"/"+name] = fmt.Sprintf(`{"name": %q, "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, name, sha256.Sum256([]byte(crate)))
	}
	return files{
		".cargo/config.toml": "[source.crates-io]\nreplace-with = \"mirror\"\n[source.mirror]\nregistry = \"sparse+" + mirrorURL + "/cargo/\"\n",
		"Cargo.toml":         fmt.Sprintf(manifest, "app") + "[dependencies]\n" + each(libraries, "NAME = \"1\"\n"),
		"src/lib.rs":         each(libraries, "pub use NAME;\n"),
	}, mirror
}

func cProject(libraries []string) (project, mirror files) {
	project = files{}
	for _, name := range libraries {
		project[name+".c"] = "#include <stdio.h>\nint " + name + "(void) { return puts(__func__); }\n"
	}
	return project, nil
}

// The packages import nothing of the standard library, which would take long to compile.
func goProject(libraries []string) (project, mirror files) {
	mirror = files{}
	for _, name := range libraries {
		module := "example.com/" + name
		mirror[module+"/@v/v1.0.0.info"] = `{"Version": "v1.0.0"}`
		mirror[module+"/@v/v1.0.0.mod"] = "module " + module + "\n"
		mirror[module+"/@v/v1.0.0.zip"] = zipped(files{module + "@v1.0.0/lib.go": "package " + name + "\n"})
	}
	return files{
		"go.mod": "module app\ngo 1.21\n" + each(libraries, "require example.com/NAME v1.0.0\n"),
		"app.go": "package app\n" + each(libraries, "import _ \"example.com/NAME\"\n"),
	}, mirror
}

func pom(name, rest string) string {
	return "<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>" + name + "</artifactId><version>1</version>" + rest + "</project>"
}

func gradleProject(libraries []string) (project, mirror files) {
	mirror = files{}
	for _, name := range libraries {
		path := "example/" + name + "/1/" + name + "-1"
		mirror[path+".pom"], mirror[path+".jar"] = pom(name, ""), zipped(files{name: name})
	}
	return files{"settings.gradle": "", "build.gradle": `
		repositories { maven { url = "` + mirrorURL + `/gradle"; allowInsecureProtocol = true } }
		configurations { libraries }
		dependencies {` + each(libraries, "libraries 'example:NAME:1'\n") + `}
		tasks.register("fetch", Copy) { from configurations.libraries; into "out" }`,
	}, mirror
}

// The project imports POMs, since any other dependency takes plugins from Maven Central.
func mavenProject(libraries []string) (project, mirror files) {
	mirror = files{}
	for _, name := range libraries {
		mirror["example/"+name+"/1/"+name+"-1.pom"] = pom(name, "<packaging>pom</packaging>")
	}
	imports := each(libraries, "<dependency><groupId>example</groupId><artifactId>NAME</artifactId><version>1</version><type>pom</type><scope>import</scope></dependency>")
	return files{"pom.xml": pom("app", "<repositories><repository><id>central</id><url>"+mirrorURL+"/maven</url></repository></repositories>"+
		"<dependencyManagement><dependencies>"+imports+"</dependencies></dependencyManagement>")}, mirror
}

func npmProject(libraries []string) (project, mirror files) {
	mirror = files{}
	for _, name := range libraries {
		fields := fmt.Sprintf(`"name": %q, "version": "1.0.0"`, name)
		archive := tarball(files{"package/package.json": "{" + fields + "}"})
		sum := sha512.Sum512([]byte(archive))
		mirror[name+".tgz"] = archive
		mirror[name] = fmt.Sprintf(`{"name": %q, "versions": {"1.0.0": {%s, "dist": {"tarball": "%s/npm/%[1]s.tgz", "integrity": "sha512-%[4]s"}}}}`,
			name, fields, mirrorURL, base64.StdEncoding.EncodeToString(sum[:]))
	}
	return files{"package.json": `{"dependencies": {` + strings.TrimSuffix(each(libraries, `"NAME": "1.0.0",`), ",") + "}}"}, mirror
}

func pipProject(libraries []string) (project, mirror files) {
	const wheel = "-1.0-py3-none-any.whl"
	mirror = files{}
	for _, name := range libraries {
		info := name + "-1.0.dist-info/"
		mirror[name+wheel] = zipped(files{
			name + ".py": "", info + "RECORD": "", info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n",
			info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		})
	}
	return files{"requirements.txt": each(libraries, mirrorURL+"/pip/NAME"+wheel+"\n")}, mirror
}

// Writing to a strings.Builder cannot fail.

func tarball(content files) string {
	var out strings.Builder
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for name, text := range content {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))})
		_, _ = archive.Write([]byte(text))
	}
	_, _ = archive.Close(), compressed.Close()
	return out.String()
}

func zipped(content files) string {
	var out strings.Builder
	archive := zip.NewWriter(&out)
	for name, text := range content {
		file, _ := archive.Create(name)
		_, _ = file.Write([]byte(text))
	}
	_ = archive.Close()
	return out.String()
}
