package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// Patience bounds the effort that is spent on one source. A zero field takes its default.
type Patience struct {
	// Attempts is how many tries in a row may fail without getting further (5).
	Attempts int
	// FirstWait follows the first failure (500 ms), and doubles up to MaxWait (a
	// minute). A server that asks for more than MaxWait is given up on.
	FirstWait, MaxWait time.Duration
	// Stall is how long a server may send nothing (a minute).
	Stall time.Duration
}

func (p Patience) withDefaults() Patience {
	return Patience{
		Attempts:  cmp.Or(p.Attempts, 5),
		FirstWait: cmp.Or(p.FirstWait, 500*time.Millisecond),
		MaxWait:   cmp.Or(p.MaxWait, time.Minute),
		Stall:     cmp.Or(p.Stall, time.Minute),
	}
}

// retry calls try until it succeeds, fails for good or has used up its
// attempts. A try that got further than any before it starts the count anew.
func (c *Client) retry(ctx context.Context, label string, try func() (further bool, err error)) error {
	p := c.opts.Patience
	failed, backoff := 0, p.FirstWait
	for {
		further, err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		asked, ok := mayPass(err)
		if !ok {
			return err
		}
		if further {
			failed, backoff = 0, p.FirstWait
		}
		if failed++; failed >= p.Attempts && !further {
			return fmt.Errorf("%w (gave up after %d attempts)", err, failed)
		}
		if asked > p.MaxWait {
			return fmt.Errorf("%w (the server asks to try again in %s)", err, asked.Round(time.Second))
		}
		// Jitter keeps a group of machines that started together from coming back together.
		wait := max(asked, backoff-rand.N(backoff/4+1))
		c.opts.Log.Info("trying again", "source", label, "in", wait.Round(time.Millisecond), "error", safeurl.Error(err).Error())
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait):
		}
		backoff = min(2*backoff, p.MaxWait)
	}
}

// mayPass says whether trying again could help, and how long the server wants us to wait first.
func mayPass(err error) (wait time.Duration, ok bool) {
	var status *StatusError
	if errors.As(err, &status) {
		code := status.Code
		return status.RetryAfter, code == http.StatusRequestTimeout || code == http.StatusTooManyRequests ||
			code >= http.StatusInternalServerError && code != http.StatusNotImplemented
	}
	return 0, errors.As(err, new(transient))
}

// IsTransient reports whether a download failed because its server is down or overloaded, and not because of the file.
func IsTransient(err error) bool {
	_, ok := mayPass(err)
	return ok
}

// transient is a failure of the network that may not happen again.
type transient struct{ error }

func (e transient) Unwrap() error { return e.error }

// networkError takes every failure of a connection as transient, but for the few that are plainly not.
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
