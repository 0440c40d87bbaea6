package github_test

import (
	"os"
	"strings"
	"testing"

	"stepshim/test/lab"
)

func TestRepairCuresAPoisonedRunner(t *testing.T) {
	t.Parallel()
	e := lab.NewEngine(t, lab.EngineOptions{}) // with no image, and no way to pull one
	r := lab.NewRunner(t, e)
	poison(t, r)
	workspace := r.Work + "/big/big"
	for top, entries := range map[string]int{workspace: 150_000, r.Temp + "/big": 30_000, r.Actions + "/big": 10_000, r.Tool + "/big": 10_000} {
		lab.Generate(t, top, lab.TreeOptions{Shape: lab.BazelOutput, Entries: entries, RootShare: 1})
	}
	count := 0
	for _, finding := range examine(t, r).findings("files") {
		count += finding.Count
	}
	lab.Equal(t, "doctor counts them all", count >= 200_000, true)

	has(t, ctl(t, r, 0, "repair", r.Dir), "handed back")
	said := examine(t, r)
	lab.Equal(t, "findings", len(said.findings("files"))+len(said.findings("bazel")), 0)
	wantClean(t, r)
	lab.Equal(t, "entries in the workspace", len(lab.List(t, workspace)), 150_000)
	lab.Equal(t, "images", e.Must("images", "--format", "{{.Repository}}"), "stepshim-helper")
	has(t, ctl(t, r, 0, "repair", r.Dir), "Nothing to repair")
}

func TestRepairKeepsWorkspaceContent(t *testing.T) {
	t.Parallel()
	r := plain(t)
	poison(t, r)
	inWorkspace := r.Work + "/app/app" + installBase + "/embedded_tools/file"
	lab.WriteFile(t, 0, inWorkspace, "content", 0o644)
	outside := lab.Dir(t, 0)
	lab.WriteFile(t, 0, outside+"/file", "", 0o600)
	must(t, os.Symlink(outside, r.Temp+"/link"))
	must(t, os.Symlink(outside, r.Tool+"/link"))
	before := lab.Snapshot(t, outside)

	// As root it needs no helper container.
	has(t, exits(t, lab.Run(t, withEngine(r, 0, lab.Ctl(t), "repair", r.Dir)), 0), r.Tool+installBase)
	wantClean(t, r)
	unchanged(t, before, outside)
	lab.Equal(t, "the tool cache's install base", read(t, r.Tool+installBase), absent)
	for _, path := range []string{inWorkspace, r.Work + "/app/app/out/file", r.Work + "/lib/lib/locked/file"} {
		lab.Equal(t, path, read(t, path), "content")
	}
	has(t, examine(t, r).findings("bazel")[0].Cure, "delete that directory")
}

func TestRepairDryRun(t *testing.T) {
	t.Parallel()
	r := plain(t)
	poison(t, r)
	before := lab.Snapshot(t, r.Dir)
	has(t, ctl(t, r, 0, "repair", "--dry-run", r.Dir), "would remove", "would hand back", r.Actions+"/acme", r.Tool+installBase)
	unchanged(t, before, r.Dir)
}

func TestRepairRefusesWhileAJobRuns(t *testing.T) {
	t.Parallel()
	r := plain(t)
	j := r.StartJob(inBusybox(r))
	j.Must(litter)
	before := lab.Snapshot(t, r.Dir)
	has(t, ctl(t, r, 2, "repair", r.Dir), "a job is running")
	j.KillWorker()
	has(t, ctl(t, r, 2, "repair", r.Dir), "docker rm --force "+j.Container[:12])
	unchanged(t, before, r.Dir)

	r.Engine.Must("rm", "--force", j.Container)
	ctl(t, r, 0, "repair", r.Dir)
	wantClean(t, r)
}

func TestCommandsRefuseWhatIsNotARunner(t *testing.T) {
	t.Parallel()
	r := plain(t)
	poison(t, r)
	write(t, r.Home+"/wide/.runner", `{"workFolder": ".."}`)
	write(t, r.Home+"/cut/.runner", `{"workFol`)
	before := lab.Snapshot(t, r.Dir+"/..")
	for dir, why := range map[string]string{
		r.Work: "no .runner file", r.Home + "/none": "no such file", r.Dir + "/.env": "not a directory",
		r.Home + "/wide": "holds the runner itself", r.Home + "/cut": "JSON",
	} {
		for _, command := range []string{"repair", "doctor", "install github", "uninstall github"} {
			has(t, ctl(t, r, 2, append(strings.Fields(command), dir)...), dir, why)
		}
	}
	unchanged(t, before, r.Dir+"/..")
}
