package job

import "testing"

func TestWhatBecomesOfAContainer(t *testing.T) {
	attached := standing{created: true, attached: true, running: true}
	run := standing{created: true, attached: true, running: true, byWrapper: true, byRun: true}
	runRM, exited := run, run
	runRM.autoRemove, exited.running = true, false
	for name, c := range map[string]struct {
		standing
		result    Result
		removeAll bool
		want      action
	}{
		"a service":                          {standing{ofSystem: true}, Succeeded, false, removeAlone},
		"created, under --remove-containers": {standing{created: true}, Succeeded, true, removeWithData},
		"older, under --remove-containers":   {standing{attached: true, running: true}, Succeeded, true, leave},
		"attached and cut short":             {attached, CutShort, false, stop},
		"a docker run that was cut short":    {run, CutShort, false, removeAlone},
		"the same once it has exited":        {exited, CutShort, false, removeAlone},
		"detached and cut short":             {standing{created: true, running: true, byWrapper: true, byRun: true}, CutShort, false, leave},
		"--rm in a job that failed":          {runRM, Failed, false, stop},
		"no --rm in a job that failed":       {run, Failed, false, leave},
		"--rm through sudo, failed":          {standing{attached: true, running: true, autoRemove: true}, Failed, false, leave},
		"--rm in a job that succeeded":       {runRM, Succeeded, false, leave},
		"--rm, and the result is unknown":    {runRM, "", false, leave},
	} {
		if got := actionFor(c.standing, c.result, c.removeAll); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestWhatAMountKeeps(t *testing.T) {
	facts := Facts{Base: "/w", PerJob: PerJob{Temp: "/w/_temp", Home: "/w/_temp/home", Actions: "/w/_actions"}}
	for _, tree := range []string{"/w/app", "/w/_temp", "/w/_actions", "/tools"} {
		facts.AddTree(tree, Tree{})
	}
	const nothing, all, private, others = "nothing", "all", "what others cannot read", "other users' entries"
	for _, c := range []struct {
		Mount
		creatorFailed bool
		want          string
	}{
		{Mount{Source: "/"}, false, nothing},
		{Mount{Source: "/w/app"}, false, nothing},
		{Mount{Source: "/w/application"}, false, nothing},
		{Mount{Source: "/w/_temp"}, false, nothing},
		{Mount{Source: "/w/_actions"}, false, nothing},
		{Mount{Source: "/w/_temp/home"}, false, nothing},
		{Mount{Source: "/w/app/app/dist", ReadOnly: true}, false, private},
		{Mount{Source: "/w/app/app"}, true, others},
		{Mount{Source: "/w/app/app"}, false, all},
		{Mount{Source: "/w/app/app/data"}, true, all},
		{Mount{Source: "/w/_temp/db"}, false, all},
		{Mount{Source: "/tools/node"}, false, all},
	} {
		got := all
		switch rule, keeps := facts.ruleFor(c.Mount, []string{"/w/app/app"}, c.creatorFailed); {
		case !keeps || !facts.Reaches(c.Source):
			got = nothing
		case rule.OnlyPrivate:
			got = private
		case rule.OnlyOtherUsers:
			got = others
		}
		if got != c.want {
			t.Errorf("%+v keeps %s", c, got)
		}
	}
}
