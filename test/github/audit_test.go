package github_test

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// channels says where a neighbour on the host looks for each secret.
var channels = map[string]struct{ secret, files string }{
	"command lines": {"in-argv-7f3a", "/proc/[0-9]*/cmdline"},
	"environments":  {"in-environ-7f3a", "/proc/[0-9]*/environ"},
	"private files": {"in-file-7f3a", "/proc/[0-9]*/root/dev/shm/*/*"},
}

// canRead looks for a channel's secret with the shell that command starts.
func canRead(t *testing.T, channel string, uid int, command ...string) bool {
	cmd := lab.Command(uid, command[0], append(command[1:], "-c", "cat "+channels[channel].files)...)
	cmd.Env = lab.Default(t).Env()
	return strings.Contains(lab.Run(t, cmd).Stdout, channels[channel].secret)
}

// It is not parallel, since it remounts the shield's /proc.
func TestAuditAgreesWithWhatNeighboursCanRead(t *testing.T) {
	const stranger = lab.UID + 1
	r := installed(t)
	j := r.StartJob(lab.JobOptions{Image: busybox(r), Options: "--user 1001:1001"})
	step := j.Start(lab.Step{
		Run:   `sh -c 'echo ready; sleep 1000; :' ` + channels["command lines"].secret,
		Shell: "/.stepshim/stepshim exec --private-env PROMPT -- sh -e {0}",
		Env:   map[string]string{"TOKEN": channels["environments"].secret, "PROMPT": channels["private files"].secret},
	})
	step.WaitLine("ready")
	var said report
	for _, hidepid := range []string{"invisible", "off"} {
		must(t, unix.Mount("", "/proc", "", unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "hidepid="+hidepid))
		said = examine(t, r)
		lab.Equal(t, "hidepid", said.Audit.HidePID, hidepid != "off")
		lab.Equal(t, "channels", len(said.Audit.Channels), len(channels))
		for _, c := range said.Audit.Channels {
			what := c.Name + " with hidepid=" + hidepid
			lab.Equal(t, what+", as the same UID", canRead(t, c.Name, lab.UID, "sh"), c.SameUID)
			lab.Equal(t, what+", as another", canRead(t, c.Name, stranger, "sh"), c.OtherUID)
			lab.Equal(t, what+", through Docker", canRead(t, c.Name, lab.UID, "docker", "exec", j.Container, "sh"), c.Docker)
		}
	}
	step.Cancel()
	end(t, j)
	for _, c := range said.Audit.Channels {
		for _, uid := range []int{lab.UID, stranger} {
			lab.Equal(t, c.Name+" after the job", canRead(t, c.Name, uid, "sh"), false)
		}
	}
}

func TestAuditNamesNeighbours(t *testing.T) {
	t.Parallel()
	r := installed(t)
	same, other := r.Dir+"-2", r.Dir+"-3"
	write(t, same+"/.runner", "{}")
	lab.WriteFile(t, 0, other+"/.runner", "{}", 0o644)
	audit := examine(t, r).Audit
	has(t, strings.Join(audit.SameUID, " "), same)
	lab.Equal(t, "with another UID", strings.Join(audit.OtherUID, " "), other)
	has(t, audit.Docker, "group runner")
}
