package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
)

// Annotation is a message that GitHub would show on the job's page.
type Annotation struct {
	Level   string // "warning" or "error"
	Message string
}

// Annotations returns the ::warning:: and ::error:: lines of steps and hooks so far, and an error for
// each problem matcher that could not be read. Such lines from the runner's own docker calls, such
// as create and rm, are mere text.
func (j *Job) Annotations() []Annotation {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.annotations)
}

// spawnStep starts a step or a hook, and acts on the commands in its output as they come. They name
// files as seen through mounts. One that fails turns a status of 0 into 1.
func (j *Job) spawnStep(cmd *exec.Cmd, mounts volumes, exited func(*Proc)) *Proc {
	j.t.Helper()
	var failure error
	var first sync.Once
	onLine := func(line string) {
		if err := j.obey(line, mounts); err != nil {
			j.annotate("error", err.Error())
			first.Do(func() { failure = err })
		}
	}
	return j.worker.spawn(cmd, onLine, func(p *Proc) {
		if failure != nil {
			p.fail(failure)
		}
		exited(p)
	})
}

var unescapeCommand = strings.NewReplacer("%0D", "\r", "%0A", "\n", "%25", "%")

// obey acts on a line of the form "::name properties::text".
func (j *Job) obey(line string, mounts volumes) error {
	line, starts := strings.CutPrefix(strings.TrimLeft(line, " \t"), "::")
	head, text, ends := strings.Cut(line, "::")
	if !starts || !ends {
		return nil
	}
	text = unescapeCommand.Replace(text)
	switch name, _, _ := strings.Cut(head, " "); {
	case name == "warning", name == "error":
		j.annotate(name, text)
	case name == "add-matcher" && text != "":
		return j.readMatcher(mounts.onHost(text))
	}
	return nil
}

func (j *Job) annotate(level, message string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.annotations = append(j.annotations, Annotation{level, message})
}

func (j *Job) readMatcher(file string) error {
	if !path.IsAbs(file) {
		file = j.Workspace + "/" + file
	}
	return As(UID, func() error {
		data, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("add matcher: %w", err)
		}
		if text := strings.TrimPrefix(string(data), byteOrderMark); text != "" && !json.Valid([]byte(text)) {
			return fmt.Errorf("add matcher: %s is not JSON", file)
		}
		return nil
	})
}
