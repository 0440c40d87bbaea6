package lab

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// volume is one of the runner's own bind mounts.
type volume struct{ host, container, suffix string }

type volumes []volume

func (vs volumes) flags() (flags []string) {
	for _, v := range vs {
		flags = append(flags, "-v", v.host+":"+v.container+v.suffix)
	}
	return flags
}

// translate rewrites a value that begins with a host path, through the deepest mount that has it.
func (vs volumes) translate(value string) string {
	var best volume
	for _, v := range vs {
		if strings.HasPrefix(value+"/", v.host+"/") && len(v.host) > len(best.host) {
			best = v
		}
	}
	return best.container + value[len(best.host):]
}

// onHost is the inverse of translate.
func (vs volumes) onHost(value string) string {
	var inverse volumes
	for _, v := range vs {
		inverse = append(inverse, volume{host: v.container, container: v.host})
	}
	return inverse.translate(value)
}

// containerView gives the mounts through which paths in a step's or hook's output are understood.
func (j *Job) containerView() volumes {
	if j.options.Image == "" {
		return nil
	}
	return j.jobVolumes()
}

func (j *Job) jobVolumes() volumes {
	r, tools := j.runner, "/__t"
	if strings.HasPrefix(j.ToolCache+"/", r.Work+"/") {
		tools = "/__w" + j.ToolCache[len(r.Work):]
	}
	return volumes{
		{r.Work, "/__w", ""},
		{r.Dir + "/externals", "/__e", ":ro"},
		{r.Temp, "/__w/_temp", ""},
		{r.Actions, "/__w/_actions", ""},
		{j.ToolCache, tools, ""},
		{r.Temp + "/_github_home", "/github/home", ""},
		{r.Temp + "/_github_workflow", "/github/workflow", ""},
	}
}

func (j *Job) actionVolumes() volumes {
	r := j.runner
	return volumes{
		{r.Temp, "/github/runner_temp", ""},
		{r.Temp + "/_github_home", "/github/home", ""},
		{r.Temp + "/_github_workflow", "/github/workflow", ""},
		{r.Temp + "/_runner_file_commands", "/github/file_commands", ""},
		{j.Workspace, "/github/workspace", ""},
	}
}

// socketFlags are the runner's to the letter on the default engine, which has that address.
func (j *Job) socketFlags() []string {
	source := j.runner.Engine.Socket
	shared.Lock()
	defer shared.Unlock()
	if j.runner.Engine.daemons == shared.daemons {
		source = "/var/run/docker.sock"
	}
	return []string{"-v", source + ":/var/run/docker.sock"}
}

func (j *Job) makeMountSources() error {
	return As(UID, func() error { return mkdirs(j.runner.Temp+"/_github_home", j.runner.Temp+"/_github_workflow") })
}

// docker makes a call in the workspace, and so fails if a step has removed that.
func (j *Job) docker(args ...string) (string, error) { return j.dockerIn(j.Workspace, args...) }

func (j *Job) dockerIn(dir string, args ...string) (string, error) {
	return j.record(j.worker.spawn(j.env.command(dir, "docker", args...), nil, nil))
}

// pull logs in first if there are credentials, which it keeps in _temp for no longer than it takes.
func (j *Job) pull(image string, credentials *Credentials) error {
	if strings.HasPrefix(image, "sha256:") { // An ID, which only a test can name, is in no registry.
		return nil
	}
	if credentials == nil {
		return j.dockerEach([]string{"pull", image})
	}
	server := j.runner.Engine.registry.address
	if !strings.HasPrefix(image, server+"/") {
		return fmt.Errorf("log in for %s: it is not in the lab's registry; use Engine.Published", image)
	}
	config := j.runner.Temp + "/.docker_" + guid()
	if err := As(UID, func() error { return mkdirs(config) }); err != nil {
		return err
	}
	login := j.env.command(j.Workspace, "docker", "--config", config, "login", server, "-u", credentials.User, "--password-stdin")
	login.Stdin = strings.NewReader(credentials.Password + "\n")
	if _, err := j.record(j.worker.spawn(login, nil, nil)); err != nil {
		return err
	}
	_, err := j.docker("--config", config, "pull", image)
	return errors.Join(err, As(UID, func() error { return os.RemoveAll(config) }))
}

