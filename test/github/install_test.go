package github_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// withEngine prepares a command for an operator's shell, which has not read the runner's files.
func withEngine(r *lab.Runner, uid int, program string, args ...string) *exec.Cmd {
	cmd := lab.Command(uid, program, args...)
	cmd.Env = append(r.Engine.Env(), "XDG_STATE_HOME="+r.Home+"/.local/state")
	return cmd
}

// In these, $P is the runner's PATH.
var spellings = map[string]struct{ path, env string }{
	"plain":            {"$P\n", "LANG=C\n"},
	"CRLF":             {"$P:/opt\r\n", "LANG=C\r\nA=b\r\n"},
	"comments":         {"$P\n# by hand\n", "# PATH=/nowhere\n\n#ACTIONS_RUNNER_HOOK_JOB_STARTED=/x.sh\nLANG=C\n"},
	"BOM":              {"\ufeff/opt:$P\n", "\ufeffPATH=$P\n"},
	"no final newline": {"$P", "A=b\r\nLANG=C"},
	"spaces":           {"/my tools:$P\n", "PATH=/my tools:$P\nA=b c \n"},
	"empty":            {"", ""},
	"missing":          {absent, absent},
}

func TestUninstallRestoresTheFiles(t *testing.T) {
	t.Parallel()
	for name, files := range spellings {
		for _, kind := range []string{"service", "run.sh", "service with spaces"} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				r := plain(t, kind)
				expand := strings.NewReplacer("$P", strings.TrimSpace(read(t, r.Dir+"/.path"))).Replace
				write(t, r.Dir+"/.path", expand(files.path))
				write(t, r.Dir+"/.env", expand(files.env))
				if kind != "run.sh" {
					write(t, r.Dir+"/.service", "actions.runner.service\n")
				}
				roundTrip(t, r)
			})
		}
	}
}

func roundTrip(t *testing.T, r *lab.Runner) {
	run := func(args ...string) string {
		return exits(t, lab.Run(t, withEngine(r, lab.UID, lab.Ctl(t), slices.Insert(args, 1, "github", r.Dir)...)), 0)
	}
	state := func() string {
		return strings.Join(append(lab.List(t, r.Dir), read(t, r.Dir+"/.path"), read(t, r.Dir+"/.env")), "|")
	}
	before := state()
	has(t, run("install", "--verbose"), "  + ", "Restart the runner")
	lab.Equal(t, "the runner's docker", r.Command("docker").Path, r.Dir+"/.stepshim/bin/docker")
	once := lab.Snapshot(t, r.Dir+"/.stepshim")
	has(t, run("install"), "Up to date")
	unchanged(t, once, r.Dir+"/.stepshim")
	run("uninstall")
	lab.Equal(t, "the runner's files", state(), before)
	has(t, run("uninstall"), "not installed")
}

func TestRunShGetsTheWrapperFromEnv(t *testing.T) {
	t.Parallel()
	r := installed(t)
	has(t, read(t, r.Dir+"/.env"), "\nPATH="+r.Dir+"/.stepshim/bin:") // only the service reads .path
}

func TestOperatorsEditsSurvive(t *testing.T) {
	t.Parallel()
	r := plain(t)
	path, env := read(t, r.Dir+"/.path"), read(t, r.Dir+"/.env")
	must(t, os.Chmod(r.Dir+"/.env", 0o600))
	install(t, r)
	write(t, r.Dir+"/.path", "/first:"+read(t, r.Dir+"/.path"))
	write(t, r.Home+"/env", strings.Replace(read(t, r.Dir+"/.env"), "\nPATH=", "\nPATH=/first:", 1)+"ADDED=1\n")
	must(t, os.WriteFile(r.Dir+"/.env", []byte(read(t, r.Home+"/env")), 0))
	has(t, ctl(t, r, 1, "doctor", r.Dir), "not first on the PATH")
	ctl(t, install(t, r), 0, "uninstall", "github", r.Dir)
	lab.Equal(t, ".path", read(t, r.Dir+"/.path"), "/first:"+path)
	lab.Equal(t, ".env", read(t, r.Dir+"/.env"), env+"PATH=/first:"+path+"ADDED=1\n")
	lab.Equal(t, "the mode of .env", lab.Snapshot(t, r.Dir)[".env"].Mode&0o777, 0o600)
}

func TestInstallChangesNothingWhenItShouldNot(t *testing.T) {
	t.Parallel()
	r := plain(t)
	alone := lab.Dir(t, 0) + "/stepshimctl"
	lab.Bind(t, lab.Ctl(t), alone)
	before := lab.Snapshot(t, r.Dir)
	out := ctl(t, r, 0, "install", "github", "--dry-run", r.Dir)
	has(t, out, "would edit "+r.Dir+"/.env", "dry run")
	has(t, exits(t, lab.Run(t, withEngine(r, 0, lab.Ctl(t), "install", "github", r.Dir)), 2), "as the runner's user")
	has(t, exits(t, r.Run(alone, "install", "github", r.Dir), 2), "beside stepshimctl")
	has(t, ctl(t, r, 2, "install", "github", "--cache", r.Work+"/cache", r.Dir), "overlaps")
	unchanged(t, before, r.Dir)

	write(t, r.Dir+"/.path", "/nowhere\n")
	has(t, ctl(t, r, 2, "install", "github", r.Dir), "no docker client")
}

func TestConfigFormats(t *testing.T) {
	t.Parallel()
	r := installed(t)
	config, cache := r.Dir+"/.stepshim/config.json", lab.Dir(t, lab.UID)
	write(t, r.Home+"/docker", "#!/bin/sh\necho the configured client\n")
	must(t, os.Chmod(r.Home+"/docker", 0o755))
	write(t, r.Dir+"/.env", "A=b\r\nPATH="+r.Dir+"/.stepshim/bin:/usr/bin\r\n")
	write(t, config, `{"format": 1, "docker": "`+r.Home+`/docker", "host": "`+r.Engine.Host+`", "cache": "`+cache+`",
"env": {"missing": false, "added_newline": "\r\n", "added_path": "/usr/bin"}}`)
	lab.Equal(t, "docker", r.Run("sh", "-c", "docker").Stdout, "the configured client\n")
	ctl(t, r, 0, "uninstall", "github", r.Dir)
	lab.Equal(t, ".env", read(t, r.Dir+"/.env"), "A=b")

	write(t, config, `{"format": 2}`)
	has(t, ctl(t, r, 2, "install", "github", r.Dir), "newer stepshimctl")
}
