package doctor

import (
	"cmp"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

// credentialFiles are where common tools keep logins, beneath a home.
var credentialFiles = []string{
	".aws/credentials", ".azure/msal_token_cache.json", ".cargo/credentials.toml", ".config/gcloud/*credentials*", ".config/gh/hosts.yml",
	".docker/config.json", ".gem/credentials", ".git-credentials", ".gradle/gradle.properties", ".jfrog/jfrog-cli.conf*", ".kube/config",
	".m2/settings.xml", ".netrc", ".npmrc", ".pypirc", ".ssh/id_*", ".terraformrc", ".terraform.d/credentials.tfrc.json", ".vault-token",
}

// checkCredentials names the files that changed while a job was running. It reads none.
func (d *doctor) checkCredentials() {
	config, _ := installation.LayoutOf(d.runner.Dir).Config()
	listener, _ := d.runner.Running(github.Listener)
	home := cmp.Or(config.Home, d.runner.Env.Get("HOME"), listener.Env().Get("HOME"))
	if owner, err := user.LookupId(strconv.FormatUint(uint64(d.runner.Owner.UID), 10)); home == "" && err == nil {
		home = owner.HomeDir
	}
	if config.FreshHome || home == "" {
		return
	}
	jobs := d.runner.PastJobs()
	var written report.Sample
	for _, pattern := range credentialFiles {
		paths, _ := filepath.Glob(filepath.Join(home, pattern)) // the patterns are well formed
		for _, path := range paths {
			info, err := inode.StatPath(path)
			if err == nil && slices.ContainsFunc(jobs, func(j github.Span) bool { return j.From <= info.Modified && info.Modified <= j.To }) {
				written.Count, written.Paths = written.Count+1, append(written.Paths, path)
			}
		}
	}
	if written.Count > 0 {
		d.addSample(written, Check{
			Topic: "home", Status: Note, Summary: "jobs have written credentials in the runner's home, where later jobs can read them",
			Cure: "delete them, and run " + d.command("install github --fresh-home"),
		})
	}
}
