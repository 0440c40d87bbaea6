package githubinstall

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/installed"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

// Check returns what keeps an installation from working. isInstalled is false if there is none.
func Check(r *github.Runner) (config installation.Config, isInstalled bool, faults []string) {
	l := installation.LayoutOf(r.Dir)
	config, err := l.Config()
	if errors.Is(err, fs.ErrNotExist) && installation.RestoreEnv(r.Env, installation.EnvOrigin{}) == r.Env && !wrapperOnPath(r) {
		return config, false, nil
	}
	_, noWrapper := exec.LookPath(filepath.Join(l.Bin(), "docker"))
	_, noCtl := exec.LookPath(l.Ctl())
	_, noRecords := os.ReadDir(l.Jobs())
	if err == nil {
		_, err = exec.LookPath(config.Docker)
	}
	for _, err := range []error{err, installed.CheckShim(l.Shim()), cmp.Or(noCtl, noWrapper), noRecords} {
		if err != nil {
			faults = append(faults, err.Error())
		}
	}
	if _, err := os.Stat(config.Cache); config.Cache != "" && err != nil {
		faults = append(faults, "the cache is missing: "+err.Error())
	}
	if host := r.Env.Get("DOCKER_HOST"); host != "" && config.Host != "" && host != config.Host {
		faults = append(faults, "DOCKER_HOST in .env has changed since the install")
	}
	return config, true, append(faults, settingFaults(r, l)...)
}

func wrapperOnPath(r *github.Runner) bool {
	text, _ := os.ReadFile(r.Path(".path"))
	return installation.WithoutWrapper(string(text)) != string(text)
}

// settingFaults says where .env and .path do not lead to the installation.
func settingFaults(r *github.Runner, l installation.Layout) (faults []string) {
	path, source := r.Env.Get("PATH"), ".env"
	if path == "" {
		text, _ := os.ReadFile(r.Path(".path"))
		path, source = string(text), ".path"
	}
	if !strings.HasPrefix(path, l.Bin()+":") {
		faults = append(faults, "the docker wrapper is not first on the PATH in "+source)
	}
	if config, _ := l.Config(); config.FreshHome && inode.Resolved(r.Env.Get("HOME")) != l.Home() {
		faults = append(faults, "HOME in .env is not the fresh one")
	}
	for _, event := range hooksFor(r) {
		if variable := installation.HookVariables[event]; inode.Resolved(r.Env.Get(variable)) != l.Hook(event) {
			faults = append(faults, variable+" in .env is not stepshim's hook")
		}
	}
	return faults
}
