package retry

import (
	"context"
	"time"
)

// Poller is how often to check for a condition, and for how long.
type Poller struct{ Interval, Timeout time.Duration }

// Until is Poll at a constant interval.
func (p Poller) Until(ctx context.Context, check func() (done bool, err error)) (done bool, err error) {
	return Poll(ctx, Every(p.Interval), p.Timeout, check)
}
