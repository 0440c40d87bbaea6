package cachesize

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/docker/go-units"

	"stepshim/shim/mechanisms/report"
)

// Default is the bound of a cache whose operator has set none.
const Default = 20 << 30

// Bound keeps an installation's cache within its size.
type Bound struct {
	Dir string
	// Size is in bytes, or 0 for the default.
	Size int64
	// Stamp is a file whose time says when the next check is due, unless the bound
	// has changed from the one that it holds.
	Stamp string
}

func (b Bound) String() string { return fmt.Sprintln(b.Dir, b.Size) }

// IsDue reports whether there is a cache, and it is time to measure it.
func (b Bound) IsDue() bool {
	const longestPause = time.Hour // a later time is from before the clock was set back
	stamp, err := os.Stat(b.Stamp)
	checked, _ := os.ReadFile(b.Stamp)
	return b.Dir != "" && (err != nil || string(checked) != b.String() || time.Until(stamp.ModTime()) <= 0 || time.Until(stamp.ModTime()) > longestPause)
}

// Enforce prunes the cache, through the engine at host if that needs root. Measuring a
// large cache is slow, so the next check is put off by twenty times what this one took.
func (b Bound) Enforce(host string, log report.Log) error {
	began := time.Now()
	defer func() {
		next := time.Now().Add(20 * time.Since(began))
		if os.WriteFile(b.Stamp, []byte(b.String()), 0o600) == nil {
			_ = os.Chtimes(b.Stamp, next, next) // else the next check comes sooner
		}
	}()
	request := Request{Dir: b.Dir, Budget: new(cmp.Or(b.Size, Default))}
	result, err := request.Do(host)
	if err != nil {
		return err
	}
	for _, entry := range result.Entries {
		if entry.Removed && entry.Bytes > *request.Budget {
			log.Warnf("removed the cache entry %s, since its %s exceed the whole cache's %s. Cure: raise --cache-size.",
				entry.Name, units.BytesSize(float64(entry.Bytes)), units.BytesSize(float64(*request.Budget)))
		}
	}
	return result.Err()
}
