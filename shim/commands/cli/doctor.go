package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"stepshim/shim/commands/doctor"
	"stepshim/shim/ways/installation"
)

func doctorCommand() *cobra.Command {
	var asJSON, withNeighbours bool
	cmd := &cobra.Command{
		Use:   "doctor RUNNER_DIR...",
		Short: "Find what will break a runner's next job",
		Long: `Doctor exits 1 if a runner's next job would be unprotected or would break, so a
monitor can run it. It looks at the engine, the install, the disk, the trouble of
recent jobs, entries that will block the wipe or a checkout, and Bazel's install
bases. It changes nothing of the runner's.`,
		Example: `  stepshimctl doctor ~/actions-runner
  stepshimctl doctor --json ~/runners/* | jq .findings`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var failures []error
			for _, dir := range args {
				failures = append(failures, examine(cmd, dir, asJSON, withNeighbours))
			}
			return worst(failures)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each runner")
	cmd.Flags().BoolVar(&withNeighbours, "neighbours", false, "also show what other jobs on this host can read of a running job's")
	return takesRunners(cmd)
}

func examine(cmd *cobra.Command, dir string, asJSON, withNeighbours bool) error {
	r, err := installation.OpenRunner(dir)
	if err != nil && asJSON {
		return errors.Join(err, sayJSON(cmd, doctor.Report{Runner: dir, Findings: 1, Checks: []doctor.Check{}, Error: err.Error()}))
	} else if err != nil {
		return err
	}
	result := doctor.Examine(r, !asJSON)
	if asJSON {
		err = sayJSON(cmd, result)
	} else {
		_, err = fmt.Fprint(cmd.OutOrStdout(), result.Text(withNeighbours))
	}
	if err == nil && result.Findings > 0 {
		return errFindings
	}
	return err
}
