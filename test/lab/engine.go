package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"stepshim/test/shield"
)

// RemapBase is the host ID of a container's root on an engine with UsernsRemap.
const RemapBase = 300000

// DockerVersion is the major version of the client and, by default, of the engines: "20", unless
// STEPSHIM_TEST_DOCKER says "26".
func DockerVersion() string { return cmp.Or(os.Getenv("STEPSHIM_TEST_DOCKER"), "20") }

// dockerDir names the product of test/setup.sh that holds a version of Docker.
func dockerDir(version string) string {
	if version == "20" {
		return "engine"
	}
	return "engine-" + version
}

func dockerPath(version string) string {
	return fmt.Sprintf("%s/usr/bin:%[1]s/usr/sbin", filepath.Join(cacheDir(), dockerDir(version)))
}

// EngineOptions are the ways in which an engine can differ from the default one.
type EngineOptions struct {
	Docker      string // The daemons' major version, "20" or "26". Default: [DockerVersion].
	Runc        string // The path of runc, such as Tool(t, "runc"). Default: Debian's 1.1.
	UsernsRemap bool
	DaemonJSON  string   // The text of daemon.json. The lab's own settings are flags.
	Flags       []string // Further flags for dockerd.
}

// Engine is a private dockerd on a containerd with umask 0000, which its execs inherit. It has no
// default bridge, but networks can be created. Root and the runner can use its socket. It can pull
// the images that it has, and no others.
type Engine struct {
	*daemons
	t T
}

// daemons is the part of an engine that tests with different Ts share.
type daemons struct {
	Socket     string
	Host       string // The value for DOCKER_HOST.
	DaemonJSON string // The path of daemon.json.

	options             EngineOptions
	number              int
	dir, state          string // The first survives Kill; the second, as in a reboot, does not.
	containerd, dockerd *Proc
	registry            *registry
	images              sync.Map // From a name to its *image.
}

var (
	engineCount atomic.Int32
	shared      struct {
		sync.Mutex
		*daemons
	}
	addRemapUser = sync.OnceValue(func() error {
		ids := fmt.Sprintf("labremap:%d:65536\n", RemapBase)
		return errors.Join(addUser("labremap", RemapBase), appendLine("/etc/subuid", ids), appendLine("/etc/subgid", ids))
	})
)

// Default returns the engine that all tests of a process share. It also answers at the shield's
// /var/run/docker.sock. A test that stops or reconfigures an engine needs [NewEngine].
func Default(t T) *Engine {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.daemons == nil {
		e := newEngine(t, EngineOptions{})
		e.Restart()
		check(t, os.Symlink(e.Socket, "/run/docker.sock"))
		shared.daemons = e.daemons
	}
	return &Engine{shared.daemons, t}
}

// NewEngine starts an engine that lasts as long as t.
func NewEngine(t T, options EngineOptions) *Engine {
	t.Helper()
	e := newEngine(t, options)
	t.Cleanup(func() {
		e.Kill()
		check(t, errors.Join(e.registry.server.Close(), os.RemoveAll(e.dir)))
	})
	e.Restart()
	return e
}

func newEngine(t T, options EngineOptions) *Engine {
	t.Helper()
	options.Docker = cmp.Or(options.Docker, DockerVersion())
	Cached(t, dockerDir(options.Docker)) // Otherwise PATH would lead to another version.
	n := int(engineCount.Add(1))
	name := fmt.Sprintf("engine-%d-%d", os.Getpid(), n)
	d := &daemons{options: options, number: n, dir: filepath.Join(scratch(t), name), state: "/run/" + name}
	d.Socket, d.DaemonJSON = d.state+"/docker.sock", d.dir+"/daemon.json"
	d.Host, d.registry = "unix://"+d.Socket, startRegistry(t, d.Socket)
	config := fmt.Sprintf("version = 2\ndisabled_plugins = [%q, %q]\n", "io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt")
	check(t, errors.Join(
		writeFile(d.DaemonJSON, cmp.Or(options.DaemonJSON, "{}\n")),
		writeFile(d.dir+"/containerd.toml", config),
		os.Mkdir(d.dir+"/bin", 0o755),
		os.Symlink(cmp.Or(options.Runc, Cached(t, "engine/usr/sbin/runc")), d.dir+"/bin/runc"),
	))
	if options.UsernsRemap {
		check(t, addRemapUser())
	}
	return &Engine{d, t}
}

// With returns the same engine, reporting to another T, such as a subtest's.
func (e *Engine) With(t T) *Engine { return &Engine{e.daemons, t} }

func (e *Engine) cgroup() string { return shield.Cgroup() + "/" + filepath.Base(e.dir) + ".d" }

