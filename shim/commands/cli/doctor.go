package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"stepshim/shim/commands/doctor"
	"stepshim/shim/ways/hostjob"
	"stepshim/shim/ways/installation"
)

func doctorCommand() *cobra.Command {
	var asJSON, withNeighbours bool
	var opts doctor.Options
	cmd := &cobra.Command{
		Use:   "doctor RUNNER_DIR...",
		Short: "Find what will break a runner's next job",
		Long: `If doctor exits 0, nothing that an earlier job left will break the next one. It
looks at the engine, the install, the disks, the trouble of recent jobs, entries that
will block the wipe or a checkout, git's locks, Bazel's install bases, and the
containers, processes and mounts that jobs have left. It changes nothing of the runner's.

It also takes a directory in which you have used "stepshimctl job".`,
		Example: `  stepshimctl doctor ~/actions-runner
  stepshimctl doctor --json ~/runners/* | jq .findings`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var failures []error
			for _, dir := range args {
				failures = append(failures, examine(cmd, dir, opts, asJSON, withNeighbours))
			}
			return worst(failures)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each runner")
	cmd.Flags().BoolVar(&withNeighbours, "neighbours", false, "also show what other jobs on this host can read of a running job's")
	cmd.Flags().BoolVar(&opts.Usage, "usage", false, "show what uses the disks, even if they have room")
	cmd.Flags().Func("min-free", "the free `ROOM` that each disk must have, such as 15% or 50GB (default 10%, at most 20GB)", func(text string) (err error) {
		opts.MinFree, err = parseRoom(text)
		return err
	})
	return takesRunners(cmd)
}

func examine(cmd *cobra.Command, dir string, opts doctor.Options, asJSON, withNeighbours bool) error {
	opts.Progress = !asJSON
	result, err := examineEither(dir, opts)
	if err != nil && asJSON {
		return errors.Join(err, sayJSON(cmd, doctor.Report{Runner: dir, Findings: 1, Checks: []doctor.Check{}, Error: err.Error()}))
	} else if err != nil {
		return err
	}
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

func examineEither(dir string, opts doctor.Options) (*doctor.Report, error) {
	r, err := installation.OpenRunner(dir)
	if err == nil {
		return doctor.Examine(r, opts), nil
	}
	if used, found := hostjob.Find(dir); found {
		return doctor.ExamineJobs(used, opts), nil
	}
	return nil, err
}

func parseRoom(text string) (room doctor.Room, err error) {
	number, isShare := strings.CutSuffix(strings.TrimSpace(text), "%")
	if !isShare {
		room.Bytes, err = parseSize(text)
	} else if room.Percent, err = strconv.ParseFloat(strings.TrimSpace(number), 64); err != nil || !(room.Percent >= 0 && room.Percent <= 100) {
		err = errors.New("want a share from 0% to 100%, or a size")
	}
	if room == (doctor.Room{}) { // That would stand for the default.
		room.Bytes = 1
	}
	return room, err
}
