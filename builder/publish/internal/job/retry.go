package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/safeurl"
)

func (j *Job) backoff() retry.Backoff {
	return retry.Backoff{Initial: j.RetryWait, Max: 16 * j.RetryWait}
}

// Retry calls attempt until it succeeds, fails with an error that is not retryable, or has failed for RetryFor.
// It waits at least as long as a *publish.APIError asks.
func (j *Job) Retry(ctx context.Context, action string, retryable func(error) bool, attempt func() error) error {
	policy := retry.Policy{
		Backoff:   j.backoff(),
		Timeout:   j.RetryFor,
		Retryable: func(err error) (time.Duration, bool) { return APIError(err).RetryAfter, retryable(err) },
		OnRetry: func(err error, delay time.Duration) {
			j.Log.Info("retrying", "action", action, "in", delay.Round(time.Millisecond), "error", err)
		},
	}
	// An SDK's error quotes the endpoints and proxies that the environment names.
	return policy.Do(ctx, func() error { return safeurl.Error(attempt()) })
}

// Wait polls until check reports done or fails, or until the timeout passes.
func (j *Job) Wait(ctx context.Context, what string, timeout time.Duration, check func() (done bool, err error)) error {
	done, err := retry.Poll(ctx, j.backoff(), timeout, check)
	if done || err != nil {
		return err
	}
	return fmt.Errorf("timed out after %v waiting for %s", timeout, what)
}

// APIError returns the cloud's error in err, or the zero value if there is none.
func APIError(err error) publish.APIError {
	if e, ok := errors.AsType[*publish.APIError](err); ok {
		return *e
	}
	return publish.APIError{}
}
