package gitindex_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/gitindex"
	"stepshim/shim/mechanisms/inode"
	"stepshim/test/lab"
	"stepshim/test/shield"
)

func TestMain(m *testing.M) { shield.Main(m) }

// A site is a bound directory, with a repository of root's in "repo".
type site struct {
	t     lab.T
	bound inode.Dir
}

// The files are dated back, or git would read them all as being no older than the index.
const commitFiles = `mkdir -p a/b/c a-b z; for f in file other a/b/c/deep a/b/file a/file a-b/file z/file; do echo one >$f; done
	chmod +x other; ln -s file link; find . -name .git -prune -o -exec touch -h -d 2020-01-01 {} +
	git add .; git commit -qm one; git checkout -q --detach`

func newRepository(t lab.T, initFlags, then string) *site {
	bound, err := inode.OpenPath(lab.Dir(t, 0))
	lab.Check(t, err)
	t.Cleanup(bound.Close)
	s := &site{t, bound}
	s.shIn(".", "git init -q "+initFlags+" repo; cd repo; "+commitFiles+"\n"+then)
	return s
}

func (s *site) shIn(dir, script string) string {
	s.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = s.bound.Join(dir)
	config := s.bound.Path + "/gitconfig"
	lab.WriteFile(s.t, 0, config, "[safe]\ndirectory=*\n[user]\nname=a\nemail=a@example.com\n[protocol]\nallow=always\n", 0o644)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + config}
	return lab.Start(s.t, cmd).Must()
}

func (s *site) sh(script string) string { s.t.Helper(); return s.shIn("repo", script) }

func (s *site) before(workTree string) *gitindex.Index {
	top, err := s.bound.Open(workTree)
	lab.Check(s.t, err)
	defer top.Close()
	return gitindex.Before(s.bound, top, lab.UID)
}

func (s *site) chown() { s.shIn(".", "chown -hR 1001:1001 .") }

func (s *site) handBack(workTree string) {
	index := s.before(workTree)
	s.chown()
	lab.Check(s.t, index.After())
}

// changed lists the files that git suspects, by a command that does not refresh the index.
func (s *site) changed(workTree string) string {
	return strings.Join(strings.Fields(s.shIn(workTree, "git diff-files --name-only")), " ")
}

func (s *site) index() []byte {
	data, err := os.ReadFile(s.bound.Join("repo/.git/index"))
	lab.Check(s.t, err)
	return data
}

func (s *site) editIndex(edit func([]byte)) {
	data := s.index()
	edit(data)
	lab.Check(s.t, os.WriteFile(s.bound.Join("repo/.git/index"), data, 0))
}

// untouched returns a check that nothing in dir has changed since.
func untouched(t *testing.T, dir string) func() {
	before := lab.Snapshot(t, dir)
	return func() {
		t.Helper()
		if changes := before.Diff(lab.Snapshot(t, dir)); len(changes) > 0 {
			t.Errorf("changed: %q", changes)
		}
	}
}

const (
	listFiles = "find . -name .git -prune -o ! -type d -printf '%p %i %T@ %C@\n'"
	allFiles  = "a-b/file a/b/c/deep a/b/file a/file file link other z/file"
)

func TestControlGitNoticesAChown(t *testing.T) {
	s := newRepository(t, "", "")
	s.chown()
	if got := s.changed("repo"); got != allFiles {
		t.Errorf("changed: %q", got)
	}
	if s.sh(listFiles) == s.sh("git checkout -q --force HEAD; "+listFiles) {
		t.Error("the checkout rewrote nothing")
	}
}

