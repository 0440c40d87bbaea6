package kubernetes_test

import (
	"os"
	"strings"
	"testing"

	"stepshim/test/contained"
	"stepshim/test/hub"
	"stepshim/test/lab"
)

// runner is an ephemeral one in the chart's dind layout. With stepshim it has the template of the recipe's values.
func (c cluster) runner(t *testing.T, withStepshim, keepsWork bool) *hub.Runner {
	c.t = t
	parts := []string{c.read("test/kubernetes/dind.yaml"), "spec: {initContainers: [{name: dind, env: [{name: MIRROR, value: '" + c.e.Mirror() + "'}]}]}"}
	if withStepshim {
		_, template, _ := strings.Cut(c.read("images/runner/values.yaml"), "template:\n")
		parts = append(parts, template)
	}
	if keepsWork {
		volume := lab.Dir(t, 0)
		lab.Check(t, os.Chmod(volume, 0o777))
		parts = append(parts, "spec: {volumes: [{name: work, emptyDir: null, hostPath: {path: "+volume+"}}]}")
	}
	// A patch puts the init container that it names first.
	parts = append(parts, "spec: {$setElementOrder/initContainers: [{name: init-dind-externals}, {name: dind}]}")
	return hub.Launched(t, true, func(config string) *lab.Proc {
		return c.run("runner", append(parts, "spec: {containers: [{name: runner, env: [{name: ACTIONS_RUNNER_INPUT_JITCONFIG, value: "+config+"}]}]}")...)
	})
}

func TestRecipes(t *testing.T) {
	c := newCluster(t)

	t.Run("a pod under runAsNonRoot", func(t *testing.T) {
		c := cluster{t, c.e, c.env}
		const policy = `spec: {securityContext: {runAsNonRoot: true},
  initContainers: [{name: stepshim, imagePullPolicy: Never}], containers: [{name: job, imagePullPolicy: Never}]}`
		if got := c.run("job", lab.Blocks(t, "docs/kubernetes.md", "yaml")[0], policy).Must(); got != "0022 /var/tmp/.stepshim-1234/job/home" {
			t.Errorf("the job printed %q", got)
		}
		const control = "spec: {containers: [{name: job, image: my-image, imagePullPolicy: Never, command: [make]}]}"
		if got := c.run("job", control).Must(); !strings.Contains(got, "Permission denied") {
			t.Errorf("the control printed %q", got)
		}
	})

	for name, keepsWork := range map[string]bool{"an emptyDir": false, "a kept volume": true} {
		t.Run("dind on "+name, func(t *testing.T) {
			contained.AllPass(t, c.runner(t, true, keepsWork), c.e.Workload())
			for _, sick := range contained.Cases {
				if sick.FailsItself != keepsWork { // Only a kept volume passes files on to another job.
					sick.ShowsDisease(t, c.runner(t, false, keepsWork), c.e.Workload())
				}
			}
		})
	}
}
