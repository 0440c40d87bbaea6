package compare_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"stepshim/test/hub"
	"stepshim/test/lab"
)

// A stage is a story at one site.
type stage struct {
	*site
	story story
	twin  bool

	shared string // Job containers have this directory read-only. It holds the origins and the holds.
	data   string // This is the database's directory on the host.
}

// newStage does what the operator has done before the first job.
func newStage(s *site, story story, twin bool) *stage {
	st := &stage{site: s, story: story, twin: twin, shared: lab.Dir(s, lab.UID), data: s.workspace + "/data"}
	s.Cleanup(st.removeContainers)
	if !story.subdirectory && slices.ContainsFunc(story.turns, func(t turn) bool { return t.clean }) {
		st.data = filepath.Dir(s.workspace) + "/data" // The checkout would delete it from the workspace.
	}
	st.makeOrigins()
	if story.mount == volume {
		must(s, lab.As(lab.UID, func() error { return os.MkdirAll(st.data, 0o755) }))
		s.Engine.Must("volume", "create", "-o", "type=none", "-o", "o=bind", "-o", "device="+st.data, s.name)
	}
	if story.monitor {
		s.Engine.Container("--network=none", "-v", filepath.Dir(s.Dir)+":/host", st.idleImage())
	}
	return st
}

// removeContainers removes the deployment, and what a killed job has left.
func (st *stage) removeContainers() {
	st.AwaitCleanUp()
	left := strings.Fields(st.Engine.Must("ps", "--all", "--quiet", "--filter", "label="+st.Label))
	st.Engine.Docker(append([]string{"rm", "--force", st.name}, left...)...)
}

// origins makes bundles, which stand in for a git server. The second commit changes a file but not its size.
const origins = `
export GIT_AUTHOR_DATE=2020-01-01T00:00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00:00Z
git() { command git -c user.name=CI -c user.email=ci@example.com "$@"; }
git init -q -b main lib; cd lib
echo library >lib.c; git add .; git commit -qm library; git bundle create -q ../lib.bundle HEAD main
git init -q -b main ../app; cd ../app
mkdir src; for name in a b c d; do echo "$name 1" >src/$name.c; done
printf '%s\n' /build /data /report /stage /lint.txt >.gitignore
cat >Makefile <<'END'
build/app: $(patsubst %.c,build/%.o,$(sort $(wildcard src/*.c vendor/*/*.c)))
	@echo link; cat $^ >$@
build/%.o: %.c
	@echo compile $<; mkdir -p $(@D); cp $< $@
END
if [ "$1" = true ]; then
	git -c protocol.file.allow=always submodule -q add ../lib.bundle vendor/lib
fi
git add .; git commit -qm first; git branch commit1
echo 'a 2' >src/a.c; git commit -qam second; git branch commit2
git bundle create -q ../app.bundle commit1 commit2
`

func (st *stage) makeOrigins() {
	cmd := st.Command("sh", "-ec", origins, "sh", fmt.Sprint(st.story.submodules))
	cmd.Dir = st.shared
	lab.Start(st, cmd).Must()
}

func (st *stage) idleImage() string {
	return st.Engine.Derive(st.Engine.Image(lab.Busybox), "STOPSIGNAL KILL\nCMD [\"sleep\", \"inf\"]")
}

// ids returns who a job container or an action of that user runs as. In the twin only the UID differs.
func (st *stage) ids(user string) string {
	id := map[string]int{root: 0, runner: lab.UID, third: 1234}[user]
	if st.twin && (user != third || lends(st.story.way)) {
		return fmt.Sprint(lab.UID, ":", id)
	}
	return fmt.Sprint(id, ":", id)
}

// play runs one job, and brings about its ending.
func (st *stage) play(number int) hub.Result {
	t := st.story.turns[number]
	hold := hub.NewHold(st, fmt.Sprint(st.shared, "/hold", number))
	j := st.Submit(st.workflow(t, hold))
	if t.ending == cancelled && j.Reaches(hold) {
		j.Cancel()
	} else if t.ending == killed && j.Reaches(hold) {
		j.KillWorker(len(t.words))
	}
	return j.Wait()
}

func (st *stage) workflow(t turn, hold *hub.Hold) hub.Workflow {
	w := hub.Workflow{Repo: st.repo, Env: st.env(t), Steps: st.steps(t, hold)}
	if t.user != host {
		w.Container = st.jobContainer(st.Engine.Image(lab.Debian), "--user "+st.ids(t.user), st.tools())
		if st.way == disabled {
			w.Container.Env["STEPSHIM_DISABLE"] = "1"
		}
	}
	if st.story.database == service {
		w.Services = map[string]hub.Container{"db": {Image: st.idleImage(), Options: "--user 999", Volumes: []string{st.dataMount()}}}
	}
	return w
}

var toolPaths = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("sh", "-ec", "command -v make; command -v docker").Output()
})

// tools are the mounts that add the origins, make and docker to Debian.
func (st *stage) tools() []string {
	paths, err := toolPaths()
	must(st, err)
	mounts := []string{st.shared + ":" + st.shared + ":ro"}
	for _, path := range strings.Fields(string(paths)) {
		mounts = append(mounts, path+":/usr/local/bin/"+filepath.Base(path)+":ro")
	}
	return mounts
}

func (st *stage) dataMount() string {
	return map[string]string{bind: st.data + ":/data", readOnly: st.data + ":/data:ro", volume: st.name + ":/data"}[st.story.mount]
}

// env has what the words need to know. The runner would translate a value that starts with a path of its own.
func (st *stage) env(t turn) map[string]string {
	s := st.story
	env := map[string]string{
		"ORIGINS": st.shared, "SRC": ".", "COMMIT": fmt.Sprint("commit", t.commit),
		"CLEAN": fmt.Sprint(t.clean), "DETACHED": fmt.Sprint(s.detached), "SUBMODULES": fmt.Sprint(s.submodules),
		"IMAGE": st.idleImage(), "DB": st.name, "DATA": "--volume=" + st.data + ":/data", "MOUNT": "--volume=" + st.dataMount(),
	}
	if s.subdirectory {
		env["SRC"] = "main"
	}
	if st.way == disabled {
		env["STEPSHIM_DISABLE"] = "1"
	}
	return env
}

// prologue gives a script the umask of an ordinary engine. That of the lab's engines would hide the disease.
const prologue = oneStream + "umask 022\n"

func (st *stage) steps(t turn, hold *hub.Hold) (steps []hub.Step) {
	for _, name := range t.words {
		steps = append(steps, st.step(name))
	}
	last := map[string]string{succeeds: "true", fails: "exit 3", cancelled: "exec cat " + hold.Path, killed: "exec cat " + hold.Path}[t.ending]
	always := st.step("read the sources")
	always.If = "always()"
	return append(steps, hub.Step{Name: t.ending, Run: last}, always)
}

func (st *stage) step(name string) hub.Step {
	w := vocabulary[name]
	step := hub.Step{Name: name, Node: w.node}
	if w.action != "" {
		step.Image = st.Engine.Derive(st.Engine.Image(lab.Busybox), "USER "+st.ids(w.action))
		step.Args = []string{"sh", "-ec", prologue + w.script}
	} else if w.node == "" {
		step.Run = prologue + w.script
	}
	if st.story.database == service {
		step.Env = map[string]string{"DB": "${{ job.services.db.id }}"}
	}
	return step
}

func digest(text string) [sha256.Size]byte { return sha256.Sum256([]byte(text)) }