func TestGitDoesNotNotice(t *testing.T) {
	const longName = `d=$(printf %0200d 0); mkdir $d; echo >$d/$d; touch -d 2020-01-01 $d/$d; git add .; git commit -qm two; `
	for name, setUp := range map[string]string{
		"version 2":       longName + "git update-index --index-version 2",
		"version 3":       "git update-index --skip-worktree a/file",
		"version 4":       longName + "git update-index --index-version 4 --skip-worktree a/file",
		"offset table":    "git config index.threads 3; git update-index --index-version 4; grep -q IEOT .git/index",
		"untracked cache": "git config core.untrackedCache true; git status; grep -q UNTR .git/index",
		"sparse index":    "git sparse-checkout set --cone --sparse-index a; grep -q sdir .git/index",
		"no file modes":   "git config core.fileMode false; git update-index --chmod=+x file; git commit -qm two",
		"before 1970":     "touch -d '1960-01-01 00:00:00.5' file; git update-index --refresh; touch -d 2106-01-01 .git/index",
		"left draft":      "echo half >.git/index.stepshim",
	} {
		for _, format := range []string{"sha1", "sha256"} {
			t.Run(name+"/"+format, func(t *testing.T) {
				s := newRepository(t, "--object-format="+format, setUp)
				s.handBack("repo")
				before := s.sh(listFiles)
				s.sh("git diff-index --quiet HEAD; git fsck; test ! -e .git/index.stepshim; git checkout -q --force HEAD")
				if after := s.sh(listFiles); after != before {
					t.Errorf("the checkout turned\n%s\ninto\n%s", before, after)
				}
			})
		}
	}
}

// Git has index.skipHash from 2.40 on, but older ones read such an index too.
func TestSkippedChecksumStaysZero(t *testing.T) {
	for format, size := range map[string]int{"sha1": 20, "sha256": 32} {
		s := newRepository(t, "--object-format="+format, "")
		s.editIndex(func(data []byte) { clear(data[len(data)-size:]) })
		s.handBack("repo")
		if got := s.changed("repo"); got != "" || !bytes.HasSuffix(s.index(), make([]byte, size)) {
			t.Errorf("%s: changed %q, index %x", format, got, s.index())
		}
	}
}

func TestGitDirElsewhere(t *testing.T) {
	const refresh = "; touch -h -d 2020-01-01 $(git ls-files); git update-index --refresh"
	for workTree, setUp := range map[string]string{
		"super/sub": "git init -q ../super; cd ../super; git submodule -q add ../repo sub; cd sub; grep -q 'gitdir: [.]' .git",
		"second":    "git worktree add -q --detach ../second; cd ../second",
	} {
		s := newRepository(t, "", setUp+refresh)
		s.handBack(workTree)
		if got := s.changed(workTree); got != "" {
			t.Errorf("%s: changed %q", workTree, got)
		}
	}
}

func TestRealChangesStayVisible(t *testing.T) {
	for name, c := range map[string]struct{ before, between, want string }{
		"same size and mtime":  {before: "echo two >file; touch -d 2020-01-01 file", want: "file"},
		"deleted":              {before: "rm -r a/b", want: "a/b/c/deep a/b/file"},
		"written meanwhile":    {between: "echo two >file", want: "file"},
		"grown meanwhile":      {between: "echo three >file; touch -d 2020-01-01 file", want: "file"},
		"replaced meanwhile":   {between: "echo two >new; touch -d 2020-01-01 new; mv new file", want: "file"},
		"executable meanwhile": {between: "chmod +x file", want: "file"},
		"not given away":       {between: "echo two >file; touch -d 2020-01-01 file; chown 999 file", want: "file"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRepository(t, "", "")
			s.awaitNextTick()
			s.sh(c.before)
			index := s.before("repo")
			s.chown()
			s.sh(c.between)
			lab.Check(t, index.After())
			if got := s.changed("repo"); got != c.want {
				t.Errorf("changed: %q, want %q", got, c.want)
			}
			s.sh("git checkout -q --force HEAD; grep -qx one file; grep -qx one a/b/file; test ! -x file")
		})
	}
}

// awaitNextTick makes sure that the next change gets another ctime than the last one.
func (s *site) awaitNextTick() {
	for last := inode.PreciseNow(); inode.Now() <= last; {
		_, _ = unix.Poll(nil, 1)
	}
}

