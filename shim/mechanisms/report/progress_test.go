package report

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestProgressIsShownWhileTheWorkLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seen, said := new(atomic.Int64), make(chan string)
		defer ShowProgress("repair", seen, func(format string, args ...any) { said <- fmt.Sprintf(format, args...) })()
		for _, want := range []string{"repair: 1s, 500 entries checked so far", "repair: 2s, 1000 entries checked so far"} {
			if seen.Add(500); <-said != want {
				t.Errorf("want %q", want)
			}
		}
	})
}
