// Package retry repeats an operation with exponential backoff, and polls for a condition.
package retry

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// Backoff is a delay that starts at Initial and doubles up to Max.
type Backoff struct{ Initial, Max time.Duration }

// Delay returns the delay after a number of failures, which is at least 1. It takes off
// up to a quarter at random, so that clients that failed together do not come back together.
func (b Backoff) Delay(failures int) time.Duration {
	delay := b.Initial
	for ; failures > 1 && delay < b.Max; failures-- {
		delay = min(2*delay, b.Max)
	}
	return delay - rand.N(delay/4+1)
}

// Policy says which errors to retry, and for how long. A limit that is 0 does not apply.
type Policy struct {
	Backoff
	// Attempts limits the number of consecutive failures.
	Attempts int
	// Timeout limits the time from the first attempt to the start of the last.
	Timeout time.Duration
	// MaxRetryAfter limits the delay that a server may ask for.
	MaxRetryAfter time.Duration
	// Retryable reports whether to retry after err, and the delay that the server asked for, or 0.
	Retryable func(err error) (retryAfter time.Duration, ok bool)
	// Progressed, if set, reports whether the attempt that just failed got further
	// than those before it. Such an attempt restarts the backoff and the count.
	Progressed func() bool
	// OnRetry, if set, is called before each delay.
	OnRetry func(err error, delay time.Duration)
}

// Do calls attempt until it succeeds, fails with an error that is not retryable, or reaches a limit.
func (p Policy) Do(ctx context.Context, attempt func() error) error {
	start := time.Now()
	for failures := 1; ; failures++ {
		err := attempt()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		retryAfter, ok := p.Retryable(err)
		if !ok {
			return err
		}
		progressed := p.Progressed != nil && p.Progressed()
		if progressed {
			failures = 1
		}
		delay := max(retryAfter, p.Delay(failures))
		if failures == p.Attempts && !progressed || p.Timeout > 0 && time.Since(start)+delay > p.Timeout {
			return fmt.Errorf("%w (gave up after %d attempts)", err, failures)
		}
		if p.MaxRetryAfter > 0 && retryAfter > p.MaxRetryAfter {
			return fmt.Errorf("%w (the server asks to try again in %s)", err, retryAfter.Round(time.Second))
		}
		if p.OnRetry != nil {
			p.OnRetry(err, delay)
		}
		if err := Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// Poll calls check until it reports done or fails, or until the timeout passes, in which
// case done is false and the error is nil. A timeout of 0 means a single check.
func Poll(ctx context.Context, interval Backoff, timeout time.Duration, check func() (done bool, err error)) (done bool, err error) {
	start := time.Now()
	for checks := 1; ; checks++ {
		done, err := check()
		if done || err != nil || time.Since(start) >= timeout {
			return done, err
		}
		if err := Sleep(ctx, interval.Delay(checks)); err != nil {
			return false, err
		}
	}
}

// Forever is a timeout that never passes.
const Forever = time.Duration(1<<63 - 1)

// Every is a Backoff that does not grow.
func Every(interval time.Duration) Backoff { return Backoff{interval, interval} }

// Sleep waits for d. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// After returns the delay that a response's Retry-After header asks for, in seconds or as a date, or 0.
func After(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}
