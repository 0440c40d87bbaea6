package github_test

import (
	"encoding/json"
	"os"
	"testing"

	"stepshim/test/lab"
)

// report is doctor's JSON as a script would read it, so it shares no type with the product.
type report struct {
	Findings  int
	ExecUmask string `json:"exec_umask"`
	Checks    []check
	Audit     struct {
		HidePID  bool
		SameUID  []string `json:"runners_with_same_uid"`
		OtherUID []string `json:"runners_with_other_uid"`
		Docker   string   `json:"docker_socket"`
		Channels []struct {
			Name     string
			SameUID  bool `json:"same_uid"`
			OtherUID bool `json:"other_uid"`
			Docker   bool `json:"docker_socket"`
		}
	}
}

type check struct {
	Topic, Status, Summary, Cure string
	Count, Bytes                 int
	Paths                        []string
}

func (r report) findings(topic string) (found []check) {
	for _, c := range r.Checks {
		if c.Topic == topic && c.Status == "finding" {
			found = append(found, c)
		}
	}
	return found
}

// examine also checks what holds for every report: the exit status, and a cure for each finding.
func examine(t *testing.T, r *lab.Runner) (said report) {
	t.Helper()
	result := r.Run(lab.Ctl(t), "doctor", "--json", r.Dir)
	if err := json.Unmarshal([]byte(result.Stdout), &said); err != nil || result.Status != min(said.Findings, 1) {
		t.Fatalf("doctor: %v\n%v", err, result)
	}
	for _, c := range said.Checks {
		if c.Status == "finding" && c.Cure == "" {
			t.Errorf("a finding has no cure: %+v", c)
		}
	}
	return said
}

const installBase = "/.cache/bazel/_bazel_root/install/0123456789abcdef0123456789abcdef"

// poison leaves what jobs without stepshim do.
func poison(t *testing.T, r *lab.Runner) {
	for _, path := range []string{
		r.Temp + "/_github_home" + installBase + "/embedded_tools/file", r.Tool + installBase + "/embedded_tools/file",
		r.Actions + "/acme/action/file", r.Work + "/app/app/out/file",
	} {
		lab.WriteFile(t, 0, path, "content", 0o444)
	}
	write(t, r.Work+"/lib/lib/locked/file", "content")
	must(t, os.Chmod(r.Work+"/lib/lib/locked", 0))
	must(t, os.Chmod(r.Temp+"/_github_home", 0o700))
}

func TestDoctorMeasuresTheUmask(t *testing.T) {
	t.Parallel()
	r := plain(t)
	said := examine(t, r)
	lab.Equal(t, "umask", said.ExecUmask, "0000")
	lab.Equal(t, "findings", said.Findings, 2)
	has(t, said.findings("install")[0].Summary, "not installed")
	has(t, said.findings("umask")[0].Cure, "stepshimctl install github "+r.Dir)
	has(t, ctl(t, install(t, r), 0, "doctor", r.Dir), "0000", "resets to 0022", "the runner is 1001:1001", "No findings")
}

func TestDoctorFindsPoisonAndChangesNothing(t *testing.T) {
	t.Parallel()
	r := installed(t)
	poison(t, r)
	before := lab.Snapshot(t, r.Dir)
	has(t, ctl(t, r, 1, "doctor", r.Dir), "_work/_actions", "_work/app/app/out", "_work/lib/lib/locked", "A-server.jar", "Cure: stepshimctl repair "+r.Dir)
	lab.Equal(t, "damaged install bases", len(examine(t, r).findings("bazel")), 2)
	unchanged(t, before, r.Dir)
}

func TestDoctorDoesNotBlameARunningJob(t *testing.T) {
	t.Parallel()
	r := installed(t)
	j := r.StartJob(inBusybox(r))
	j.Must(litter)
	has(t, ctl(t, r, 0, "doctor", r.Dir), "a job is running")
	end(t, j)
}

func TestDockerHostMayEndInSpace(t *testing.T) {
	t.Parallel()
	r := plain(t)
	addEnv(t, r, "DOCKER_HOST="+r.Engine.Host+" ")
	exits(t, r.Run("docker", "version"), 0)
	ctl(t, install(t, r), 0, "doctor", r.Dir)
}

func TestUnreachableEngine(t *testing.T) {
	t.Parallel()
	r := plain(t)
	poison(t, r)
	closed, stale := r.Home+"/closed.sock", r.Home+"/stale.sock"
	lab.WriteFile(t, 0, closed, "", 0o600)
	write(t, stale, "")
	for socket, cure := range map[string]string{r.Home + "/none.sock": "start the engine", closed: "group", stale: "nothing answers"} {
		addEnv(t, r, "DOCKER_HOST=unix://"+socket)
		has(t, ctl(t, r, 1, "doctor", r.Dir), socket, cure, "_work/_actions")
		has(t, ctl(t, r, 2, "repair", r.Dir), socket, cure)
	}
}
