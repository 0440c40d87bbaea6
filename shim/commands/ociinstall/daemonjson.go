package ociinstall

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/sjson"

	"stepshim/shim/ways/oci"
)

const (
	runtimeKey = "runtimes." + oci.Name
	defaultKey = "default-runtime"
	bom        = "\ufeff" // dockerd accepts one
)

// daemonConfig is the part of daemon.json that is ours to read.
type daemonConfig struct {
	Runtimes map[string]struct {
		Path        string
		RuntimeArgs []string
	} `json:"runtimes"`
	DefaultRuntime string `json:"default-runtime"`
}

func body(text string) string {
	return cmp.Or(strings.TrimSpace(strings.TrimPrefix(text, bom)), "{}")
}

func parseDaemon(text string) (config daemonConfig, err error) {
	if !strings.HasPrefix(body(text), "{") || strings.Contains(text, "\x00") {
		return config, errors.New("it is not a JSON object in UTF-8")
	}
	err = json.Unmarshal([]byte(body(text)), &config)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%q has an unexpected %s", mismatch.Field, mismatch.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := text[:min(max(strings.Index(text, body(text)), 0)+int(syntax.Offset), len(text))]
		err = fmt.Errorf("line %d: %w", strings.Count(before, "\n")+1, err)
	}
	return config, err
}

// addRuntime registers the program. Every other key keeps its value and place.
func addRuntime(text, program string, asDefault bool) (string, error) {
	before, err := parseDaemon(text)
	if err != nil {
		return "", err
	}
	isDone := func(c daemonConfig) bool {
		return c.Runtimes[oci.Name].Path == program && (!asDefault || c.DefaultRuntime == oci.Name)
	}
	if isDone(before) {
		return text, nil
	}
	edited, err := sjson.Set(body(text), runtimeKey, map[string]string{"path": program})
	if err == nil && asDefault {
		edited, err = sjson.Set(edited, defaultKey, oci.Name)
	}
	if after, _ := parseDaemon(edited); err == nil && !isDone(after) {
		err = errors.New(`"runtimes" or "default-runtime" is there twice; merge them`)
	}
	if err != nil {
		return "", err
	}
	return layOut(edited, text)
}

// removeRuntime undoes addRuntime, in a file that may have been edited since.
func removeRuntime(text, formerDefault string) (string, error) {
	config, err := parseDaemon(text)
	if _, listed := config.Runtimes[oci.Name]; err != nil || !listed && config.DefaultRuntime != oci.Name {
		return text, err
	}
	key := runtimeKey
	if len(config.Runtimes) == 1 && config.Runtimes[oci.Name].Path != "" {
		key = "runtimes"
	}
	edited, err := sjson.Delete(body(text), key)
	switch {
	case err != nil || config.DefaultRuntime != oci.Name:
	case formerDefault == "":
		edited, err = sjson.Delete(edited, defaultKey)
	default:
		edited, err = sjson.Set(edited, defaultKey, formerDefault)
	}
	if err != nil {
		return "", err
	}
	return layOut(edited, text)
}

// layOut indents edited, with the line endings of the original.
func layOut(edited, original string) (string, error) {
	var out bytes.Buffer
	if err := json.Indent(&out, []byte(edited), "", "  "); err != nil {
		return "", err
	}
	if strings.Contains(original, "\r\n") {
		return strings.ReplaceAll(out.String()+"\n", "\n", "\r\n"), nil
	}
	return out.String() + "\n", nil
}
