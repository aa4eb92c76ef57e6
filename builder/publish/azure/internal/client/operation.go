package client

import (
	"context"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/retry"
)

// OperationTimeout bounds the wait for one operation. Replication to far regions takes longest.
const OperationTimeout = 6 * time.Hour

// Operation is an asynchronous operation that has been started: a runtime.Poller of any type.
type Operation interface {
	Done() bool
	Poll(context.Context) (*http.Response, error)
	result(context.Context) error
}

// Begin starts an asynchronous operation.
type Begin func(context.Context) (Operation, error)

type Poller[T any] struct {
	*runtime.Poller[T]
	// Value is the result of an operation that has succeeded.
	Value T
}

func (p *Poller[T]) result(ctx context.Context) (err error) {
	p.Value, err = p.Result(ctx)
	return err
}

// Started takes the results of one of the SDK's Begin methods.
func Started[T any](p *runtime.Poller[T], err error) (*Poller[T], error) {
	return &Poller[T]{Poller: p}, err
}

// Run carries out an operation that is safe to repeat.
func (c *Client) Run(ctx context.Context, action string, start Begin) error {
	return c.Retry(ctx, action, newRetryable(), func() error { return c.runOnce(ctx, action, start) })
}

// runOnce starts an operation once, and waits for its result.
func (c *Client) runOnce(ctx context.Context, action string, start Begin) error {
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
	err = c.Call(ctx, action, func() error {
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
func (c *Client) wait(ctx context.Context, action string, op Operation) error {
	var due time.Time
	return c.Wait(ctx, "Azure to "+action, OperationTimeout, func() (bool, error) {
		if op.Done() || time.Now().Before(due) {
			return op.Done(), nil
		}
		err := c.Call(ctx, action, func() error {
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
