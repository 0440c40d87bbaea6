package hostjob_test

import (
	"path/filepath"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// asRoot runs a script in dir, as something else on the machine might have.
func (u *user) asRoot(dir, script string) string {
	u.Helper()
	cmd := lab.Command(0, "sh", "-ec", script)
	cmd.Dir = dir
	return strings.Join(strings.Fields(lab.Start(u, cmd).Must()), " ")
}

const rootsAndOthers = "mkdir -m 700 roots others; touch roots/file others/file; chown -R 999 others"

func TestRunHandsBackRootsEntriesAndNamesOthers(t *testing.T) {
	u := newUser(t)
	u.asRoot(u.dir, rootsAndOthers)
	job := u.exits(u.start(`stat -c %u "$DIR/roots/file" "$DIR/others"
		docker run --rm --network none -v "$DIR:/src" -w /src "$IMAGE" sh -ec 'mkdir new-roots new-others; chown 472 new-others'`).Wait(), 0)
	lab.Equal(u, "owners during the command", job.Stdout, "1001\n999\n")
	u.wantRoots("new-others", "others", "others/file")
	u.has(job.Stderr, "others")
}

func TestBeginAndEndHandBackEverything(t *testing.T) {
	for name, script := range map[string]string{"begin and end": `"$CTL" job begin "$DIR"; "$CTL" job end "$DIR"`, "a bare end": `"$CTL" job end "$DIR"`} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.asRoot(u.dir, rootsAndOthers)
			u.exits(u.sh(script), 0)
			u.wantHandedBack()
		})
	}
}

func TestRunLeavesADatabaseToItsUser(t *testing.T) {
	for name, c := range map[string]struct{ uid, prepare string }{
		"that was there":          {"999", "install -d -m 700 -o 999 -g 999 data"},
		"that the service starts": {"472", "install -d -m 777 -o 1001 -g 1001 data"},
	} {
		for way, prefix := range map[string]string{"job": `"$CTL" job run . -- `, "control": ""} {
			t.Run(name+"/"+way, func(t *testing.T) {
				u := newUser(t)
				u.account.AddCompose()
				u.asRoot(u.dir, c.prepare)
				lab.WriteFile(t, lab.UID, u.dir+"/compose.yaml", `name: `+u.name+`
services:
  db:
    container_name: `+u.name+`
    image: `+u.e.Workload()+`
    network_mode: none
    user: "`+c.uid+`"
    command: [sh, -ec, "umask 077; echo row >>/data/rows"]
    volumes: ["./data:/data"]
`, 0o644)
				for range 2 {
					u.exits(u.sh(`cd "$DIR"; `+prefix+"docker compose up --exit-code-from db"), 0)
				}
				lab.Equal(u, "the database", u.asRoot(u.dir, "stat -c %u data/rows; cat data/rows"), c.uid+" row row")
			})
		}
	}
}

func TestRunRefusesTheCallersHomeAndWhatHoldsIt(t *testing.T) {
	u := newUser(t)
	u.exits(u.sh(`mkdir -p project .local/share/containers; ln -s ~ "$DIR/link"`), 0)
	storage := u.home + "/.local/share/containers"
	u.asRoot(storage, rootsAndOthers)
	defer u.freeze(storage)()
	for _, dir := range []string{".", u.home + "/", "project/..", u.dir + "/link", filepath.Dir(u.home)} {
		if result := u.sh(`"$CTL" job run ` + dir + " -- echo ran"); result.Status == 0 || result.Stdout != "" || result.Stderr == "" {
			t.Errorf("job run %s: want a refusal, got %v", dir, result)
		}
	}
	lab.Equal(u, "a directory in the home", u.sh(`"$CTL" job run project -- echo ran`), lab.Result{Stdout: "ran\n"})
}

func TestSecondRunRebuildsOnlyWhatChanged(t *testing.T) {
	for way, prefix := range map[string]string{"job": `"$CTL" job run "$DIR" -- `, "control": ""} {
		t.Run(way, func(t *testing.T) {
			u := newUser(t)
			lab.WriteFile(t, lab.UID, u.dir+"/first", lab.IncrementalBuild+lab.ChangeOnlyContent("a"), 0o644)
			lab.WriteFile(t, lab.UID, u.dir+"/second", lab.IncrementalBuild, 0o644)
			run := prefix + `docker run --rm --network none -v "$DIR:/src" -w /src ` + u.e.Image(lab.Debian) + " sh -e "
			lab.Equal(u, "built", u.exits(u.sh(run+"first; "+run+"second"), 0).Stdout, "a b c\na\n")
		})
	}
}
