package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"stepshim/shim/mechanisms/joblog"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/ways/hostjob"
	"stepshim/shim/ways/installation"
	"stepshim/shim/ways/oci"
)

func logCommand() *cobra.Command {
	var asJSON, onlyTrouble bool
	cmd := &cobra.Command{
		Use:   "log [RUNNER_DIR...]",
		Short: "Show what stepshim did, job by job",
		Long: `Shows each job that has ended, oldest first. Give runners' directories, or the
runtime's, which is usually /etc/docker/stepshim. With neither, it shows this
user's jobs of "stepshimctl job".`,
		Example: `  stepshimctl log --trouble ~/actions-runner
  stepshimctl log --json ~/actions-runner | jq .seconds`,

		ValidArgsFunction: completeDirectories,
		RunE: func(cmd *cobra.Command, args []string) error {
			entries, err := readLogs(args)
			if err != nil && (len(args) < 2 || len(entries) == 0) {
				return err
			}
			entries = slices.DeleteFunc(entries, func(e joblog.Entry) bool { return onlyTrouble && len(e.Trouble) == 0 })
			if asJSON {
				return errors.Join(err, sayLines(cmd, entries))
			}
			return errors.Join(err, sayJobs(cmd, entries, len(args) > 1))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON line for each job")
	cmd.Flags().BoolVar(&onlyTrouble, "trouble", false, "show only jobs with a fallback, or with something left undone")
	return cmd
}

// readLogs goes on past a runner whose log it cannot read.
func readLogs(dirs []string) (entries []joblog.Entry, failures error) {
	if len(dirs) == 0 {
		paths, err := hostjob.Logs()
		entries, unread := joblog.Read(paths...)
		return entries, cmp.Or(err, unread)
	}
	for _, dir := range dirs {
		path, err := findLog(dir)
		var own []joblog.Entry
		if err == nil {
			if own, err = joblog.Read(path); err != nil {
				err = fmt.Errorf("%w; run this as the log's owner, or with sudo", err)
			}
		}
		for _, e := range own {
			e.Runner = dir
			entries = append(entries, e)
		}
		failures = errors.Join(failures, err)
	}
	joblog.Sort(entries)
	return entries, failures
}

func findLog(dir string) (string, error) {
	if _, err := os.Stat(oci.Layout(dir).Program()); err == nil {
		return oci.Layout(dir).JobLog(), nil
	}
	r, err := installation.OpenRunner(dir)
	if err != nil {
		if used, found := hostjob.Find(dir); found {
			return used.Store.Log.Path, nil
		}
		return "", err
	}
	layout := installation.LayoutOf(r.Dir)
	if _, err := os.Stat(string(layout)); err != nil {
		return "", fmt.Errorf("stepshim is not installed in %s; for the OCI runtime's jobs, run as root: stepshimctl log /etc/docker/stepshim", r.Dir)
	}
	return layout.JobLog(), nil
}

func sayLines(cmd *cobra.Command, entries []joblog.Entry) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	for _, e := range entries {
		if err := encoder.Encode(e); err != nil {
			return err
		}
	}
	return nil
}

// sayJobs lays the table out first, since the lines beneath a job would break its columns.
func sayJobs(cmd *cobra.Command, entries []joblog.Entry, withRunners bool) error {
	if len(entries) == 0 {
		say(cmd, "There are no such jobs in the log.")
		return nil
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	cell := func(s string) string { return report.Text(cmp.Or(s, "-")) }
	last := func(s string) string {
		if withRunners {
			return "\t" + cell(s)
		}
		return ""
	}
	_, _ = fmt.Fprintln(table, "BEGAN\tREPOSITORY\tRUN\tJOB\tENDING\tFINISHED BY\tTOOK\tHANDED BACK\tSWEPT\tVERSION"+last("RUNNER"))
	for _, e := range entries {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%.2fs\t%d\t%d\t%s%s\n", e.Began.Local().Format("2006-01-02 15:04:05"),
			cell(e.Repository), cell(e.Run), cell(e.Job), cell(e.Ending), cell(e.FinishedBy), e.Seconds, e.HandedBack, e.Swept.Count, cell(e.Version), last(e.Runner))
	}
	err := table.Flush()
	rows := strings.Split(text.String(), "\n")
	say(cmd, "%s", rows[0])
	for i, e := range entries {
		say(cmd, "%s", rows[i+1])
		for _, detail := range details(e) {
			say(cmd, "    %s", detail)
		}
	}
	return err
}

func details(e joblog.Entry) (lines []string) {
	if e.Disabled {
		lines = append(lines, "its containers were left alone, by STEPSHIM_DISABLE")
	}
	add := func(label string, names []string) {
		if len(names) > 0 {
			lines = append(lines, label+": "+strings.Join(names, ", "))
		}
	}
	add("stopped", e.Stopped)
	add("removed", e.Removed)
	add("left running", e.LeftRunning)
	add("removed git's locks", e.Unlocked.Paths)
	lines = append(lines, e.Leftovers...)
	for _, text := range e.Trouble {
		lines = append(lines, "TROUBLE: "+text)
	}
	return lines
}
