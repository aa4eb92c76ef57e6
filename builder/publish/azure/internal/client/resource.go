package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// State is what all of Resource Manager's resources have.
type State struct {
	Tags         map[string]*string
	Provisioning string
	// InUse, if set, says why another run may depend on the resource by now.
	InUse string
}

func (s *State) Succeeded() bool { return strings.EqualFold(s.Provisioning, "Succeeded") }

func (s *State) Failed() bool {
	return strings.EqualFold(s.Provisioning, "Failed") || strings.EqualFold(s.Provisioning, "Canceled")
}

func (s *State) Creating() bool { return strings.EqualFold(s.Provisioning, "Creating") }

func (s *State) Deleting() bool { return strings.EqualFold(s.Provisioning, "Deleting") }

func (s *State) Settled() bool { return s.Succeeded() || s.Failed() }

// Tag ignores the case of the key, as Azure does.
func Tag(tags map[string]*string, name string) string {
	for key, v := range tags {
		if strings.EqualFold(key, name) {
			return value(v)
		}
	}
	return ""
}

// Resource is one named resource, which may not exist.
type Resource struct {
	*Client
	// What is its kind and ID.
	What string
	Get  func(context.Context) (*State, error)
	// BeginPut creates it. If exists is set, it repairs what an earlier attempt of this run created.
	BeginPut func(ctx context.Context, exists bool) (Operation, error)
	// BeginDelete is nil for a resource that costs nothing and is never removed.
	BeginDelete Begin
	// BeforeDelete, if set, prepares the deletion. Its error matters only if the deletion fails too.
	BeforeDelete func(context.Context) error
	// Check, if set, rejects a resource with this name that this run did not create.
	Check func(*State) error
	// Temporary says that it is removed even if the run succeeds.
	Temporary bool
	// Slow says that its creation takes minutes, and is aborted by deleting it. The cleanup waits for any other creation.
	Slow bool
}

// Find returns the resource's state, or nil.
func (r *Resource) Find(ctx context.Context) (*State, error) {
	s, err := Fetch(ctx, r.Client, "read "+r.What, func() (*State, error) { return r.Get(ctx) })
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	return s, nil
}

// owns reports whether this run created the resource.
func (r *Resource) owns(s *State) bool { return s != nil && Tag(s.Tags, job.RunTag) == r.RunID }

// WaitUntilSettled is Find, once no operation on the resource is running.
func (r *Resource) WaitUntilSettled(ctx context.Context) (s *State, err error) {
	err = r.Wait(ctx, r.What+" to be ready", OperationTimeout, func() (bool, error) {
		s, err = r.Find(ctx)
		if s == nil {
			return true, err
		}
		if r.Check != nil && !r.owns(s) {
			if err := r.Check(s); err != nil {
				return true, err
			}
		}
		return s.Settled(), nil
	})
	return s, err
}

// Ensure creates the resource, or returns the state of one that this run did not create. A PUT would update whatever
// has that name, so every attempt reads first. That also finds the result of an attempt that lost its response.
func (r *Resource) Ensure(ctx context.Context) (existing *State, err error) {
	var sent, raced, readFailed bool
	isTransient := newRetryable()
	retryable := func(err error) bool {
		if readFailed { // the read has had retries of its own
			return false
		}
		return raced || job.APIError(err).Code == "ParentResourceNotFound" || isTransient(err)
	}
	err = r.Retry(ctx, "create "+r.What, retryable, func() error {
		s, err := r.WaitUntilSettled(ctx)
		switch {
		case err != nil:
			readFailed = true
			return err
		case s != nil && !r.owns(s):
			existing = s
			return nil
		case s != nil && s.Succeeded(), r.Would("create %s", r.What):
			return nil
		}
		if !sent {
			r.addCleanup()
			sent = true
		}
		err = r.runOnce(ctx, "create "+r.What, func(ctx context.Context) (Operation, error) { return r.BeginPut(ctx, s != nil) })
		raced = s == nil && r.lostRace(ctx, err)
		return err
	})
	return existing, err
}

// lostRace reports whether a PUT failed because another run created the resource first. A conflict may also be a quota.
func (r *Resource) lostRace(ctx context.Context, err error) bool {
	if status := job.APIError(err).Status; status != http.StatusConflict && status != http.StatusPreconditionFailed {
		return false
	}
	s, _ := r.Find(ctx)
	return s != nil
}

// Modify carries out the operation that decide returns for the resource's state, which is nil if it does not exist.
// Every attempt reads and decides anew, since the conflict that it retries may be another run's change.
// decide returns nil if there is nothing to do.
func (r *Resource) Modify(ctx context.Context, action string, decide func(*State) (Begin, error)) error {
	var sent bool
	isTransient := newRetryable()
	retryable := func(err error) bool { // a read has had retries of its own
		return sent && (isTransient(err) || job.APIError(err).Status == http.StatusPreconditionFailed)
	}
	return r.Retry(ctx, action, retryable, func() error {
		sent = false
		s, err := r.WaitUntilSettled(ctx)
		if err != nil {
			return err
		}
		start, err := decide(s)
		if start == nil || err != nil {
			return err
		}
		sent = true
		return r.runOnce(ctx, action, start)
	})
}

func (r *Resource) addCleanup() {
	switch {
	case r.Temporary:
		r.Always(r.What, r.deleteIfOwned)
	case r.BeginDelete != nil:
		r.OnFailure(r.What, r.deleteIfOwned)
	}
}

func (r *Resource) deleteIfOwned(ctx context.Context) error {
	s, err := r.Find(ctx)
	if !r.owns(s) {
		return err
	}
	if s.InUse != "" {
		return errors.New(s.InUse)
	}
	if !r.Slow && !s.Settled() {
		if _, err := r.WaitUntilSettled(ctx); err != nil {
			return err
		}
	}
	return r.Delete(ctx)
}

func (r *Resource) Delete(ctx context.Context) error {
	var prepareErr error
	if r.BeforeDelete != nil {
		prepareErr = r.BeforeDelete(ctx)
	}
	err := IgnoreNotFound(r.Run(ctx, "delete "+r.What, r.BeginDelete))
	if err != nil && prepareErr != nil {
		return fmt.Errorf("%w; before that: %w", err, prepareErr)
	}
	return err
}
