package ociinstall

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestConfigFile(t *testing.T) {
	for line, want := range map[string]string{
		"dockerd -H fd://":            DefaultDaemonJSON,
		"dockerd --config-file":       DefaultDaemonJSON,
		"dockerd --config-file /a -D": "/a",
		"dockerd -D --config-file=/b": "/b",
	} {
		if got := configFile(strings.Fields(line)); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestWordsOfFindsFlagsButNotComments(t *testing.T) {
	for text, want := range map[string]bool{
		"ExecStart=/usr/bin/dockerd \\\n\t--default-runtime=runsc\n": true,
		`Environment="OPTS=--default-runtime runsc"`:                 true,
		"DOCKER_OPTS='--default-runtime runsc'":                      true,
		"  # DOCKER_OPTS=--default-runtime\n;--default-runtime\n":    false,
	} {
		if got := slices.Contains(wordsOf(text), "--default-runtime"); got != want {
			t.Errorf("%q: found is %t", text, got)
		}
	}
}

func TestReplacedRuntime(t *testing.T) {
	const refused = "(refused)"
	for text, want := range map[string]string{
		`{}`:                              "",
		`{"default-runtime": "stepshim"}`: "",
		`{"default-runtime": "io.containerd.runc.v2"}`:                                       "",
		`{"default-runtime": "a", "runtimes": {"a": {"path": "/a", "runtimeArgs": []}}}`:     "/a",
		`{"default-runtime": "a", "runtimes": {"a": {"path": "/a", "runtimeArgs": ["-x"]}}}`: refused,
		`{"default-runtime": "a", "runtimes": {"a": {"runtimeType": "io.containerd.a.v1"}}}`: refused,
		`{"default-runtime": "io.containerd.kata.v2"}`:                                       refused,
	} {
		var i installation
		if err := json.Unmarshal([]byte(text), &i.daemon); err != nil {
			t.Fatal(err)
		}
		got, err := i.replacedRuntime(true)
		if err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
		if got, err := i.replacedRuntime(false); got != "" || err != nil {
			t.Errorf("%s, with the default left alone: got %q, %v", text, got, err)
		}
	}
}
