package compare_test

import "slices"

// A word is an ordinary step. It prints nothing that changes from run to run, and the owner only of what
// its own job has made. The variables are those of [stage.env].
type word struct {
	script string
	action string // The script is a Docker action's, which runs as this user.
	node   string // It is this JavaScript action instead.
	where  string // Only a job on the host, or only one in a container, can have it.
	reads  bool   // A user that cannot write the job's directories can run it too.
}

const container = "container"

// checkout gives the git commands of actions/checkout, and says which files they rewrote.
const checkout = `
export HOME="$(mktemp -d -p "$RUNNER_TEMP")"
mkdir -p "$SRC"; cd "$SRC"
git config --global --add safe.directory "$PWD"
git config --global protocol.file.allow always
stamps() { [ ! -d src ] || find Makefile src $(ls -d vendor 2>/dev/null) -type f ! -name .git -printf '%p %i %T@\n' | sort; }
stamps >~/before
if [ ! -d .git ]; then
	git init -q -b main; git remote add origin "$ORIGINS/app.bundle"
elif $CLEAN; then
	git clean -qffdx; git reset -q --hard HEAD
fi
git fetch -q --no-tags --no-recurse-submodules origin "+$COMMIT:refs/remotes/origin/main"
if $DETACHED; then
	git checkout -q --force "$(git rev-parse origin/main)"
else
	git checkout -q --force -B main refs/remotes/origin/main
fi
if $SUBMODULES; then
	git submodule -q sync; git submodule -q update --init --force
fi
stamps | comm -13 ~/before - | sed 's/ .*//; s/^/the checkout wrote /'
rm -r ~
`

// keepClone keeps a dependency in the directory that is its argument, as CMake and many installers do.
const keepClone = `keep() {
	[ -d "$1" ] || git clone -q "$ORIGINS/lib.bundle" "$1"
	git -C "$1" describe --always --dirty
}
`

const (
	readSources = `[ ! -d "$SRC/src" ] || cat "$SRC"/src/*.c`
	// initData gives the database its directory, a private key and a page of root's.
	initData = `docker run --rm --network=none "$DATA" "$IMAGE" sh -ec '
		cd /data; echo page >index.html; echo key >key; chmod 600 key; mkdir -p -m700 rows; chown -R 999:999 key rows'` + "\n"
	deploy = `docker run -d --name "$DB" --network=none --user 999 "$MOUNT" "$IMAGE" >/dev/null` + "\n"
)

var vocabulary = map[string]word{
	"list the modes": {reads: true, script: `
		[ -d "$SRC/src" ] || exit 0
		cd "$SRC"; find src $(ls -d build 2>/dev/null) -name _deps -prune -o -printf '%p %m' -group 33 -printf ' in group 33\n' -o -printf '\n' | sort`},
	"read the sources":    {reads: true, script: readSources},
	"check out":           {script: checkout},
	"trust the workspace": {where: container, script: `git config --global --add safe.directory "$GITHUB_WORKSPACE"`},
	"check for changes": {script: `
		cd "$SRC"; git log -1 --format=%s; git diff-index --name-only HEAD --; git submodule -q foreach git log -1 --format=%s`},
	"show the status": {script: `git -C "$SRC" status --short`},
	"build":           {script: `cd "$SRC"; make -s; cat build/app`},
	"set modes": {script: `
		mkdir -p "$SRC/build/dist"; cd "$SRC/build/dist"
		for mode in 600 444 640 755 777; do [ -e file$mode ] || install -m $mode /dev/null file$mode; done
		chmod 777 file777; stat -c '%n %a' file*`},
	"share with a group": {where: host, script: `mkdir -p "$SRC/build"; touch "$SRC/build/site"; sudo chgrp 33 "$SRC/build/site"`},
	"stage a package": {where: host, script: `
		mkdir -p "$SRC/stage"; cd "$SRC/stage"; sudo sh -ec 'rm -rf helper state; install -m 4755 /dev/null helper; install -d -o 999 -g 999 state'`},
	"pack what was staged":         {where: host, script: `stat -c '%n %u:%g %a' "$SRC"/stage/*`},
	"keep a dependency":            {script: keepClone + `keep "$SRC/build/release/_deps/lib"`},
	"keep a tool":                  {script: keepClone + `keep "$RUNNER_TOOL_CACHE/tool/1.0/x64"`},
	"write in HOME":                {where: container, script: `mkdir -p ~/.cache/tool; echo state >~/.cache/tool/state; cat ~/.cache/tool/state`},
	"set an output":                {script: `echo name=value >>"$GITHUB_OUTPUT"; mkdir -p "$RUNNER_TEMP/scratch"; echo x >"$RUNNER_TEMP/scratch/x"`},
	"edit a source":                {script: `echo 'b X' >"$SRC/src/b.c"`},
	"replace a source, same times": {script: `cd "$SRC/src"; echo 'c X' >new; touch -r c.c new; mv new c.c`},

	"action of root":         {reads: true, action: root, script: `mkdir -p report; echo passed >report/junit.xml; ` + readSources},
	"action that reads":      {reads: true, action: third, script: readSources},
	"action that writes":     {action: third, script: `rm -f lint.txt; echo tidy >lint.txt`},
	"action in JavaScript":   {reads: true, node: `console.log(require('fs').existsSync(process.env.SRC + '/Makefile'))`},
	"prepare the service":    {reads: true, script: initData},
	"deploy unless deployed": {reads: true, script: `docker container inspect "$DB" >/dev/null 2>&1 && exit` + "\n" + initData + deploy},
	"deploy again":           {reads: true, script: `docker rm -f "$DB" >/dev/null` + "\n" + deploy},
	"query the database": {reads: true, script: `
		docker exec "$DB" sh -ec 'umask 022; cd /data; cat key index.html; ls rows; grep -q " /data [^ ]* ro" /proc/mounts || touch rows/$(ls rows | wc -l)'`},
}

var actions = []string{"action of root", "action that reads", "action that writes", "action in JavaScript"}

// sayable leaves out the words that a job of this user cannot have under a way.
func sayable(way, user string, words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(name string) bool {
		w, known := vocabulary[name]
		needsLending := (user == third && w.action == "" || w.action == third) && !w.reads
		return !known || w.where == host && user != host || w.where == container && user == host || needsLending && !lends(way)
	})
}

// databaseWords are those with which a job begins to use a database.
var databaseWords = map[string][]string{
	service:    {"prepare the service", "query the database"},
	deployment: {"deploy unless deployed", "query the database"},
}
