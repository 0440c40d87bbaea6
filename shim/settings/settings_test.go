package settings

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"stepshim/shim/mechanisms/process"
)

// examples has two valid values for each option.
var examples = map[string][2]string{
	"umask": {"002", "0o77"}, "output": {"/a", "/b"}, "exclude": {"/a", "b"}, "owner": {"1:2", "3:4"},
	"home": {"keep", "/a"}, "job": {"a", "b c"}, "cache": {"/a", "/b"}, "cache-scope": {"a", "b"},
	"user": {"a", "1:2"}, "private-env": {"A", "B"}, "private-stdin": {"A", "B"}, "grace": {"1.5", "10ms"},
	"disable": {"1", "yes"}, "seed-home": {"1", "0"}, "image-user": {"a", "b"}, "signal-child": {"1", "off"}, "strict": {"true", "no"}, "ended-by": {"finish", "host"}, "lifeline": {"1", "0"},
}

func parse(t *testing.T, flags []string, env ...string) *Settings {
	t.Helper()
	s, err := Parse(append(flags, "--", "true"), env)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestEachFlagHasAVariableAndWins(t *testing.T) {
	for _, o := range options {
		one, other := examples[o.name][0], examples[o.name][1]
		flag, variable := []string{"--" + o.name + "=" + one}, Variable(o.name)+"="
		want := parse(t, flag)
		if reflect.DeepEqual(want, parse(t, nil, variable)) {
			t.Errorf("%s changes nothing", flag)
		}
		for _, got := range []*Settings{parse(t, nil, variable+one+"\r"), parse(t, flag, variable+other)} {
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %+v, want %+v", o.name, got, want)
			}
		}
	}
}

func TestListsAndTheCommand(t *testing.T) {
	s, err := Parse(strings.Fields("exec --strict ls --umask 9 -- x"), process.Env{"STEPSHIM_OUTPUT=/a::/b c\n/d/", "STEPSHIM_PRIVATE_ENV=A, B,A"})
	if err != nil || s.Mode != Exec || strings.Join(s.Command, " ") != "ls --umask 9 -- x" ||
		!slices.Equal(s.Outputs, []string{"/a", "/b c", "/d"}) || !slices.Equal(s.PrivateEnv, []string{"A", "B"}) {
		t.Errorf("got %+v, %v", s, err)
	}
}

func FuzzParse(f *testing.F) {
	for i, o := range options {
		for _, value := range []string{examples[o.name][0], "", " ", "/", "/a/..", "..", "-1", "1000", "a=b", "a\nb"} {
			f.Add(uint(i), value, false)
			f.Add(uint(i), value, true)
		}
	}
	f.Fuzz(func(t *testing.T, i uint, value string, asVariable bool) {
		o := options[i%uint(len(options))]
		source, args, env := "--"+o.name, []string{"--" + o.name + "=" + value, "true"}, process.Env{}
		if asVariable {
			source, args, env = Variable(o.name), args[1:], process.Env{Variable(o.name) + "=" + value}
		}
		s, err := Parse(args, env)
		if err != nil && !strings.HasPrefix(err.Error(), source) {
			t.Errorf("the error does not name %s: %v", source, err)
		}
		if err == nil && !isSafe(s) {
			t.Errorf("accepted %+v", s)
		}
	})
}

func isSafe(s *Settings) bool {
	badPath := func(path string) bool { return path == "/" || !filepath.IsAbs(path) || path != filepath.Clean(path) }
	badName := func(name string) bool { return name == ".." || strings.ContainsAny(name, "/\n\x00") }
	return !slices.ContainsFunc(slices.Concat(s.Outputs, s.Excludes), badPath) && s.Home != "/" && s.Cache != "/" &&
		!slices.ContainsFunc(append(s.PrivateEnv, s.PrivateStdin), badName) &&
		s.Grace >= 0 && (s.Umask == nil || *s.Umask&^0o777 == 0)
}

func TestOnlyNearMissesAreMisspellings(t *testing.T) {
	for name, want := range map[string]bool{
		"STEPSHIM_UMSAK": true, "STEPSHIM_EXCLUDES": true, "STEPSHIM_seedhome": true,
		"STEPSHIM_UMASK": false, "STEPSHIM_VERSION": false, "STEPSHIM_JOB_DIR": false, "UMASK": false,
	} {
		if got := isMisspelt(name); got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
