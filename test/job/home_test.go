package job_test

import (
	"strings"
	"testing"

	"stepshim/test/lab"
)

const passwdHome = `grep "^[^:]*:[^:]*:$(id -u):" /etc/passwd | cut -d: -f6; `

// actions/cache#1229: a cache hits only if its path reads the same in each job.
func TestHomeIsPrivateAndItsPathRepeats(t *testing.T) {
	r := newRig(t, lab.Busybox)
	const script = `ls -A ~; echo token >~/.npmrc; stat -c '%a %u' ~; echo ~`
	first := r.quiet(r.run("", "stepshim --", script))
	if !strings.HasPrefix(first, "700 0\n") || strings.Contains(first, "/root") || len(first) > 48 {
		t.Errorf("got %q, want a new, empty 0700 HOME with a short path", first)
	}
	if second := r.quiet(r.run("", "stepshim --", script)); second != first {
		t.Errorf("the second job sees %q, the first saw %q", second, first)
	}
}

// actions/runner#863
func TestImageHomeStaysUsableAndUnchanged(t *testing.T) {
	r := newRig(t, lab.Busybox)
	r.extend("ENV PATH=/root/.cargo/bin:$PATH",
		lab.File{Path: "/root/.bazelrc", Content: "baked\n"},
		lab.File{Path: "/root/.cargo/bin/tool", Content: "#!/bin/sh\necho tool\n", Mode: 0o755},
		lab.File{Path: "/root/.rustup/toolchains/stable/lib/std", Content: "deep\n"})
	b := r.box("")
	const list = "find /root -exec stat -c '%n %s %z' {} +"
	before := r.quiet(b.exec("", list))
	r.prints(b.exec("stepshim exec --", `cd; cat .bazelrc .rustup/toolchains/stable/lib/std; tool
		echo more >>.bazelrc; printf '#!/bin/sh\necho new' >.cargo/bin/new; chmod +x .cargo/bin/new; new`), "baked deep tool new")
	r.prints(b.exec("stepshim exec --", "cat ~/.bazelrc; tool; new"), "baked more tool new")
	r.quiet(b.exec("stepshim finish", ""))
	if after := r.quiet(b.exec("", list)); after != before {
		t.Errorf("the image's home was\n%s\nand is\n%s", before, after)
	}
	r.prints(b.exec("stepshim exec --", "cat ~/.bazelrc"), "baked")
	r.prints(r.run("", "stepshim --home keep --", "echo ~; "+passwdHome), "/root /root")
}

// actions/runner#1146
func TestPasswdAndXDGFollowHome(t *testing.T) {
	r := newRig(t, lab.Debian)
	b := r.box("-e XDG_CONFIG_HOME=/root/.config -e XDG_CACHE_HOME=/elsewhere")
	home := r.quiet(b.exec("stepshim exec --", `mkdir ~/.ssh; echo "Port 2022" >~/.ssh/config; echo ~`))
	const script = passwdHome + `echo $XDG_CONFIG_HOME $XDG_CACHE_HOME; ssh -TG example | grep '^port '`
	r.prints(b.exec("stepshim exec --", script), home+" "+home+"/.config /elsewhere port 2022")
	r.quiet(b.exec("stepshim finish", ""))
	r.prints(b.exec("", script), "/root /root/.config /elsewhere port 22")
}

func TestWhatTheUserMountedAtHomeIsKept(t *testing.T) {
	r := newRig(t, lab.Busybox)
	mounted := lab.Dir(t, lab.UID)
	lab.WriteFile(t, lab.UID, mounted+"/old", "old\n", 0o644)
	r.prints(r.run("-v "+mounted+":/root/.m2", "stepshim --", "cat ~/.m2/old; touch ~/.m2/a; echo ~"), "old /root")
	r.prints(r.run("-v "+mounted+":/root/.m2", "stepshim exec --", "ls ~/.m2/; test ~ != /root"), "a old")
	r.prints(r.run("-v "+mounted+":/root", "stepshim --", "echo ~; touch ~/b"), "/root")
	r.holds(mounted, "a", "b", "old")
	r.prints(r.host(0, mounted, "stat -c '%a %u' ."), "755 1001")
}

// bazelbuild/bazel#15616
func TestHomeGoesWholeAndTheCacheStays(t *testing.T) {
	r := newRig(t, lab.Busybox)
	for _, user := range []string{"0", "1001"} {
		homes, cache := lab.Dir(t, lab.UID), lab.Dir(t, lab.UID)
		flags := "-u " + user + " -v " + homes + ":/homes -v " + cache + ":/cache"
		r.quiet(r.run(flags, "stepshim --home /homes --exclude /cache --", "cd; "+litter+"touch /cache/kept; ln -s /cache link; pwd | grep ^/homes/"))
		r.holds(homes, ".stepshim-"+user)
		r.holds(cache, "kept")
	}
}

// de-vri-es/setup-git-credentials#31
func TestKilledJobsHomeIsRemovedAndALiveOnesIsNot(t *testing.T) {
	r := newRig(t, lab.Busybox)
	homes := lab.Dir(t, 0)
	flags := "-e STEPSHIM_HOME=/homes -v " + homes + ":/homes"
	whole := r.readyBox(flags, "stepshim --", "touch ~/token; echo ready; sleep 1d")
	steps := r.box(flags)
	r.quiet(steps.exec("stepshim exec --", "touch ~/token"))
	const look = "ls -A ~; find /homes -name token | wc -l"
	r.prints(r.run(flags, "stepshim --", look), "2")
	r.prints(steps.exec("stepshim exec --", "ls ~"), "token")
	r.e.Must("kill", whole.id, steps.id)
	r.e.Must("wait", whole.id, steps.id)
	r.prints(r.run(flags, "stepshim --", look), "0")
	r.holds(homes, ".stepshim-0")
}

func TestRestartedContainerIsANewJob(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.box("")
	r.quiet(b.exec("stepshim exec --", "touch ~/token"))
	r.e.Must("restart", "-t", "0", b.id)
	r.prints(b.exec("stepshim exec --", "ls -A ~; find /var/tmp -name token"), "")
}

// bazelbuild/bazel#16500
func TestUserVariable(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.box("-u 99999 -w /")
	const script = `echo "[$USER]"`
	r.prints(b.exec("env -i", script), "[]")
	r.prints(b.exec("env -i "+lab.ShimPath+" --", script), "[user99999]")
	r.prints(b.exec("env -i "+lab.ShimPath+" exec --", script), "[user99999]")
	r.prints(b.exec("env USER=ci stepshim --", script), "[ci]")
}

func TestEnvironmentIsOtherwiseUnchanged(t *testing.T) {
	r := newRig(t, lab.Busybox)
	b := r.box("-w / -e A=b=c -e EMPTY=")
	const script = `env | grep -vE '^(HOME|STEPSHIM_JOB_DIR|STEPSHIM_JOB_BEGAN)=' | sort`
	if bare, got := r.quiet(b.exec("", script)), r.quiet(b.exec("stepshim --", script)); got != bare {
		t.Errorf("the environment is\n%s\nwant\n%s", got, bare)
	}
}
