package github_test

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

func TestHealthyReportIsShort(t *testing.T) {
	t.Parallel()
	r := installed(t)
	short := ctl(t, r, 0, "doctor", r.Dir)
	lab.Equal(t, "it has at most ten lines", strings.Count(short, "\n") <= 10, true)
	lacks(t, short, "command lines")
	has(t, ctl(t, r, 0, "doctor", "--neighbours", r.Dir), "command lines")
	asJSON := ctl(t, r, 0, "doctor", "--json", r.Dir)
	has(t, asJSON, "command lines")
	lacks(t, asJSON, "after_job")
}

func TestDoctorFailsUntilTheRunnerIsRestarted(t *testing.T) {
	t.Parallel()
	r := plain(t)
	listener := listen(t, r)
	for range 2 {
		lab.Equal(t, "restart_needed", rollOut(t, r, 0, "install", "github", r.Dir).Results[0].Restart, true)
	}
	has(t, ctl(t, r, 1, "doctor", r.Dir), "not been restarted")
	listener.Cancel()
	write(t, r.Dir+"/bin/Runner.Listener", absent)
	listen(t, r)
	ctl(t, r, 0, "doctor", r.Dir)
	lab.Equal(t, "restart_needed afterwards", rollOut(t, r, 0, "install", "github", r.Dir).Results[0].Restart, false)
}

func TestDoctorFindsAFullDisk(t *testing.T) {
	t.Parallel()
	r := installed(t)
	must(t, unix.Mount("tmpfs", r.Work, "tmpfs", 0, "size=1g,uid=1001,gid=1001,mode=755"))
	t.Cleanup(func() { must(t, unix.Unmount(r.Work, unix.MNT_DETACH)) })
	ctl(t, r, 0, "doctor", r.Dir)
	for _, limits := range []string{"size=4k", "size=1g,nr_inodes=10"} {
		must(t, unix.Mount("", r.Work, "", unix.MS_REMOUNT, limits))
		lab.Equal(t, "findings with "+limits, len(examine(t, r).findings("disk")), 1)
	}
}

func TestDoctorForgetsOldTroubleAfterAGoodJob(t *testing.T) {
	t.Parallel()
	r := installed(t)
	write(t, r.Dir+"/.stepshim/jobs.jsonl", `{"id": "old", "began": "2020-01-01T00:00:00Z", "trouble": ["a fallback"]}`+"\n")
	has(t, ctl(t, r, 1, "doctor", r.Dir), "a fallback")
	hostJob(t, r, "true")
	ctl(t, r, 0, "doctor", r.Dir)
}

func TestDoctorExaminesSeveralRunners(t *testing.T) {
	t.Parallel()
	good, bare := installed(t), plain(t)
	has(t, ctl(t, good, 1, "doctor", bare.Dir, good.Dir), "not installed", "Runner "+good.Dir, "No findings")
	result := good.Run(lab.Ctl(t), "doctor", "--json", good.Home, good.Dir)
	exits(t, result, 2)
	has(t, result.Stdout, `"error": `, `"runner": "`+good.Home, `"runner": "`+good.Dir, `"findings": 0`)
}
