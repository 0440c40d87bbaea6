package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"stepshim/shim/mechanisms/cache"
	"stepshim/shim/mechanisms/cachesize"
	"stepshim/shim/mechanisms/inode"
)

func cacheCommand() *cobra.Command {
	return group("cache", "Show and prune the caches that outlive jobs", listCache(), pruneCache())
}

func listCache() *cobra.Command {
	return cacheTask(&cobra.Command{
		Use:     "list CACHE_DIR",
		Short:   "Show each entry's size and last use",
		Example: "  stepshimctl cache list ~/ci-cache",
	}, new(cachesize.Request))
}

func pruneCache() *cobra.Command {
	req := &cachesize.Request{Budget: new(int64)}
	cmd := &cobra.Command{
		Use:   "prune --max-size SIZE CACHE_DIR",
		Short: "Remove the least recently used entries, down to a budget",
		Long: `An entry holds one repository's caches. Prune removes entries whole, and never
one that a job is using, so it is safe to run at any time.`,
		Example: "  stepshimctl cache prune --max-size 20GB ~/ci-cache",
	}
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "say what would go, and remove nothing")
	cmd.Flags().Func("max-size", "the budget, a `SIZE` such as 500MB or 20GB, in powers of 1024", func(value string) (err error) {
		*req.Budget, err = parseSize(value)
		return err
	})
	_ = cmd.MarkFlagRequired("max-size")
	return cacheTask(cmd, req)
}

// parseSize refuses a bare number, which as bytes would empty the cache.
func parseSize(text string) (int64, error) {
	text = strings.TrimSpace(text)
	if number, err := strconv.ParseFloat(text, 64); err == nil && number != 0 {
		return 0, fmt.Errorf("it has no unit; write %sGB or %[1]sMB", text)
	}
	const largest = 1 << 60
	size, err := units.RAMInBytes(text)
	if err == nil && (size < 0 || size > largest) {
		err = errors.New("it is too large; the limit is 1024PB")
	}
	return size, err
}

func cacheTask(cmd *cobra.Command, req *cachesize.Request) *cobra.Command {
	var asJSON bool
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the entries as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if req.Dir, _, err = inode.Resolve(args[0]); err != nil {
			return err
		}
		req.Progress = !asJSON
		result, err := req.Do("")
		if err != nil {
			return err
		}
		if !asJSON {
			sayUsage(cmd, result.Entries, req)
		} else if err := sayJSON(cmd, append([]cache.Usage{}, result.Entries...)); err != nil {
			return err
		}
		return sayProblems(cmd, &result.Tally)
	}
	return takesDirectory(cmd)
}

func sayUsage(cmd *cobra.Command, entries []cache.Usage, req *cachesize.Request) {
	const format = "%-10s %-17s %-13s %s"
	say(cmd, format, "SIZE", "LAST USED", "STATE", "ENTRY")
	var kept int64
	for _, entry := range entries {
		state := "idle"
		switch {
		case entry.Removed && req.DryRun:
			state = "would remove"
		case entry.Removed:
			state = "removed"
		case entry.InUse:
			state = "in use"
		}
		if !entry.Removed {
			kept += entry.Bytes
		}
		say(cmd, format, units.BytesSize(float64(entry.Bytes)), time.Unix(0, int64(entry.LastUsed)).Format("2006-01-02 15:04"), state, entry.Name)
	}
	total := fmt.Sprintf("%s in all", units.BytesSize(float64(kept)))
	if req.Budget != nil && kept > *req.Budget {
		total += ", over the budget because entries are in use"
	}
	say(cmd, "%s", total)
}
