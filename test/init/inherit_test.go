package init_test

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// sameAsBare runs args after prefix, with and without the shim.
func sameAsBare(t *testing.T, places []place, prefix string, args ...string) {
	control := lab.Start(t, bare.after(prefix).command(t, args...))
	control.Must()
	each(t, places, func(t *testing.T, p place) {
		want(t, lab.Run(t, p.after(prefix).command(t, args...)), control.Wait())
	})
}

func TestArgumentsArriveUnchanged(t *testing.T) {
	sameAsBare(t, everywhere, "", "cat", "/proc/self/cmdline")
	sameAsBare(t, everywhere, "", "printf", "[%s]", "", "--", "--umask", "a b\nc", "$HOME", "\xff", strings.Repeat("x", 100_000))
}

func TestLimitsAreInherited(t *testing.T) {
	sameAsBare(t, everywhere, "prlimit --nofile=200:4000", "cat", "/proc/self/limits")
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	masks := []string{"grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"}
	places := []place{ordinary, asPID1, nested, step} // tini resets TTIN and TTOU
	for _, prefix := range []string{"", "nohup", "env --ignore-signal=HUP,INT,TSTP,TTIN,TTOU,CONT", "env --block-signal=USR1,40"} {
		sameAsBare(t, places, prefix, masks...)
	}
}

func TestIgnoredChildSignalLosesNoStatus(t *testing.T) {
	for _, prefix := range []string{"env --ignore-signal=CHLD", "env --block-signal=CHLD"} {
		want(t, lab.Run(t, ordinary.after(prefix).script(t, "exit 7")), lab.Result{Status: 7})
	}
}

func TestEnvironmentChangesOnlyForTheJobsDirectories(t *testing.T) {
	odd := []string{"EMPTY=", "LINES=a\nb", "BYTES=\xff", "EQUALS=a=b", "a.b-c=1", "GOGC=off", "USER=someone"}
	each(t, everywhere, func(t *testing.T, p place) {
		cmd := p.command(t, "cat", "/proc/self/environ")
		cmd.Env = append(cmd.Env, odd...)
		got := strings.Split(strings.TrimSuffix(lab.Start(t, cmd).Must(), "\x00"), "\x00")
		got = slices.DeleteFunc(got, func(entry string) bool {
			return strings.HasPrefix(entry, "HOME=") || strings.HasPrefix(entry, "STEPSHIM_JOB_")
		})
		if !slices.Equal(got, cmd.Env) {
			t.Errorf("got %q\nwant %q", got, cmd.Env)
		}
	})
}

func TestDescriptorsAreInheritedAndNoneIsAdded(t *testing.T) {
	sameAsBare(t, everywhere, "", "ls", "/proc/self/fd")
	each(t, everywhere, func(t *testing.T, p place) {
		r, w := pipe(t)
		cmd := p.command(t, "sh", "-c", "cat; echo extra >&5; echo error >&2")
		cmd.Stdin, cmd.ExtraFiles = strings.NewReader("input\n"), []*os.File{nil, nil, w}
		want(t, lab.Run(t, cmd), lab.Result{Stdout: "input\n", Stderr: "error\n"})
		w.Close()
		if got, _ := io.ReadAll(r); string(got) != "extra\n" {
			t.Errorf("descriptor 5 gave %q", got)
		}
	})
}

// Under tini, which keeps its copies, the reader would wait for the command's end.
func TestReaderSeesTheCommandCloseAPipe(t *testing.T) {
	each(t, []place{bare, ordinary, asPID1, nested, step}, func(t *testing.T, p place) {
		out, outEnd := pipe(t)
		extra, extraEnd := pipe(t)
		cmd := p.script(t, "exec >&- 3>&-; read -r line; exit $line")
		cmd.Stdout, cmd.ExtraFiles = outEnd, []*os.File{extraEnd}
		input, err := cmd.StdinPipe()
		check(t, err)
		proc := lab.Start(t, cmd)
		outEnd.Close()
		extraEnd.Close()
		_, err = io.ReadAll(io.MultiReader(out, extra))
		check(t, err)
		_, err = io.WriteString(input, "9\n")
		check(t, err)
		want(t, proc.Wait(), lab.Result{Status: 9})
	})
}
