package job

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
)

func TestRetry(t *testing.T) {
	busy, denied := &publish.APIError{Code: "Busy"}, &publish.APIError{Code: "Denied"}
	forAMinute, forAnHour := &publish.APIError{RetryAfter: time.Minute}, &publish.APIError{RetryAfter: time.Hour}
	for _, c := range []struct {
		name     string
		replies  []error // the last one repeats, and is the result
		min, max time.Duration
	}{
		{"succeeds", []error{busy, busy, nil}, 2 * time.Second, 3 * time.Second},
		{"waits as the cloud asks", []error{forAMinute, nil}, time.Minute, time.Minute},
		{"stops at a permanent error", []error{busy, denied}, 0, time.Second},
		{"gives up", []error{busy}, 9 * time.Minute, 10 * time.Minute},
		{"does not wait past its timeout", []error{forAnHour}, 0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, calls := time.Now(), 0
			retryable := func(err error) bool { return !errors.Is(err, denied) }
			err := New(publish.Common{}).Retry(t.Context(), "ask", retryable, func() error {
				calls++
				return c.replies[min(calls, len(c.replies))-1]
			})
			took := time.Since(start)
			if !errors.Is(err, c.replies[len(c.replies)-1]) || took < c.min || took > c.max {
				t.Errorf("%s: %v after %v", c.name, err, took)
			}
		})
	}
}

func TestWaitTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := New(publish.Common{}).Wait(t.Context(), "the image", time.Hour, func() (bool, error) { return false, nil })
		if err == nil || time.Since(start).Truncate(time.Minute) != time.Hour {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestFinish(t *testing.T) {
	for _, c := range []struct {
		failure       error
		stuck         string
		removed, left []string
	}{
		{nil, "", []string{"staging"}, nil},
		{context.Canceled, "", []string{"image", "staging", "snapshot"}, nil},
		{context.Canceled, "image", []string{"staging", "snapshot"}, []string{"image (denied)"}},
		{nil, "staging", nil, []string{"staging (denied)"}},
	} {
		j := New(publish.Common{})
		var removed, left []string
		remover := func(name string) func(context.Context) error {
			return func(ctx context.Context) error {
				if name == c.stuck {
					return errors.New("denied")
				}
				removed = append(removed, name)
				return ctx.Err()
			}
		}
		j.OnFailure("snapshot", remover("snapshot"))
		j.Always("staging", remover("staging"))
		j.OnFailure("theirs", remover("theirs")).Cancel()
		j.OnFailure("?", remover("image")).Rename("image")
		ctx, cancel := context.WithCancel(t.Context())
		if c.failure != nil {
			cancel()
		}
		err := j.Finish(ctx, ctx.Err())
		cancel()
		if leftover, ok := errors.AsType[*publish.LeftoverError](err); ok {
			err, left = leftover.Err, leftover.Left
		}
		if !errors.Is(err, c.failure) || !slices.Equal(removed, c.removed) || !slices.Equal(left, c.left) {
			t.Errorf("%+v: removed %v, left %v, and returned %v", c, removed, left, err)
		}
	}
}
