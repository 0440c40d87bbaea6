package engine

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"stepshim/shim/mechanisms/report"
)

func TestMissedDeadlineIsPaidOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var e Engine
		e.ctx, e.giveUp = context.WithCancelCause(t.Context())
		slow := func(ctx context.Context) (any, error) {
			time.Sleep(patience - time.Second)
			return nil, ctx.Err()
		}
		hung := func(ctx context.Context) (any, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		for range 2 {
			if _, err := Ask(e, slow); err != nil {
				t.Errorf("an answer in time gave %v", err)
			}
		}
		began := time.Now()
		for range 5 {
			if _, err := Ask(e, hung); !errors.Is(err, report.ErrNoAnswer) {
				t.Errorf("no answer gave %v", err)
			}
		}
		if took := time.Since(began); took != patience || 2*took > 30*time.Second {
			t.Errorf("five requests took %v", took)
		}
	})
}
