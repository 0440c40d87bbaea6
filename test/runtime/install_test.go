package runtime

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// A site is a host with no engine. All that an install could touch lies under top.
type site struct {
	t                     *testing.T
	top, daemonJSON, work string
}

const operatorsJSON = "{\r\n\t\"log-opts\": {\"max-size\": \"10m\"},\r\n\t\"default-runtime\": \"other\",\r\n" +
	"\t\"runtimes\": {\"other\": {\"path\": \"runc\"}, \"loud\": {\"path\": \"runc\", \"runtimeArgs\": [\"--debug\"]}},\r\n\t\"future\": [1.50, \"<é>\"]\r\n}"

func newDaemonJSON(t *testing.T, daemonJSON string) *site {
	top := lab.Dir(t, 0)
	s := &site{t, top, top + "/etc/daemon.json", top + "/work"}
	check(t, os.Mkdir(top+"/etc", 0o755))
	check(t, os.Mkdir(s.work, 0o755))
	check(t, os.Chown(s.work, lab.UID, lab.UID))
	if daemonJSON != "" {
		lab.WriteFile(t, 0, s.daemonJSON, daemonJSON, 0o640)
	}
	return s
}

func (s *site) command(verb string, flags ...string) *exec.Cmd {
	cmd := exec.Command(lab.Ctl(s.t), append([]string{verb, "runtime", "--daemon-json", s.daemonJSON}, flags...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "DOCKER_HOST=unix://" + s.top + "/stopped.sock"}
	return cmd
}

func (s *site) install(flags ...string) lab.Result {
	return lab.Run(s.t, s.command("install", append([]string{"--default", "--work-dir", s.work}, flags...)...))
}

func (s *site) uninstall(flags ...string) lab.Result {
	return lab.Run(s.t, s.command("uninstall", flags...))
}

func (s *site) changesNothing(what string, f func()) {
	s.t.Helper()
	before := lab.Snapshot(s.t, s.top)
	f()
	none(s.t, what+" changed", before.Diff(lab.Snapshot(s.t, s.top)))
}

func sameJSON(t *testing.T, got, want string) {
	t.Helper()
	var a, b any
	check(t, json.Unmarshal([]byte(got), &a))
	check(t, json.Unmarshal([]byte(want), &b))
	if !reflect.DeepEqual(a, b) {
		t.Errorf("daemon.json is\n%s\nwant\n%s", got, want)
	}
}

func TestInstallAndUninstall(t *testing.T) {
	s := newDaemonJSON(t, operatorsJSON)
	s.changesNothing("a dry run", func() { contains(t, "a dry run", succeeds(t, s.install("--dry-run")), "would edit "+s.daemonJSON) })

	reader, err := os.Open(s.daemonJSON)
	check(t, err)
	defer reader.Close()
	contains(t, "install on runc 1.1", succeeds(t, s.install("--map-root")), "mapping is not possible")
	old, err := io.ReadAll(reader)
	check(t, err)
	lab.Equal(t, "what a reader of the old file gets", string(old), operatorsJSON)
	lab.Equal(t, "mode", entry(t, s.top, "etc/daemon.json").Mode&0o777, 0o640)
	sameJSON(t, read(t, s.daemonJSON), fmt.Sprintf(`{"log-opts": {"max-size": "10m"}, "future": [1.5, "<é>"], "default-runtime": "stepshim",
		"runtimes": {"other": {"path": "runc"}, "loud": {"path": "runc", "runtimeArgs": ["--debug"]},
		"stepshim": {"path": "%s/etc/stepshim/stepshim-runtime"}}}`, s.top))

	s.changesNothing("a second install", func() { succeeds(t, s.install()) })
	contains(t, "install on runc 1.4", succeeds(t, s.install("--runc", lab.Tool(t, "runc"))), "will be ID-mapped")
	s.changesNothing("a dry uninstall", func() { succeeds(t, s.uninstall("--dry-run")) })
	succeeds(t, s.uninstall())
	lab.Equal(t, "daemon.json", read(t, s.daemonJSON), operatorsJSON)
	lab.Equal(t, "what is left", strings.Join(lab.List(t, s.top), " "), "etc etc/daemon.json work")
	s.changesNothing("a second uninstall", func() { contains(t, "a second uninstall", succeeds(t, s.uninstall()), "not installed") })
}

func TestUninstallRemovesADaemonJSONThatInstallMade(t *testing.T) {
	s := newDaemonJSON(t, "")
	succeeds(t, s.install())
	succeeds(t, s.uninstall())
	lab.Equal(t, "what is left", strings.Join(lab.List(t, s.top), " "), "etc work")
}

func TestUninstallKeepsTheOperatorsEdits(t *testing.T) {
	for _, upgraded := range []bool{false, true} {
		s := newDaemonJSON(t, operatorsJSON)
		succeeds(t, s.install())
		lab.WriteFile(t, 0, s.daemonJSON, strings.Replace(read(t, s.daemonJSON), "10m", "20m", 1), 0o640)
		if upgraded {
			succeeds(t, s.install())
		}
		succeeds(t, s.uninstall())
		sameJSON(t, read(t, s.daemonJSON), strings.Replace(operatorsJSON, "10m", "20m", 1))
	}
}

func TestInstallRefuses(t *testing.T) {
	open, groups := lab.Dir(t, lab.UID), lab.Dir(t, 0)
	check(t, os.Chown(groups, 0, lab.UID))
	check(t, os.Chmod(groups, 0o775))
	for _, c := range []struct{ daemonJSON, flag, want string }{
		{"{\n\"debug\": true,\n}", "--default", "line 3"},
		{"[]", "--default", "nothing was changed"},
		{"{}", "--runc=/bin/false", "--runc"},
		{"{}", "--runc=" + lab.Ctl(t), "stepshim itself"},
		{"{}", "--work-dir=" + open + "/missing", "missing"},
		{"{}", "--work-dir=/", "more than a runner's work"},
		{"{}", "--dir=" + open + "/runtime", "another user"},
		{"{}", "--dir=" + groups, "another user"},
		{"{}", "--dir=" + groups + "/runtime", "another user"},
		// These are the ways in which gVisor's guide registers it.
		{`{"default-runtime": "runsc", "runtimes": {"runsc": {"runtimeType": "io.containerd.runsc.v1"}}}`, "--default", "would lose it"},
		{`{"default-runtime": "runsc", "runtimes": {"runsc": {"path": "runc", "runtimeArgs": ["--platform=kvm"]}}}`, "--default", "would lose it"},
		{`{"default-runtime": "io.containerd.runsc.v1"}`, "--default", "would lose it"},
	} {
		s := newDaemonJSON(t, c.daemonJSON)
		s.changesNothing(c.want, func() {
			for _, mode := range []string{"--dry-run=true", "--dry-run=false"} {
				r := s.install(c.flag, mode)
				lab.Equal(t, c.want+": it succeeded", r.Status == 0, false)
				contains(t, "the message", r.Stderr, c.want)
			}
		})
	}
}

func TestInstallWritesOnlyWhereItIsTold(t *testing.T) {
	s := newDaemonJSON(t, "{}")
	trace := lab.Dir(t, 0) + "/trace"
	cmd := s.command("install", "--work-dir", s.work, "--dir", s.top+"/opt/runtime", "--cache", s.top+"/cache")
	traced := exec.Command("strace", append([]string{"-fzo", trace, "-e", "trace=%file", "-e", "signal=none"}, cmd.Args...)...)
	traced.Env = cmd.Env
	lab.Start(t, traced).Must()
	var writes int
	for line := range strings.Lines(read(t, trace)) {
		for _, sign := range []string{"O_CREAT", " mkdir", " rename", " symlink", " link", " unlink", "chmod", "chown"} {
			if strings.Contains(line, sign) {
				writes++
				contains(t, "a write", line, s.top)
			}
		}
	}
	lab.Equal(t, "writes were seen", writes > 0, true)
	lab.Equal(t, "beside daemon.json", strings.Join(lab.List(t, s.top+"/etc"), " "), "daemon.json")
	succeeds(t, s.uninstall())
	none(t, "left in --dir", lab.List(t, s.top+"/opt"))
}

func TestLifeOfAnInstallation(t *testing.T) {
	t.Parallel()
	h := newPlainHost(t, true)
	tree := h.tree("a")
	h.Kill()
	succeeds(t, h.ctl("install", "runtime", "--runc", h.Runc(), "--work-dir", h.runner.Work))
	h.Restart()
	const firstProcess = "cat /proc/1/comm; true"
	lab.Equal(t, "without --default", succeeds(t, h.run(tree, firstProcess, asJob)), "sh")
	lab.Equal(t, "by its name", succeeds(t, h.run(tree, firstProcess, asJob, "--runtime=stepshim")), "stepshim")

	// Later releases must go on reading this.
	other := lab.Dir(t, lab.UID)
	config := fmt.Sprintf(`{"format": 1, "runc": %q, "work_dirs": [%q]}`, h.Runc(), other)
	lab.WriteFile(t, 0, h.RuntimeDir()+"/config.json", config, 0o644)
	id := h.idle(other, asJob, "--runtime=stepshim")
	lab.Equal(t, "with a configuration of format 1", h.sh(id, "mkdir -m 0 shut; "+firstProcess), "stepshim")

	notes := succeeds(t, h.ctl("uninstall", "runtime"))
	contains(t, "uninstall during a job", notes, "Run this command again")
	contains(t, "uninstall", notes, "systemctl restart docker")
	lab.Equal(t, "daemon.json", read(t, h.DaemonJSON), "{}\n")
	lab.Equal(t, "the job's next step", h.sh(id, "umask"), "0022")
	h.Must("rm", "--force", id)
	h.Restart()
	succeeds(t, h.ctl("uninstall", "runtime"))
	_, err := os.Stat(h.RuntimeDir())
	lab.Equal(t, "the runtime is gone", os.IsNotExist(err), true)
}
