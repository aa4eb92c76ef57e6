package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/safeurl"
)

// RetryPolicy limits the retries of one source. A zero field takes its default.
type RetryPolicy struct {
	// Attempts is how many attempts in a row may fail without making progress (5).
	Attempts int
	// InitialDelay follows the first failure (500 ms), and doubles up to MaxDelay (a
	// minute). A server that asks for more than MaxDelay is not retried.
	InitialDelay, MaxDelay time.Duration
	// Stall is how long a server may send nothing (a minute).
	Stall time.Duration
}

func (p RetryPolicy) withDefaults() RetryPolicy {
	return RetryPolicy{
		Attempts:     cmp.Or(p.Attempts, 5),
		InitialDelay: cmp.Or(p.InitialDelay, 500*time.Millisecond),
		MaxDelay:     cmp.Or(p.MaxDelay, time.Minute),
		Stall:        cmp.Or(p.Stall, time.Minute),
	}
}

// retryPolicy returns the policy for one source.
func (c *Client) retryPolicy(s Source) retry.Policy {
	p := c.opts.Retry
	return retry.Policy{
		Backoff:       retry.Backoff{Initial: p.InitialDelay, Max: p.MaxDelay},
		Attempts:      p.Attempts,
		MaxRetryAfter: p.MaxDelay,
		Retryable:     retryable,
		OnRetry: func(err error, delay time.Duration) {
			c.opts.Log.Info("retrying", "source", s.Label, "in", delay.Round(time.Millisecond), "error", safeurl.Error(err).Error())
		},
	}
}

// retryable reports whether a retry could succeed, and how long the server wants us to wait first.
func retryable(err error) (wait time.Duration, ok bool) {
	if status, ok := errors.AsType[*StatusError](err); ok {
		code := status.Code
		return status.RetryAfter, code == http.StatusRequestTimeout || code == http.StatusTooManyRequests ||
			code >= http.StatusInternalServerError && code != http.StatusNotImplemented
	}
	return 0, errors.As(err, new(transient))
}

// IsTransient reports whether a download failed because its server is down or overloaded, and not because of the file.
func IsTransient(err error) bool {
	_, ok := retryable(err)
	return ok
}

// transient is a failure of the network that may not happen again.
type transient struct{ error }

func (e transient) Unwrap() error { return e.error }

// networkError marks a connection error as transient, except for an unknown host and TLS errors.
func networkError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	var dns *net.DNSError
	if errors.As(err, &dns) && dns.IsNotFound ||
		errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) {
		return err
	}
	return transient{err}
}
