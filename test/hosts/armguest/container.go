package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"

	"github.com/opencontainers/runtime-spec/specs-go"

	"stepshim/test/lab"
)

// A container is a bundle for runc. Like Docker's, its root is an overlay that outlasts a run.
type container struct {
	lab.T
	bundle, workspace string
}

// newContainer has Busybox and the shim, and a workspace of the runner's.
func newContainer(t lab.T, args ...string) container {
	c := container{t, lab.Dir(t, 0), lab.Dir(t, lab.UID)}
	sh(t, c.bundle, fmt.Sprintf(`mkdir -p image/root image/var/tmp image/etc upper work rootfs
		install -D /bin/busybox image/bin/busybox; chroot image /bin/busybox --install -s /bin
		install -D %s image%s; cp /etc/passwd image/etc
		mount -t overlay -o lowerdir=image,upperdir=upper,workdir=work overlay rootfs
		runc spec`, lab.Shim(t), lab.ShimPath))
	c.configure(args)
	return c
}

// configure changes what `runc spec` has written.
func (c container) configure(args []string) {
	var spec specs.Spec
	text, err := os.ReadFile(c.bundle + "/config.json")
	lab.Check(c, err)
	lab.Check(c, json.Unmarshal(text, &spec))
	rights := []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL"} // Docker grants these too.
	spec.Root.Readonly = false
	spec.Mounts = append(spec.Mounts, specs.Mount{Source: c.workspace, Destination: "/src", Options: []string{"bind"}})
	spec.Process = &specs.Process{
		Args: args, Cwd: "/src", Env: []string{"PATH=/bin"}, User: specs.User{Umask: new(uint32(0))},
		Capabilities: &specs.LinuxCapabilities{Bounding: rights, Effective: rights, Permitted: rights},
	}
	text, err = json.Marshal(spec)
	lab.Check(c, err)
	lab.Check(c, os.WriteFile(c.bundle+"/config.json", text, 0o644))
}

func (c container) run() lab.Result {
	return lab.Run(c, exec.Command("runc", "run", "--bundle", c.bundle, "job"))
}
