package cli

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"stepshim/shim/commands/files"
	"stepshim/shim/commands/githubinstall"
	"stepshim/shim/commands/ociinstall"
	"stepshim/shim/systems/github"
)

func installCommand() *cobra.Command {
	return group("install", "Apply stepshim to every job, in any image", installGitHub(), installRuntime())
}

func uninstallCommand() *cobra.Command {
	return group("uninstall", "Undo an install", uninstallGitHub(), uninstallRuntime())
}

// cacheFlags adds --cache and --cache-size, which set *dir and *size only if they are given.
func cacheFlags(cmd *cobra.Command, dir **string, size **int64) {
	usage := "keep the caches of Bazel, Cargo, ccache, Go, Gradle, Maven, npm and pip in `DIR`; \"\" turns that off"
	cmd.Flags().Func("cache", usage, func(value string) error { *dir = &value; return nil })
	_ = cmd.MarkFlagDirname("cache")
	cmd.Flags().Func("cache-size", "prune the cache to this `SIZE` after jobs (default 20GB)", func(value string) error {
		bytes, err := parseSize(value)
		if *size = &bytes; err == nil && bytes == 0 {
			err = errors.New(`it would keep nothing; to have no cache, give --cache ""`)
		}
		return err
	})
}

// choiceFlag adds a flag that is on or off, and sets *choice only if it is given.
func choiceFlag(cmd *cobra.Command, name string, choice **bool, usage string) {
	cmd.Flags().BoolFunc(name, usage+"; kept until --"+name+"=false", func(text string) error {
		value, err := strconv.ParseBool(text)
		*choice = &value
		return err
	})
}

const removeContainersUsage = "when a job ends, remove the containers that it created, with their anonymous volumes and networks"

func installGitHub() *cobra.Command {
	var opts githubinstall.Options
	cmd := &cobra.Command{
		Use:   "github RUNNER_DIR...",
		Short: "Wrap docker for one GitHub Actions runner, without root",
		Long: `Puts a docker wrapper first on the runner's PATH, and adds job hooks that run
before any you already have. Run it as the runner's user, and then restart the
runner. The stepshim binary must lie beside stepshimctl.

Run it again to upgrade, or to change a choice. Those that you do not name are kept.`,
		Example: `  stepshimctl install github ~/actions-runner
  stepshimctl install github --cache ~/ci-cache ~/actions-runner`,
	}
	cacheFlags(cmd, &opts.Cache, &opts.CacheSize)
	choiceFlag(cmd, "remove-containers", &opts.RemoveContainers, removeContainersUsage)
	cmd.Flags().StringArrayVar(&opts.Env, "env", nil, "a STEPSHIM_* default for all jobs, as `NAME=VALUE`; repeatable; NAME= removes one")
	choiceFlag(cmd, "fresh-home", &opts.FreshHome, "give each job's steps on the host an empty HOME")
	cmd.Flags().StringArrayVar(&opts.KeepHome, "keep-home", nil, "with --fresh-home, link this `ENTRY` of the real home into it; repeatable; \"\" for none")
	return changes(takesRunners(cmd), eachArgument, ofRunner(func(_ *cobra.Command, r *github.Runner, editor *files.Editor) ([]string, error) {
		return githubinstall.Install(r, opts, editor)
	}))
}

func uninstallGitHub() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "github RUNNER_DIR...",
		Short:   "Restore a runner's .path and .env, and remove the wrapper",
		Example: "  stepshimctl uninstall github ~/actions-runner",
	}
	return changes(takesRunners(cmd), eachArgument, ofRunner(func(_ *cobra.Command, r *github.Runner, editor *files.Editor) ([]string, error) {
		return githubinstall.Uninstall(r, editor)
	}))
}

func runtimeFlags(cmd *cobra.Command, opts *ociinstall.Options) {
	cmd.Flags().StringVar(&opts.DaemonJSON, "daemon-json", ociinstall.DefaultDaemonJSON, "the engine's configuration `FILE`")
	cmd.Flags().StringVar(&opts.Dir, "dir", "", "keep the runtime's files in `DIR` (default: stepshim, beside daemon.json)")
	_ = cmd.MarkFlagDirname("dir")
}

func installRuntime() *cobra.Command {
	var opts ociinstall.Options
	cmd := &cobra.Command{
		Use:   "runtime --work-dir DIR...",
		Short: "Stand in for runc, for every client of this host's engine",
		Long: `Registers the OCI runtime "stepshim" in daemon.json. It acts on containers that
bind-mount something under a work directory, and passes all others to runc.
A CI system's job containers get the shim. What any other makes as root is handed
back when it is deleted.

The work directories given replace those of an earlier install.`,
		Example: `  sudo stepshimctl install runtime --work-dir /home/ci/actions-runner/_work --default
  sudo systemctl reload docker`,
	}
	runtimeFlags(cmd, &opts)
	cacheFlags(cmd, &opts.Cache, &opts.CacheSize)
	cmd.Flags().StringArrayVar(&opts.WorkDirs, "work-dir", nil, "a runner's work `DIR`; repeatable")
	cmd.Flags().StringVar(&opts.Runc, "runc", "", "the real runtime's `PATH` (default: runc on $PATH)")
	cmd.Flags().BoolVar(&opts.Default, "default", false, "make it the engine's default runtime")
	choiceFlag(cmd, "map-root", &opts.MapRoot, "let root write as the runner, through ID-mapped mounts (runc 1.2 or later)")
	_, _ = cmd.MarkFlagRequired("work-dir"), cmd.MarkFlagDirname("work-dir")
	target := func(more []string) []string {
		opts.WorkDirs = append(opts.WorkDirs, more...) // as a shell pattern gives them
		return []string{opts.DaemonJSON}
	}
	return changes(cmd, target, func(cmd *cobra.Command, _ string, editor *files.Editor) (bool, error) {
		notes, err := ociinstall.Install(opts, editor)
		return false, sayNotes(cmd, notes, err)
	})
}

func uninstallRuntime() *cobra.Command {
	var opts ociinstall.Options
	cmd := &cobra.Command{
		Use:     "runtime",
		Short:   "Restore daemon.json, and remove the runtime",
		Example: "  sudo stepshimctl uninstall runtime",
		Args:    cobra.NoArgs,
	}
	runtimeFlags(cmd, &opts)
	target := func([]string) []string { return []string{opts.DaemonJSON} }
	return changes(cmd, target, func(cmd *cobra.Command, _ string, editor *files.Editor) (bool, error) {
		notes, err := ociinstall.Uninstall(opts, editor)
		return false, sayNotes(cmd, notes, err)
	})
}
