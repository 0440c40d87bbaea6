package report

import (
	"sync/atomic"
	"time"
)

// ShowProgress speaks once a second, so short work is silent.
func ShowProgress(task string, seen *atomic.Int64, say func(format string, args ...any)) (stop func()) {
	began, ticker, done := time.Now(), time.NewTicker(time.Second), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
				say("%s: %v, %d entries checked so far", task, time.Since(began).Round(time.Second), seen.Load())
			case <-done:
				return
			}
		}
	}()
	return func() { ticker.Stop(); close(done) }
}
