package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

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
)

// request is one call to AWS, with its retries.
type request struct {
	action string
	// ebs says that it goes to the EBS direct APIs, and block that it carries a block.
	ebs, block bool
	// staleCodes are the error codes that may only mean that an earlier change has not propagated yet.
	staleCodes []string
	// ambiguous is set once an attempt has failed in a way that leaves open whether it took effect.
	ambiguous bool
}

// do calls send, and retries transient errors.
func (r *region) do(ctx context.Context, q *request, send func(context.Context) error) error {
	action, timeout, responded := q.action+" in "+r.name, r.attemptTimeout, &r.ec2Responded
	if q.ebs {
		responded = &r.ebsResponded
	}
	if q.block { // many blocks share a link that may be slow
		timeout *= 5
	}
	var stale, unanswered int
	retryable := func(err error) bool {
		reply := job.APIError(err)
		switch {
		case reply.Code == "":
			unanswered++
			return responded.Load() || unanswered < connectAttempts
		case slices.Contains(q.staleCodes, reply.Code), r.refreshable && slices.Contains(expiredCodes, reply.Code):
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
			q.ambiguous = true
		}
		return err
	})
}

// ec2Method is a method of the EC2 client.
type ec2Method[In, Out any] = func(context.Context, *In, ...func(*ec2.Options)) (*Out, error)

// call is do for a method of the EC2 client.
func call[In, Out any](ctx context.Context, r *region, q *request, method ec2Method[In, Out], in *In) (out *Out, err error) {
	err = r.do(ctx, q, func(ctx context.Context) error {
		out, err = method(ctx, in)
		return err
	})
	return out, err
}

var errNotListed = errors.New("AWS does not list it")

func ignoreNotListed(err error) error {
	if errors.Is(err, errNotListed) {
		return nil
	}
	return err
}

// waitFor polls a resource until ready accepts it. get returns nil while the resource is not listed.
func waitFor[T any](ctx context.Context, r *region, what string, get func() (*T, error), ready func(*T) bool) (found *T, err error) {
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
			return false, fmt.Errorf("wait for %s in %s: %w", what, r.name, errNotListed)
		}
		return false, nil
	})
	return found, err
}

// anyState makes waitFor return as soon as the resource is listed.
func anyState[T any](*T) bool { return true }

// first returns the first result of a search, or nil.
func first[T any](results []T, err error) (*T, error) {
	if err != nil || len(results) == 0 {
		return nil, err
	}
	return &results[0], nil
}
