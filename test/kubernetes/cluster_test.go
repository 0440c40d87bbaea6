// Package kubernetes_test runs the recipes for Kubernetes on a real node. It needs "test/setup.sh kubernetes".
package kubernetes_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"stepshim/test/contained"
	"stepshim/test/lab"
	"stepshim/test/shield"
)

func TestMain(m *testing.M) { lab.Main(m) }

type cluster struct {
	t   *testing.T
	e   *lab.Engine
	env []string
}

// newCluster starts a node that has the recipes' images, which it builds on the default engine.
func newCluster(t *testing.T) cluster {
	dir, e := lab.Dir(t, 0), lab.Default(t)
	path := lab.Cached(t, "kubernetes/bin") + ":" + lab.Cached(t, "engine-26/usr/bin") + ":" + filepath.Dir(lab.Tool(t, "runc")) + ":" + os.Getenv("PATH")
	c := cluster{t, e, []string{"PATH=" + path, "HOME=" + dir, "KUBECONFIG=" + dir + "/kubeconfig", "DOCKER_HOST=" + e.Host}}
	node := c.sh(`exec unshare --mount --uts --pid --fork --kill-child --mount-proc tini -- "$@"`,
		lab.Source(t, "test/kubernetes/node.sh"), dir, shield.Cgroup()+"/node", lab.Cached(t, "cni/usr/lib/cni"))
	t.Cleanup(func() {
		node.Signal(syscall.SIGKILL)
		lab.AwaitMentions(t, dir)
	})
	images := c.buildImages()
	node.WaitLine("the node is up")
	c.sh(`docker save "$@" | ctr --namespace k8s.io images import -`, images...).Must()
	return c
}

func (c cluster) buildImages() []string {
	t, e, workload := c.t, c.e, lab.Dir(c.t, 0)+"/workload.tar"
	contained.BuildImage(t, e)
	e.Must("save", "--output", workload, e.Workload())
	_, shimImage, _ := strings.Cut(c.read("Dockerfile"), "COPY --from=build /stepshim /stepshim\n")
	images := map[string]string{
		"pause":                e.Derive(e.Image(lab.Busybox), `ENTRYPOINT ["sleep", "1d"]`),
		"my-registry/stepshim": e.Derive("scratch", shimImage, lab.File{Path: "/stepshim", From: lab.Shim(t)}),
		"my-image": e.Derive(e.Image(lab.Busybox), "USER 1234",
			lab.File{Path: "/bin/make", Content: "#!/bin/sh -e\ntouch ~/file\necho $(umask) $HOME\n", Mode: 0o755}),
		"dind": contained.Assemble(t, e, map[string]string{
			"/usr": lab.Cached(t, "engine-26/usr") + "/.", "/usr/sbin/runc": lab.Tool(t, "runc"), "/workload.tar": workload,
		}, "VOLUME /var/lib/docker"),
	}
	for name, image := range images {
		e.Must("tag", image, name)
	}
	return append(slices.Collect(maps.Keys(images)), contained.Image)
}

func (c cluster) sh(script string, args ...string) *lab.Proc {
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Env = c.env
	return lab.Start(c.t, cmd)
}

func (c cluster) read(name string) string {
	text, err := os.ReadFile(lab.Source(c.t, name))
	lab.Check(c.t, err)
	return string(text)
}

// run makes a pod of parts that are merged in order, and shows a container's output until that exits.
func (c cluster) run(container string, parts ...string) *lab.Proc {
	const script = `container=$1 name=pod-$$; shift
		pod=$(printf '{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "%s"}, "spec": {"nodeName": "lab", "restartPolicy": "Never"}}' $name)
		for part; do pod=$(kubectl patch --local -f - --patch "$part" -o json <<<"$pod"); done
		kubectl create -f - <<<"$pod" >&2
		trap 'kubectl delete pod $name --grace-period 1 >&2' EXIT
		kubectl wait pod/$name --timeout 2m --for 'jsonpath={.status.containerStatuses[0].containerID}' >&2 ||
			{ kubectl get events --field-selector involvedObject.name=$name; kubectl logs $name --all-containers --ignore-errors; } >&2
		kubectl logs --follow $name --container $container`
	return c.sh(script, append([]string{container}, parts...)...)
}