// dockerEach makes calls whose output does not matter, up to the first that fails.
func (j *Job) dockerEach(calls ...[]string) error {
	for _, args := range calls {
		if _, err := j.docker(args...); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) startContainers() error {
	if err := j.prepareEngine(); err != nil {
		return err
	}
	if j.options.Image != "" {
		if err := j.startJobContainer(); err != nil {
			return err
		}
	}
	for _, s := range j.options.Services {
		if err := j.pull(s.Image, nil); err != nil {
			return err
		}
		id, err := j.createAndStart(s.Image, slices.Concat(
			[]string{"--network", j.Network, "--network-alias", s.Name}, workflowFlags(s.Ports, s.Options, s.Env), []string{s.Image}))
		if id != "" {
			j.Services = append(j.Services, id)
		}
		if err != nil {
			return err
		}
		if _, err := j.docker("port", id); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) prepareEngine() error {
	err := j.dockerEach(
		[]string{"version", "--format", "'{{.Server.APIVersion}}'"},
		[]string{"version", "--format", "'{{.Client.APIVersion}}'"})
	if err != nil {
		return err
	}
	filter := "label=" + j.runner.Label
	stale, err := j.docker("ps", "--all", "--quiet", "--no-trunc", "--filter", filter)
	if err != nil {
		return err
	}
	// The runner only warns if these two fail.
	for _, id := range lines(stale) {
		_, _ = j.docker("rm", "--force", id)
	}
	_, _ = j.docker("network", "prune", "--force", "--filter", filter)
	network := "github_network_" + randomHex(32)
	if _, err = j.docker("network", "create", "--label", j.runner.Label, network); err == nil {
		j.Network = network
	}
	return err
}

func (j *Job) startJobContainer() (err error) {
	if err := j.pull(j.options.Image, j.options.Credentials); err != nil {
		return err
	}
	if err := j.makeMountSources(); err != nil {
		return err
	}
	args := []string{"--workdir", j.jobVolumes().translate(j.Workspace), "--network", j.Network}
	env := environment(j.options.ContainerEnv).with(environment{"HOME": "/github/home"})
	args = slices.Concat(args, workflowFlags(j.options.Ports, j.options.Options, env), j.socketFlags())
	for _, v := range j.options.Volumes {
		args = append(args, "-v", v)
	}
	args = slices.Concat(args, j.jobVolumes().flags(), []string{"--entrypoint", "tail", j.options.Image, "-f", "/dev/null"})
	if j.Container, err = j.createAndStart(j.options.Image, args); err != nil {
		return err
	}
	config, err := j.docker("inspect", "--format", "{{range .Config.Env}}{{println .}}{{end}}", j.Container)
	for _, line := range slices.Backward(lines(config)) {
		if value, ok := strings.CutPrefix(line, "PATH="); ok {
			j.path = value
		}
	}
	return err
}

// workflowFlags are what a workflow says of a container. An empty variable goes by name alone.
func workflowFlags(ports []string, options string, env environment) (flags []string) {
	for _, port := range ports {
		flags = append(flags, "-p", port)
	}
	flags = append(flags, splitArgs(options)...)
	for _, name := range env.names() {
		if env[name] == "" {
			flags = append(flags, "-e", name)
		} else {
			flags = append(flags, "-e", name+"="+env[name])
		}
	}
	return append(flags, ciFlags(env)...)
}

func ciFlags(env environment) []string {
	if _, set := env["CI"]; set {
		return []string{"-e", "GITHUB_ACTIONS=true"}
	}
	return []string{"-e", "GITHUB_ACTIONS=true", "-e", "CI=true"}
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9_]`)

func containerName(image string) string {
	return notInNames.ReplaceAllString(image, "") + "_" + randomHex(6)
}

func (j *Job) createAndStart(image string, args []string) (id string, err error) {
	name := randomHex(32) + "_" + containerName(image)
	out, err := j.docker(append([]string{"create", "--name", name, "--label", j.runner.Label}, args...)...)
	if err != nil {
		return "", err
	}
	if len(lines(out)) == 0 {
		return "", fmt.Errorf("create %s: no ID on standard output", name)
	}
	id = lines(out)[0]
	return id, j.dockerEach(
		[]string{"start", id},
		[]string{"ps", "--all", "--filter", "id=" + id, "--filter", "status=running", "--no-trunc", "--format", "{{.ID}} {{.Status}}"})
}

func (j *Job) stopContainers() (err error) {
	var calls [][]string
	if j.Container != "" {
		calls = append(calls, []string{"rm", "--force", j.Container})
	}
	for _, id := range j.Services {
		calls = append(calls, []string{"logs", "--details", id}, []string{"rm", "--force", id})
	}
	if j.Network != "" {
		calls = append(calls, []string{"network", "rm", j.Network})
	}
	for _, args := range calls {
		err = errors.Join(err, j.dockerEach(args))
	}
	return err
}
