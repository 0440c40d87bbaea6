package client

import (
	"fmt"
	"strings"
	"testing"
)

func TestCreation(t *testing.T) {
	for line, want := range map[string]string{
		"run --rm image":            "run 1",
		"container create image":    "create 2",
		"start -ai name":            "",
		"compose run task":          "",
		"--context other run image": "",
		"container":                 "",
		"":                          "",
	} {
		got := ""
		if call, at := creation(strings.Fields(line)); call != "" {
			got = fmt.Sprint(call, " ", at)
		}
		if got != want {
			t.Errorf("docker %s: got %q, want %q", line, got, want)
		}
	}
}
