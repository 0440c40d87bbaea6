package report

import (
	"sync/atomic"
	"time"
)

// ShowProgress speaks once a second, so short work is silent. It uses no ticker, whose
// channel would make the linker keep all of time's formatting and zones in the shim.
func ShowProgress(task string, seen *atomic.Int64, say func(format string, args ...any)) (stop func()) {
	began := time.Now()
	var stopped atomic.Bool
	var speak func()
	speak = func() {
		if !stopped.Load() {
			say("%s: %v, %d entries checked so far", task, time.Since(began).Round(time.Second), seen.Load())
			time.AfterFunc(time.Second, speak)
		}
	}
	time.AfterFunc(time.Second, speak)
	return func() { stopped.Store(true) }
}
