package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"stepshim/shim/job"
	"stepshim/shim/mechanisms/process"
	"stepshim/shim/systems"
	"stepshim/shim/ways/hostjob"
)

func jobCommand() *cobra.Command {
	return group("job", "Hand a directory back after a job of any CI system, or on a laptop", jobRun(), jobBegin(), jobEnd())
}

func jobFlags(cmd *cobra.Command, opts *hostjob.Options) {
	cmd.Flags().BoolVar(&opts.RemoveContainers, "remove-containers", false, removeContainersUsage)
}

func jobRun() *cobra.Command {
	var opts hostjob.Options
	cmd := &cobra.Command{
		Use:   "run [--remove-containers] DIR -- CMD...",
		Short: "Run a command on this host, and hand DIR back however it ends",
		Long: `Runs CMD in the current directory, with its own terminal, signals and exit
status. Root's files in DIR become yours, before and after. Other users' files may
be a service's data, so they are only named; "job end DIR" hands them back. If CMD is
cancelled or killed, the containers that it was attached to are stopped first.
One that it leaves running on purpose keeps running, and keeps its data.

DIR must be yours, and cannot be your home. STEPSHIM_EXCLUDE and the file
.stepshim-keep name paths in it to leave alone.
Exit status: that of CMD, or 125 if it could not be run as a job.`,
		Example:               `  stepshimctl job run . -- docker compose run --rm tests`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 || args[0] == "" {
				return &exitError{process.StatusFailed, fmt.Errorf("want one directory, -- and a command; usage: %s", cmd.UseLine())}
			}
			status, err := hostjob.Run(args[0], args[1:], opts)
			return &exitError{status, err}
		},
	}
	jobFlags(cmd, &opts)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return &exitError{process.StatusFailed, fmt.Errorf("%w; usage: %s", err, cmd.UseLine())}
	})
	return cmd
}

func jobBegin() *cobra.Command {
	var opts hostjob.Options
	var printPath bool
	cmd := &cobra.Command{
		Use:   "begin DIR",
		Short: "Begin a job in DIR, from a CI system's own hook",
		Long: `Begins a job that lasts until "job end DIR". If an earlier job in DIR never got
that far, it is ended first, and the job starts with all of DIR handed back. DIR
must be yours, and is created if it is missing.

With the directory that --print-path gives first on the job's PATH, stepshim also
knows the containers that the job makes with docker, and that mount nothing of DIR.`,
		Example: `  bin=$(stepshimctl job begin --print-path "$PWD") && export PATH="$bin:$PATH"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			bin, err := hostjob.Begin(args[0], opts)
			if err == nil && printPath {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), bin)
			}
			return err
		},
	}
	jobFlags(cmd, &opts)
	cmd.Flags().BoolVar(&printPath, "print-path", false, "print the directory to put first on the job's PATH")
	return takesDirectory(cmd)
}

func jobEnd() *cobra.Command {
	var result job.Result
	cmd := &cobra.Command{
		Use:   "end DIR",
		Short: "End the job in DIR, and hand DIR back",
		Long: `Ends the job that "job begin DIR" began. If it was cancelled, the containers that
its steps were attached to are stopped first. Without --result, the result is
taken from the variables of GitLab, Buildkite or Azure, or else is success.

If no job is open in DIR, it is handed back all the same. Outside a CI job and
without --result, that includes the data of deployments that have been removed.`,
		Example: `  stepshimctl job end --result cancelled "$PWD"`,
		RunE:    func(_ *cobra.Command, args []string) error { return hostjob.End(args[0], result) },
	}
	cmd.Flags().Func("result", "how the job went: a `RESULT` of succeeded, failed or cancelled", func(word string) (err error) {
		result, err = systems.ParseResult(word)
		return err
	})
	return takesDirectory(cmd)
}
