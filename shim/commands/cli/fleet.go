package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stepshim/shim/commands/files"
	"stepshim/shim/commands/githubinstall"
	"stepshim/shim/systems/github"
	"stepshim/shim/ways/installation"
)

var completeDirectories = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)

// takesRunners makes cmd require, and complete, one directory or more.
func takesRunners(cmd *cobra.Command) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || slices.Contains(args, "") {
			return fmt.Errorf("want one directory or more; usage: %s", cmd.UseLine())
		}
		return nil
	}
	cmd.ValidArgsFunction = completeDirectories
	return cmd
}

// A result is what a command has done to one runner or runtime, as --json gives it.
type result struct {
	Target  string `json:"target"`
	Changed bool   `json:"changed"`
	// Restart says that a running runner has yet to be restarted for it to take effect.
	Restart bool `json:"restart_needed"`
	// Output is what would have been printed without --json.
	Output []string `json:"output"`
	Error  string   `json:"error,omitempty"`
}

// A change alters one target, and says so on cmd's output.
type change func(cmd *cobra.Command, target string, editor *files.Editor) (restart bool, err error)

// ofRunner makes a change of one that needs a runner, and returns notes.
func ofRunner(alter func(*cobra.Command, *github.Runner, *files.Editor) ([]string, error)) change {
	return func(cmd *cobra.Command, dir string, editor *files.Editor) (bool, error) {
		r, err := installation.OpenRunner(dir)
		if err != nil {
			return false, err
		}
		notes, err := alter(cmd, r, editor)
		return githubinstall.AwaitsRestart(r), sayNotes(cmd, notes, err)
	}
}

func sayNotes(cmd *cobra.Command, notes []string, err error) error {
	for _, note := range notes {
		if err == nil {
			say(cmd, "%s", note)
		}
	}
	return err
}

// changes gives cmd --dry-run and --json, and has it change each of its targets. It
// goes on past one that fails.
func changes(cmd *cobra.Command, targets func(args []string) []string, alter change) *cobra.Command {
	var dryRun, asJSON bool
	cmd.Flags().BoolP("verbose", "v", false, "list each file that is changed")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would change, and change nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the results as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var summary struct {
			Changed bool     `json:"changed"`
			Results []result `json:"results"`
		}
		var failures []error
		out, all := cmd.OutOrStdout(), targets(args)
		for _, target := range all {
			if len(all) > 1 && !asJSON {
				say(cmd, "== %s", target)
			}
			done, err := changeOne(cmd, target, alter, dryRun, asJSON)
			summary.Changed, summary.Results, failures = summary.Changed || done.Changed, append(summary.Results, done), append(failures, err)
			cmd.SetOut(out)
		}
		if asJSON {
			failures = append(failures, sayJSON(cmd, summary))
		} else if dryRun && slices.Contains(failures, nil) {
			say(cmd, "That was a dry run: nothing was changed.")
		}
		return worst(failures)
	}
	return cmd
}

func changeOne(cmd *cobra.Command, target string, alter change, dryRun, quiet bool) (result, error) {
	var output bytes.Buffer
	if quiet {
		cmd.SetOut(&output)
	} else {
		cmd.SetOut(io.MultiWriter(cmd.OutOrStdout(), &output))
	}
	editor := &files.Editor{Out: cmd.OutOrStdout(), DryRun: dryRun}
	if verbose, _ := cmd.Flags().GetBool("verbose"); !verbose && !dryRun {
		editor.Out = io.Discard
	}
	restart, err := alter(cmd, target, editor)
	done := result{Target: target, Changed: editor.Changed, Restart: restart}
	done.Output = strings.FieldsFunc(output.String(), func(r rune) bool { return r == '\n' })
	if errors.Is(err, errFindings) {
		done.Error = "some work was left undone; see standard error"
	} else if err != nil {
		done.Error = err.Error()
	}
	return done, err
}

// worst returns the failures to run, if there are any, and otherwise the findings.
func worst(all []error) error {
	failures := slices.DeleteFunc(slices.Clone(all), func(err error) bool { return err == nil || errors.Is(err, errFindings) })
	if len(failures) > 0 {
		return errors.Join(failures...)
	}
	return errors.Join(all...)
}

func eachArgument(args []string) []string { return args }
