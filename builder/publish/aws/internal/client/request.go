package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const (
	// consistencyAttempts is how many times a resource is looked up before it counts as absent,
	// since AWS is only eventually consistent. By default that takes about a minute.
	consistencyAttempts = 8
	// connectAttempts limits the attempts at an endpoint that has never responded.
	connectAttempts = 4
	// waitTimeout bounds the wait for a resource that AWS reports as pending.
	waitTimeout = 12 * time.Hour
	// pageSize is the most that every list of AMIs, snapshots and instances accepts.
	pageSize int32 = 1000
)

// Request is one call to AWS, with its retries.
type Request struct {
	Action string
	// EBS says that it goes to the EBS direct APIs, and Block that it carries a block.
	EBS, Block bool
	// SSM says that it goes to Systems Manager.
	SSM bool
	// StaleCodes are the error codes that may only mean that an earlier change has not propagated yet.
	StaleCodes []string
	// Ambiguous is set once an attempt has failed in a way that leaves open whether it took effect.
	Ambiguous bool
}

// Do calls send, and retries transient errors.
func (r *Region) Do(ctx context.Context, q *Request, send func(context.Context) error) error {
	action, timeout, responded := q.Action+" in "+r.Name, r.AttemptTimeout, &r.ec2Responded
	if q.EBS {
		responded = &r.ebsResponded
	}
	if q.SSM {
		responded = &r.ssmResponded
	}
	if q.Block { // many blocks share a link that may be slow
		timeout *= 5
	}
	var stale, unanswered int
	retryable := func(err error) bool {
		reply := job.APIError(err)
		switch {
		case reply.Code == "":
			unanswered++
			return responded.Load() || unanswered < connectAttempts
		case slices.Contains(q.StaleCodes, reply.Code), r.refreshable && slices.Contains(expiredCodes, reply.Code):
			stale++
			return stale < consistencyAttempts
		}
		return isBusy(reply) || reply.Status >= 500
	}
	return r.Retry(ctx, action, retryable, func() error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		err := convertError(action, send(ctx))
		if err == nil || job.APIError(err).Code != "" {
			responded.Store(true)
		}
		if isAmbiguous(err) {
			q.Ambiguous = true
		}
		return err
	})
}

// sdkMethod is a method of a service's client.
type sdkMethod[In, Out, Options any] = func(context.Context, *In, ...func(*Options)) (*Out, error)

// Call is Do for a method of a client.
func Call[In, Out, O any](ctx context.Context, r *Region, q *Request, method sdkMethod[In, Out, O], in *In) (out *Out, err error) {
	err = r.Do(ctx, q, func(ctx context.Context) error {
		out, err = method(ctx, in)
		return err
	})
	return out, err
}

// AllPages gathers a list. page gets nil and then each token that it has returned. A page may be empty and still have a token.
func AllPages[T any](page func(token *string) (items []T, next *string, err error)) (all []T, err error) {
	var token *string
	for {
		items, next, err := page(token)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if Value(next) == "" {
			return all, nil
		}
		token = next
	}
}

// maxResults is nil for a request that names IDs, which EC2 does not page.
func maxResults(ids []string) *int32 {
	if len(ids) > 0 {
		return nil
	}
	return new(pageSize)
}

// ErrNotListed is the error of WaitFor for a resource that does not appear.
var ErrNotListed = errors.New("AWS does not list it")

func IgnoreNotListed(err error) error {
	if errors.Is(err, ErrNotListed) {
		return nil
	}
	return err
}

// WaitFor polls a resource until ready accepts it. get returns nil while the resource is not listed.
func WaitFor[T any](ctx context.Context, r *Region, what string, get func() (*T, error), ready func(*T) bool) (found *T, err error) {
	misses := 0
	err = r.Wait(ctx, what, waitTimeout, func() (bool, error) {
		found, err = get()
		if err != nil {
			return false, err
		}
		if found != nil {
			return ready(found), nil
		}
		misses++
		if misses == consistencyAttempts {
			return false, fmt.Errorf("wait for %s in %s: %w", what, r.Name, ErrNotListed)
		}
		return false, nil
	})
	return found, err
}

// AnyState makes WaitFor return as soon as the resource is listed.
func AnyState[T any](*T) bool { return true }

// First returns the first result of a search, or nil.
func First[T any](results []T, err error) (*T, error) {
	if err != nil || len(results) == 0 {
		return nil, err
	}
	return &results[0], nil
}
