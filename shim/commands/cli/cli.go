// Package cli is the command line of stepshimctl.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"stepshim/shim/commands/doctor"
	"stepshim/shim/commands/maintenance"
	"stepshim/shim/job/docker"
	"stepshim/shim/mechanisms/cachesize"
	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/version"
	"stepshim/shim/ways/hostjob"
	"stepshim/shim/ways/wrapper"
)

// Exit statuses.
const (
	statusFindings = 1
	statusFailed   = 2
)

// errFindings ends a command that has already said what is wrong.
var errFindings = &exitError{status: statusFindings}

// exitError ends a command with a status of its own. err may be nil.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return fmt.Sprint("exit status ", e.status) }

// Root returns the command that holds all others.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "stepshimctl",
		Short: "Keep a CI runner clean of what its job containers write as root",
		Long: `stepshimctl applies stepshim to every job of a runner, in any image, and cures a
runner that job containers have already left unable to clean up.

Exit status: 0 all is well; 1 findings, or work left undone; 2 it could not run.`,
		Example: `  stepshimctl doctor ~/actions-runner
  stepshimctl repair ~/actions-runner
  stepshimctl install github ~/actions-runner`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(doctorCommand(), logCommand(), repairCommand(), installCommand(), uninstallCommand(), jobCommand(), cacheCommand())
	root.AddCommand(internalCommands()...)
	return root
}

// Main runs one command line, and returns its exit status.
func Main(args []string) int {
	root := Root()
	root.SetArgs(args)
	err, status := root.Execute(), 0
	if exit, ok := errors.AsType[*exitError](err); ok {
		err, status = exit.err, exit.status
	} else if err != nil {
		status = statusFailed
	}
	if err != nil {
		for line := range strings.FieldsFuncSeq(err.Error(), func(r rune) bool { return r == '\n' }) {
			root.PrintErrln("stepshimctl:", report.Text(strings.TrimSpace(line)))
		}
	}
	return status
}

// internalCommands are how this program calls itself.
func internalCommands() []*cobra.Command {
	hidden := func(name string, run func(args []string, out io.Writer) error) *cobra.Command {
		return &cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error { return run(args, cmd.OutOrStdout()) },
		}
	}
	return []*cobra.Command{
		hidden(docker.CleanTask.Name, docker.CleanTask.Serve),
		hidden(maintenance.ScanTask.Name, maintenance.ScanTask.Serve),
		hidden(maintenance.InstallsTask.Name, maintenance.InstallsTask.Serve),
		hidden(cachesize.Task.Name, cachesize.Task.Serve),
		hidden(engine.TrialTask.Name, engine.TrialTask.Serve),
		hidden(docker.ProcessesTask.Name, docker.ProcessesTask.Serve),
		hidden(docker.DisownCommand, docker.ServeDisown),
		hidden(doctor.ProbeCommand, doctor.Probe),
		hidden("hook", func(args []string, _ io.Writer) error { return wrapper.Hook(args[0]) }),
		hidden(hostjob.WatchCommand, func(args []string, _ io.Writer) error { return hostjob.Watch(args) }),
		hidden(wrapper.WatchCommand, func(args []string, _ io.Writer) error { return wrapper.Watch(args[0]) }),
	}
}

// group is a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, _ []string) error {
		var names []string
		for _, sub := range commands {
			names = append(names, sub.Name())
		}
		return fmt.Errorf("%s needs a subcommand, %s; see %s --help", use, strings.Join(names, " or "), cmd.CommandPath())
	}}
	cmd.AddCommand(commands...)
	return cmd
}

// takesDirectory makes cmd require, and complete, one directory.
func takesDirectory(cmd *cobra.Command) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("want one directory; usage: %s", cmd.UseLine())
		}
		return nil
	}
	cmd.ValidArgsFunction = completeDirectories
	return cmd
}

func say(cmd *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(cmd.OutOrStdout(), report.Text(fmt.Sprintf(format, args...)))
}

func sayJSON(cmd *cobra.Command, value any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// sayProblems tells what a task left undone, and makes that the exit status.
func sayProblems(cmd *cobra.Command, result *report.Tally) error {
	for _, problem := range result.Problems {
		cmd.PrintErrln("stepshimctl:", report.Text(problem.String()))
	}
	if len(result.Problems) > 0 {
		return errFindings
	}
	return nil
}
