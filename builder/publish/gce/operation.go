package gce

import (
	"context"
	"fmt"
	"path"
	"time"

	"github.com/google/uuid"
	"google.golang.org/api/compute/v1"
)

// operationTimeout allows for the import of the largest disk.
const operationTimeout = 3 * time.Hour

// sender sends a request that starts an operation.
type sender func(ctx context.Context, requestID string) (*compute.Operation, error)

// guarded calls check before each attempt at a request, since retries can last for minutes.
func guarded(check func(context.Context) error, send sender) sender {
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
	send      sender
	requestID string
	op        *compute.Operation
	// sent says that GCE may have accepted the request with this ID, even if op is nil.
	sent bool
	// everSent says the same of any attempt, under any request ID.
	everSent bool
}

func (ch *change) done() bool      { return ch.op != nil && ch.op.Status == "DONE" }
func (ch *change) succeeded() bool { return ch.done() && ch.op.Error == nil }

// do sends a request and waits for its operation.
func (c *client) do(ctx context.Context, action string, send sender) error {
	return c.apply(ctx, &change{action: action, send: send})
}

// step is do with a task in the progress display. In a dry run it only adds action to the plan.
func (c *client) step(ctx context.Context, action string, send sender) error {
	if c.Would("%s", action) {
		return nil
	}
	return c.Task(action, func() error { return c.do(ctx, action, send) })
}

// apply is do for a caller that needs the change's state afterwards. A request ID returns its first
// operation even if that has failed, so only an operation that is known to have failed gets a new ID.
func (c *client) apply(ctx context.Context, ch *change) error {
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
func (c *client) resume(ctx context.Context, ch *change) (err error) {
	if ch.op == nil {
		if ch.op, err = fetch(ctx, c, ch.action, ch.attempt); err != nil {
			return err
		}
	}
	name, zone := ch.op.Name, ch.op.Zone
	return c.Wait(ctx, "the operation "+name, operationTimeout, func() (bool, error) {
		if ch.done() {
			return true, nil
		}
		op, err := fetch(ctx, c, "wait for GCE to "+ch.action, func(ctx context.Context) (*compute.Operation, error) {
			if zone == "" {
				return c.compute.GlobalOperations.Get(c.project, name).Context(ctx).Do()
			}
			return c.compute.ZoneOperations.Get(c.project, path.Base(zone), name).Context(ctx).Do()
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
	if !wasRejected(err) {
		ch.sent, ch.everSent = true, true
	}
	if err != nil {
		return nil, err
	}
	if op.Name == "" {
		return nil, fmt.Errorf("%w: it names no operation", errProtocol)
	}
	return op, nil
}