// Restart is [Engine.Kill] and a new start. Images, stopped containers and daemon.json remain.
func (e *Engine) Restart() {
	e.t.Helper()
	e.Kill()
	check(e.t, os.Mkdir(e.state, 0o755))
	address := e.state + "/containerd.sock"
	e.containerd = e.daemon("0", "containerd", "--config", e.dir+"/containerd.toml",
		"--root", e.dir+"/containerd", "--state", e.state+"/containerd", "--address", address)
	e.await(e.containerd, "successfully booted")
	args := []string{
		"--config-file", e.DaemonJSON, "--containerd", address, "--host", e.Host, "--group", strconv.Itoa(UID),
		"--data-root", e.dir + "/docker", "--exec-root", e.state + "/docker", "--pidfile", e.state + "/docker.pid",
		"--cgroup-parent", e.cgroup(), "--exec-opt", "native.cgroupdriver=cgroupfs",
		"--bridge=none", "--iptables=false", "--ip-forward=false", "--registry-mirror", "http://" + e.registry.address,
		"--default-address-pool", fmt.Sprintf("base=10.%d.0.0/16,size=24", e.number%256),
	}
	args = append(args, e.options.Flags...)
	if e.options.UsernsRemap {
		args = append(args, "--userns-remap", "labremap")
	}
	e.dockerd = e.daemon("022", "dockerd", args...)
	e.await(e.dockerd, "API listen on")
}

// daemon marks the environment, which containerd's shims inherit, so that Kill can find them.
func (e *Engine) daemon(umask, program string, args ...string) *Proc {
	e.t.Helper()
	cmd := exec.Command("/bin/sh", append([]string{"-c", `umask "$0" && exec "$@"`, umask, program}, args...)...)
	path := e.dir + "/bin:" + dockerPath(e.options.Docker) + ":" + systemPath()
	cmd.Env = []string{"PATH=" + path, "HTTPS_PROXY=http://" + e.registry.address, e.mark()}
	return launch(e.t, cmd)
}

func (e *Engine) mark() string { return "LAB_ENGINE=" + e.dir + "/" }

func (e *Engine) await(daemon *Proc, texts ...string) string {
	e.t.Helper()
	line, err := daemon.awaitLine(texts...)
	check(e.t, err)
	return line
}

// Kill is a power cut: SIGKILL for the daemons, their shims and hooks, and every container. No
// runtime hook runs.
func (e *Engine) Kill() {
	e.t.Helper()
	for _, daemon := range []*Proc{e.dockerd, e.containerd} {
		if daemon != nil {
			daemon.kill()
		}
	}
	killAll("environ", e.mark())
	killAll("cgroup", e.cgroup())
	check(e.t, errors.Join(unmountBelow(e.dir), unmountBelow(e.state)))
	check(e.t, os.RemoveAll(e.state))
}

// Freeze stops a daemon, "dockerd" or "containerd", so that whatever needs it hangs. It goes on at the
// first call of thaw, or when the T ends.
func (e *Engine) Freeze(daemon string) (thaw func()) {
	p := map[string]*Proc{"dockerd": e.dockerd, "containerd": e.containerd}[daemon]
	p.Signal(syscall.SIGSTOP)
	thaw = func() { p.Signal(syscall.SIGCONT) }
	e.t.Cleanup(thaw)
	return thaw
}

// Reload has dockerd read daemon.json again, and waits until it has.
func (e *Engine) Reload() {
	e.t.Helper()
	e.dockerd.Signal(syscall.SIGHUP)
	e.await(e.dockerd, "Got signal to reload") // Errors before this line are old ones.
	if line := e.await(e.dockerd, "Reloaded configuration", "level=error"); strings.Contains(line, "level=error") {
		e.t.Fatalf("reload %s: %s", e.DaemonJSON, line)
	}
}

// Log returns what dockerd has logged since it started.
func (e *Engine) Log() string { return e.dockerd.Output().Stderr }

// Env returns a whole environment for a client of the engine.
func (e *Engine) Env() []string {
	return []string{"PATH=" + systemPath(), "DOCKER_HOST=" + e.Host, "HOME=" + e.dir, "TMPDIR=" + os.TempDir()}
}

// Command prepares a call of the docker client, as root.
func (e *Engine) Command(args ...string) *exec.Cmd {
	cmd := exec.Command("docker", args...)
	cmd.Env = e.Env()
	return cmd
}

// Docker runs the docker client to its end.
func (e *Engine) Docker(args ...string) Result { e.t.Helper(); return Run(e.t, e.Command(args...)) }

// Must runs the docker client, which must succeed, and returns its standard output, trimmed.
func (e *Engine) Must(args ...string) string {
	e.t.Helper()
	return launch(e.t, e.Command(args...)).Must()
}

// Start starts the docker client.
func (e *Engine) Start(args ...string) *Proc { e.t.Helper(); return Start(e.t, e.Command(args...)) }

// Container calls docker run --detach with args, and returns the ID. It is removed when the T ends.
func (e *Engine) Container(args ...string) string {
	e.t.Helper()
	id := e.Must(append([]string{"run", "--detach"}, args...)...)
	e.t.Cleanup(func() { e.Docker("rm", "--force", id) })
	return id
}