// If a file changes in the tick in which git read it, only the index's mtime makes git look again.
func TestIndexKeepsItsOwnerModeACLAndMtime(t *testing.T) {
	s := newRepository(t, "", "chmod 640 .git/index; touch -d '2020-01-01 00:00:00.123456789' .git/index")
	path := s.bound.Join("repo/.git/index")
	const entry = "%c\x00%c\x00%s"
	const nobody, user1234 = "\xff\xff\xff\xff", "\xd2\x04\x00\x00"
	acl := fmt.Appendf([]byte("\x02\x00\x00\x00"), strings.Repeat(entry, 5), 1, 6, nobody, 2, 4, user1234, 4, 0, nobody, 16, 4, nobody, 32, 0, nobody)
	lab.Check(t, unix.Setxattr(path, "system.posix_acl_access", acl, 0))
	index := s.before("repo")
	s.chown()
	const describe = "stat -c '%u:%g %a %y' .git/index"
	want, old := s.sh("chgrp 33 .git/index; "+describe), s.index()
	lab.Check(t, index.After())
	gotACL := make([]byte, len(acl))
	_, err := unix.Getxattr(path, "system.posix_acl_access", gotACL)
	if got := s.sh(describe); got != want || !bytes.Equal(gotACL, acl) || bytes.Equal(s.index(), old) {
		t.Errorf("got %s with ACL %x (%v), want a new index with %s and %x", got, gotACL, err, want, acl)
	}
}

func TestAfterLeavesTheRepositoryAlone(t *testing.T) {
	for name, meanwhile := range map[string]string{
		"locked":            "touch .git/index.lock",
		"nothing was given": "chown -hR 0:0 .",
		"gone":              "rm -r .git",
		"now a link":        "mv .git/index ../index; ln -s ../../index .git/index",
	} {
		t.Run(name, func(t *testing.T) {
			s := newRepository(t, "", "")
			index := s.before("repo")
			s.chown()
			s.sh(meanwhile)
			defer untouched(t, s.bound.Join("repo"))()
			lab.Check(t, index.After())
		})
	}
}

func TestAfterLeavesAnIndexThatGitHasChanged(t *testing.T) {
	s := newRepository(t, "", "")
	index := s.before("repo")
	s.chown()
	s.sh("git rm -q --cached a-b/file")
	want := s.index()
	lab.Check(t, index.After())
	if !bytes.Equal(s.index(), want) {
		t.Error("the index was rewritten")
	}
	s.sh("test ! -e .git/index.stepshim")
}

func TestGitAtWorkNeitherFailsNorLosesAnything(t *testing.T) {
	s := newRepository(t, "", "")
	top, err := s.bound.Open("repo")
	lab.Check(t, err)
	defer top.Close()
	git := lab.Start(t, exec.Command("sh", "-ec", `cd "$0"; for i in $(seq 100); do touch new$i; git add new$i; done`, top.Path))
	for to := uint32(1); ; to++ {
		select {
		case <-git.Done():
			git.Must()
			if got := s.sh("git fsck 2>/dev/null; git ls-files 'new*' | wc -l"); got != "100" {
				t.Errorf("%s of 100 files are in the index", got)
			}
			return
		default:
		}
		// A new file has just been recorded, so it can be noted even if an earlier update had to yield.
		index := gitindex.Before(s.bound, top, to)
		names, err := top.Names()
		lab.Check(t, err)
		for _, name := range names {
			if name != ".git" {
				lab.Check(t, os.Lchown(top.Join(name), int(to), -1))
			}
		}
		lab.Check(t, index.After())
	}
}

