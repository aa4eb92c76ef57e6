package client

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// stuckOperation never ends, and asks to be polled again in a week.
type stuckOperation struct{ polls int }

func (*stuckOperation) Done() bool                   { return false }
func (*stuckOperation) result(context.Context) error { return nil }

func (o *stuckOperation) Poll(context.Context) (*http.Response, error) {
	o.polls++
	return &http.Response{Header: http.Header{"Retry-After": {"604800"}}, Body: http.NoBody}, nil
}

func TestRetryAfterDoesNotExtendTheOperationTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, op, start := &Client{Job: job.New(publish.Common{})}, &stuckOperation{}, time.Now()
		err := c.wait(t.Context(), "create it", op)
		if waited := time.Since(start); err == nil || op.polls != 1 || waited > OperationTimeout+time.Minute {
			t.Errorf("got %v after %v and %d polls", err, waited, op.polls)
		}
	})
}
