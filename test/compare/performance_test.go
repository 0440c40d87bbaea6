package compare_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"stepshim/test/lab"
)

// A performance is a written job at one site.
type performance struct {
	*site
	job   job
	image string
}

// newPerformance builds the job's image and checks out its files.
func newPerformance(s *site, j job) *performance {
	p := &performance{site: s, job: j}
	p.image = p.buildImage()
	must(s, lab.As(lab.UID, func() error { return os.MkdirAll(s.workspace, 0o755) }))
	for name, content := range j.files {
		lab.WriteFile(s, lab.UID, filepath.Join(s.workspace, name), content, os.FileMode(modeOf(content)))
	}
	return p
}

func modeOf(content string) int64 {
	if strings.HasPrefix(content, "#!") {
		return 0o755
	}
	return 0o644
}

// env keeps names and dates out of commits, and progress and the network out of the tools.
func (p *performance) env() map[string]string {
	env := map[string]string{
		"IMAGE": p.image, "NAME": p.name, "COMPOSE_PROJECT_NAME": p.name, "COMPOSE_PROGRESS": "quiet",
		"NO_UPDATE_NOTIFIER": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_ROOT_USER_ACTION": "ignore", "GOTOOLCHAIN": "local",
	}
	for _, role := range []string{"GIT_AUTHOR_", "GIT_COMMITTER_"} {
		env[role+"NAME"], env[role+"EMAIL"], env[role+"DATE"] = "CI", "ci@example.com", "2020-01-01T00:00:00Z"
	}
	maps.Copy(env, p.job.env)
	return env
}

func (p *performance) buildImage() string {
	image := p.Engine.Image(lab.Busybox)
	if p.job.debian {
		path := strings.Join(p.toolDirs(), "/bin:") + "/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
		image = p.Engine.Derive(p.Engine.Image(lab.Debian), "ENV PATH="+path)
	}
	if p.job.image == "" && p.job.baked == nil {
		return image
	}
	var baked []lab.File
	for _, path := range slices.Sorted(maps.Keys(p.job.baked)) {
		baked = append(baked, lab.File{Path: path, Content: p.job.baked[path], Mode: modeOf(p.job.baked[path])})
	}
	return p.Engine.Derive(image, p.job.image, baked...)
}

var goRoot = sync.OnceValues(func() ([]byte, error) { return exec.Command("go", "env", "GOROOT").Output() })

// toolDirs are prefixes, which are mounted where they are on the host since their scripts name that place.
func (p *performance) toolDirs() []string {
	root, err := goRoot()
	must(p, err)
	docker, err := exec.LookPath("docker")
	must(p, err)
	return []string{lab.Cached(p, "toolchains"), strings.TrimSpace(string(root)), filepath.Dir(filepath.Dir(docker))}
}

func (p *performance) toolMounts() (mounts []string) {
	if p.job.debian {
		for _, dir := range p.toolDirs() {
			mounts = append(mounts, dir+":"+dir+":ro")
		}
	}
	return mounts
}
