package azure

import (
	"context"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/retry"
)

// operationTimeout bounds the wait for one operation. Replication to far regions takes longest.
const operationTimeout = 6 * time.Hour

// operation is an asynchronous operation that has been started: a runtime.Poller of any type.
type operation interface {
	Done() bool
	Poll(context.Context) (*http.Response, error)
	result(context.Context) error
}

// begin starts an asynchronous operation.
type begin func(context.Context) (operation, error)

type poller[T any] struct {
	*runtime.Poller[T]
	// value is the result of an operation that has succeeded.
	value T
}

func (p *poller[T]) result(ctx context.Context) (err error) {
	p.value, err = p.Result(ctx)
	return err
}

// started takes the results of one of the SDK's Begin methods.
func started[T any](p *runtime.Poller[T], err error) (*poller[T], error) {
	return &poller[T]{Poller: p}, err
}

// run carries out an operation that is safe to repeat.
func (c *client) run(ctx context.Context, action string, start begin) error {
	return c.Retry(ctx, action, newRetryable(), func() error { return c.runOnce(ctx, action, start) })
}

// runOnce starts an operation once, and waits for its result.
func (c *client) runOnce(ctx context.Context, action string, start begin) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// A request that is cut off may take effect after the cleanup has looked, so it is left to finish.
	op, err := start(context.WithoutCancel(ctx))
	if err != nil {
		return convertError(action, err)
	}
	if err := c.wait(ctx, action, op); err != nil {
		return err
	}
	var failure error
	err = c.call(ctx, action, func() error {
		err := op.result(ctx)
		// The status 200 means that the operation itself has failed, which asking again does not change.
		if converted := convertError(action, err); job.APIError(converted).Status == http.StatusOK {
			failure = converted
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return failure
}

// wait polls an operation until it is done, and no sooner than Azure asks.
func (c *client) wait(ctx context.Context, action string, op operation) error {
	var due time.Time
	return c.Wait(ctx, "Azure to "+action, operationTimeout, func() (bool, error) {
		if op.Done() || time.Now().Before(due) {
			return op.Done(), nil
		}
		err := c.call(ctx, action, func() error {
			resp, err := op.Poll(ctx)
			if err != nil {
				return err
			}
			due = time.Now().Add(retry.After(resp.Header))
			return resp.Body.Close()
		})
		return op.Done(), err
	})
}
