package chore

import (
	"fmt"
	"testing"
	"testing/synctest"
)

func TestProgressIsShownWhileTheWorkLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, said := &worker{Request: Request{Kind: Repair}}, make(chan string)
		defer w.showProgress(func(format string, args ...any) { said <- fmt.Sprintf(format, args...) })()
		for _, want := range []string{"repair: 1s, 500 entries checked so far", "repair: 2s, 1000 entries checked so far"} {
			if w.seen.Add(500); <-said != want {
				t.Errorf("want %q", want)
			}
		}
	})
}
