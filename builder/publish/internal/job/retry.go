package job

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// pauses returns a function that gives each pause in turn. Jitter keeps parallel uploads from coming back together.
func (j *Job) pauses() func() time.Duration {
	next := j.RetryWait
	return func() time.Duration {
		pause := next - rand.N(next/4+1)
		next = min(2*next, 16*j.RetryWait)
		return pause
	}
}

// Retry calls try until it succeeds, fails with an error that mayPass rejects,
// or has failed for RetryFor. mayPass also gives the pause that the cloud asked for, or 0.
func (j *Job) Retry(ctx context.Context, action string, mayPass func(error) (time.Duration, bool), try func() error) error {
	pause := j.pauses()
	for attempt, start := 1, time.Now(); ; attempt++ {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		asked, ok := mayPass(err)
		err = safeurl.Error(err) // an SDK quotes the endpoints and proxies that the environment names
		if !ok {
			return err
		}
		wait := max(asked, pause())
		if time.Since(start)+wait > j.RetryFor {
			return fmt.Errorf("%w (gave up after %d attempts)", err, attempt)
		}
		j.Log.Info("trying again", "action", action, "in", wait.Round(time.Millisecond), "error", err)
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// Await asks until the cloud has finished something, ask fails, or limit has passed.
func (j *Job) Await(ctx context.Context, what string, limit time.Duration, ask func() (done bool, err error)) error {
	pause := j.pauses()
	for start := time.Now(); ; {
		if done, err := ask(); done || err != nil {
			return err
		}
		if time.Since(start) > limit {
			return fmt.Errorf("waited %v for %s", limit, what)
		}
		if err := sleep(ctx, pause()); err != nil {
			return err
		}
	}
}
