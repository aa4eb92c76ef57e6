package client

import (
	"context"
	"fmt"
	"path"
	"time"

	"github.com/google/uuid"
	"google.golang.org/api/compute/v1"
)

// OperationTimeout allows for the import of the largest disk.
const OperationTimeout = 3 * time.Hour

// Sender sends a request that starts an operation.
type Sender func(ctx context.Context, requestID string) (*compute.Operation, error)

// Guarded calls check before each attempt at a request, since retries can last for minutes.
func Guarded(check func(context.Context) error, send Sender) Sender {
	return func(ctx context.Context, requestID string) (*compute.Operation, error) {
		if err := check(ctx); err != nil {
			return nil, err
		}
		return send(ctx, requestID)
	}
}

// change is a request and the state of its operation.
type change struct {
	action    string
	send      Sender
	requestID string
	op        *compute.Operation
	// sent says that GCE may have accepted the request with this ID, even if op is nil.
	sent bool
	// everSent says the same of any attempt, under any request ID.
	everSent bool
}

func (ch *change) done() bool      { return ch.op != nil && ch.op.Status == "DONE" }
func (ch *change) succeeded() bool { return ch.done() && ch.op.Error == nil }

// Do sends a request and waits for its operation.
func (c *Client) Do(ctx context.Context, action string, send Sender) error {
	return c.apply(ctx, &change{action: action, send: send})
}

// Step is Do with a task in the progress display. In a dry run it only adds action to the plan.
func (c *Client) Step(ctx context.Context, action string, send Sender) error {
	if c.Would("%s", action) {
		return nil
	}
	return c.Task(action, func() error { return c.Do(ctx, action, send) })
}

// Await waits for an operation that something else has started, whatever its outcome.
func (c *Client) Await(ctx context.Context, action string, op *compute.Operation) error {
	return c.resume(ctx, &change{action: action, op: op})
}

// apply is Do for a caller that needs the change's state afterwards. A request ID returns its first
// operation even if that has failed, so only an operation that is known to have failed gets a new ID.
func (c *Client) apply(ctx context.Context, ch *change) error {
	retryable := func(err error) bool { return ch.done() && isRetryableOperation(err) }
	return c.Retry(ctx, ch.action, retryable, func() error {
		ch.requestID, ch.op, ch.sent = uuid.NewString(), nil, false
		if err := c.resume(ctx, ch); err != nil {
			return err
		}
		return operationError(ch.action, ch.op)
	})
}

// resume takes a change from its current state to the end of its operation.
func (c *Client) resume(ctx context.Context, ch *change) (err error) {
	if ch.op == nil {
		if ch.op, err = Fetch(ctx, c, ch.action, ch.attempt); err != nil {
			return err
		}
	}
	name, zone := ch.op.Name, ch.op.Zone
	return c.Wait(ctx, "the operation "+name, OperationTimeout, func() (bool, error) {
		if ch.done() {
			return true, nil
		}
		op, err := Fetch(ctx, c, "wait for GCE to "+ch.action, func(ctx context.Context) (*compute.Operation, error) {
			if zone == "" {
				return c.Compute.GlobalOperations.Get(c.Project, name).Context(ctx).Do()
			}
			return c.Compute.ZoneOperations.Get(c.Project, path.Base(zone), name).Context(ctx).Do()
		})
		if err != nil {
			return false, err
		}
		ch.op = op
		return ch.done(), nil
	})
}

func (ch *change) attempt(ctx context.Context) (*compute.Operation, error) {
	op, err := ch.send(ctx, ch.requestID)
	if !WasRejected(err) {
		ch.sent, ch.everSent = true, true
	}
	if err != nil {
		return nil, err
	}
	if op.Name == "" {
		return nil, fmt.Errorf("%w: it names no operation", ErrProtocol)
	}
	return op, nil
}