func TestBeforeFindsNothing(t *testing.T) {
	outside := lab.Dir(t, 0)
	for name, setUp := range map[string]string{
		"already the user's":    "chown -hR 1001 .; git update-index --refresh",
		"already out of date":   "chown -hR 999 .",
		"no index":              "rm .git/index",
		"empty index":           ": >.git/index",
		"short index":           "truncate -s -1 .git/index",
		"wrong checksum":        "printf X | dd of=.git/index bs=1 seek=60 conv=notrunc; printf Y | dd of=.git/index bs=1 seek=28 conv=notrunc",
		"huge index":            "truncate -s 1T .git/index",
		"split index":           "git update-index --split-index",
		"set-ID index":          "chmod u+s .git/index",
		"index is a FIFO":       "rm .git/index; mkfifo .git/index",
		"index is a link":       "mv .git/index .git/real; ln -s real .git/index",
		".git is a FIFO":        "rm -r .git; mkfifo .git",
		".git is a link":        "mv .git ../real; ln -s ../real .git",
		"gitdir through a link": "mv .git ../real; ln -s real ../link; echo gitdir: ../link >.git",
		"gitdir climbs out":     "mv .git " + outside + "/a; echo gitdir: $(realpath --relative-to=. " + outside + "/a) >.git; git status",
		"gitdir lies outside":   "mv .git " + outside + "/b; echo gitdir: " + outside + "/b >.git; git status",
		"files behind a link":   "git rm -qr --cached file other link a-b z; mv a ../a; ln -s ../a a",
	} {
		t.Run(name, func(t *testing.T) {
			if newRepository(t, "", setUp).before("repo") != nil {
				t.Error("entries were noted")
			}
		})
	}
}

func TestAnotherMountIsNotEntered(t *testing.T) {
	s := newRepository(t, "", "mv .git ../real")
	lab.Bind(t, s.bound.Join("real"), s.bound.Join("repo/.git"))
	if s.before("repo") != nil {
		t.Error("entries were noted")
	}
}

func TestHoldsNoDescriptor(t *testing.T) {
	s := newRepository(t, "", "")
	check := func() {
		t.Helper()
		fds, err := os.ReadDir("/proc/self/fd")
		lab.Check(t, err)
		for _, fd := range fds {
			if target, _ := os.Readlink("/proc/self/fd/" + fd.Name()); strings.HasPrefix(target, s.bound.Join("repo")) {
				t.Errorf("%s is open", target)
			}
		}
	}
	index := s.before("repo")
	check()
	s.chown()
	lab.Check(t, index.After())
	check()
}

func BenchmarkHundredThousandFiles(b *testing.B) {
	s := newRepository(b, "", `for d in $(seq 100); do for e in $(seq 100); do echo src/$d/$e; done; done >../dirs
		xargs mkdir -p <../dirs; for f in $(seq 10); do sed "s|$|/file$f.c|" ../dirs; done | xargs touch; git add .`)
	var index *gitindex.Index
	b.Run("Before", func(b *testing.B) {
		for b.Loop() {
			index = s.before("repo")
		}
	})
	s.chown()
	old := s.index()
	b.Run("After", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			s.editIndex(func(data []byte) { copy(data, old) })
			b.StartTimer()
			lab.Check(b, index.After())
		}
	})
	b.Run("BeforeWithNothingToNote", func(b *testing.B) {
		for b.Loop() {
			if s.before("repo") != nil {
				b.Fatal("entries were noted")
			}
		}
	})
}

func TestRenumberChangesOnlyTheOwnersAndCanBeUndone(t *testing.T) {
	s := newRepository(t, "", "")
	original, root, runner := s.index(), inode.Owner{}, inode.Owner{UID: lab.UID, GID: lab.UID}

	gitindex.Renumber(s.bound.Path, root, runner)
	if got := s.sh("git ls-files --debug | grep uid | sort -u"); got != "uid: 1001\tgid: 1001" {
		t.Errorf("the index has %q", got)
	}
	gitindex.Renumber(s.bound.Path, runner, root)
	if !bytes.Equal(s.index(), original) {
		t.Error("the index is not as it was")
	}
}
