package entrypoint_test

import (
	"fmt"
	"strings"
)

// A tool is a real program, a file in the home that configures it, and a small project.
type tool struct {
	name string
	// settings is the text of settingsFile. Its %s says who wrote it.
	settingsFile, settings string
	project                map[string]string
	// script works in the project, and prints who wrote the settings that the tool used.
	script string
	// byPasswd says that it finds the home by the passwd entry, and not by HOME.
	byPasswd bool
}

var tools = []tool{{
	name: "ssh", settingsFile: ".ssh/config", settings: "User %s\n", byPasswd: true,
	script: "ssh -TG example | grep '^user '",
}, {
	name: "git", settingsFile: ".gitconfig", settings: "[user]\nname = %s\n",
	script: "git init -q clone; cd clone; git -c user.email=ci@example.com commit -q --allow-empty -m first; git log --format=%an",
}, {
	name: "maven", settingsFile: ".m2/settings.xml", byPasswd: true,
	settings: `<settings><profiles><profile><id>ci</id><properties><writer>%s</writer></properties></profile></profiles>
		<activeProfiles><activeProfile>ci</activeProfile></activeProfiles></settings>`,
	project: map[string]string{"pom.xml": `<project><modelVersion>4.0.0</modelVersion>
		<groupId>app</groupId><artifactId>app</artifactId><version>1</version><name>${writer}</name></project>`},
	script: "MAVEN_OPTS='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' mvn -B --offline validate | grep Building",
}, {
	name: "cargo", settingsFile: ".cargo/config.toml", settings: "[build]\ntarget-dir = \"/src/cargo/%s\"\n",
	project: map[string]string{
		"Cargo.toml": "[package]\nname = \"app\"\nversion = \"1.0.0\"\nedition = \"2021\"\n",
		"src/lib.rs": "pub const N: u8 = 1;\n",
	},
	script: "cargo build -q --offline; ls */debug/libapp.rlib",
}, {
	name: "pip", settingsFile: ".config/pip/pip.conf", settings: "[install]\ntarget = %s\n",
	project: map[string]string{
		"src/greet.py":                     "print('hello')\n",
		"src/greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
		"src/greet-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"src/greet-1.0.dist-info/RECORD":   "",
	},
	script: "(cd src; python -m zipfile -c ../greet-1.0-py3-none-any.whl *); pip install -q --no-index --disable-pip-version-check *.whl; ls */greet.py",
}, {
	name: "npm", settingsFile: ".npmrc", settings: "tag=%s\n",
	project: map[string]string{"package.json": `{"name": "app", "version": "1.0.0", "scripts": {"prepack": "echo $npm_config_tag"}}`},
	script:  "npm pack --offline --silent --no-update-notifier",
}, {
	name: "go", settingsFile: ".config/go/env", settings: "GOFLAGS=-tags=%s\n",
	// The package imports nothing of the standard library, which would take long to compile.
	project: map[string]string{"go.mod": "module app\n\ngo 1.21\n", "app.go": "package app\n\nconst N = 1\n"},
	script:  "go build .; go env GOFLAGS",
}}

// These name who has written a tool's settings.
const byImage, byJob = "the-image", "the-job"

// step returns a script that prints one line for the tool: its name, its status and its output.
func (t tool) step(writesSettings bool) string {
	script := t.script
	if writesSettings {
		script = fmt.Sprintf("install -D -m 600 settings ~/%s; %s", t.settingsFile, script)
	}
	return fmt.Sprintf("output=$(set -eo pipefail; cd %[1]s; %[2]s); echo %[1]s $? $output\n", t.name, script)
}

// An outcome is what became of one tool.
type outcome struct {
	passed bool
	output string
}

func readOutcomes(text string) map[string]outcome {
	outcomes := map[string]outcome{}
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 {
			outcomes[words[0]] = outcome{words[1] == "0", strings.Join(words[2:], " ")}
		}
	}
	return outcomes
}
