package githubinstall

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"stepshim/shim/settings"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/client"
	"stepshim/shim/ways/installation"
)

// Options adjust an install. Nil keeps what an earlier install chose.
type Options struct {
	// Cache is where caches persist.
	Cache *string
	// These are as in [installation.Config].
	RemoveContainers, FreshHome *bool
	KeepHome                    []string
	CacheSize                   *int64
	// Env holds NAME=VALUE changes to [installation.Config.Settings]. An empty value removes one.
	Env []string
}

func (i *installer) configure(opts Options) (err error) {
	i.config.Format = installation.ConfigFormat
	docker := client.Find(i.searchPath())
	if docker.Path == "" {
		return fmt.Errorf("no docker client on the runner's PATH (%s); install one, or add its directory to %s", i.searchPath(), i.Path(".path"))
	}
	if i.config.Docker, i.config.Host = docker.Path, i.Env.Get("DOCKER_HOST"); i.config.Host == "" {
		i.config.Host = docker.Engine()
	}
	if opts.RemoveContainers != nil {
		i.config.RemoveContainers = *opts.RemoveContainers
	}
	if opts.CacheSize != nil {
		i.config.CacheSize = *opts.CacheSize
	}
	if err := cmp.Or(i.configureHome(opts), i.configureSettings(opts.Env)); err != nil {
		return err
	}
	if opts.Cache != nil {
		i.config.Cache = *opts.Cache
	}
	if i.config.Cache != "" {
		i.config.Cache, err = i.CacheDir(i.config.Cache, i.Work)
	}
	return err
}

func (i *installer) configureHome(opts Options) error {
	listener, _ := i.Running(github.Listener)
	i.config.Home = cmp.Or(i.env.Get("HOME"), listener.Env().Get("HOME"), i.config.Home, os.Getenv("HOME"))
	if opts.FreshHome != nil {
		i.config.FreshHome = *opts.FreshHome
	}
	if opts.KeepHome != nil {
		i.config.KeepHome = nil
	}
	for _, name := range opts.KeepHome {
		rel := filepath.Clean(strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(name), "~/"), i.config.Home+"/"))
		if name != "" && (!filepath.IsLocal(rel) || rel == "." || rel == "~") {
			return fmt.Errorf("--keep-home %s: want an entry beneath %s, such as .ssh", name, i.config.Home)
		} else if name != "" {
			i.config.KeepHome = append(i.config.KeepHome, rel)
		}
	}
	switch {
	case i.config.FreshHome && !filepath.IsAbs(i.config.Home):
		return errors.New("--fresh-home: the runner's real home is not known; set HOME")
	case !i.config.FreshHome && opts.KeepHome != nil && len(i.config.KeepHome) > 0:
		return errors.New("--keep-home has no effect without --fresh-home")
	}
	return nil
}

func (i *installer) configureSettings(changes []string) error {
	earlier := i.config.Settings
	i.config.Settings = map[string]string{}
	maps.Copy(i.config.Settings, earlier)
	for _, change := range changes {
		name, value, hasValue := strings.Cut(change, "=")
		if name = strings.TrimSpace(name); !hasValue || !settings.IsVariable(name) {
			return fmt.Errorf("--env %s: want NAME=VALUE, with one of the STEPSHIM_* variables of stepshim --help", name)
		}
		if _, err := settings.Parse([]string{string(settings.Idle)}, []string{name + "=" + value}); err != nil {
			return fmt.Errorf("--env: %w", err)
		}
		if i.config.Settings[name] = strings.TrimSpace(value); i.config.Settings[name] == "" {
			delete(i.config.Settings, name)
		}
	}
	return nil
}
