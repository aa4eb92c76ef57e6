package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// state is what all of Resource Manager's resources have.
type state struct {
	tags         map[string]*string
	provisioning string
	// inUse, if set, says why another run may depend on the resource by now.
	inUse string
}

func (s *state) succeeded() bool { return strings.EqualFold(s.provisioning, "Succeeded") }

func (s *state) failed() bool {
	return strings.EqualFold(s.provisioning, "Failed") || strings.EqualFold(s.provisioning, "Canceled")
}

func (s *state) creating() bool { return strings.EqualFold(s.provisioning, "Creating") }

func (s *state) deleting() bool { return strings.EqualFold(s.provisioning, "Deleting") }

func (s *state) settled() bool { return s.succeeded() || s.failed() }

// tag ignores the case of the key, as Azure does.
func tag(tags map[string]*string, name string) string {
	for key, v := range tags {
		if strings.EqualFold(key, name) {
			return value(v)
		}
	}
	return ""
}

// resource is one named resource, which may not exist.
type resource struct {
	*client
	// what is its kind and ID.
	what string
	get  func(context.Context) (*state, error)
	// beginPut creates it. If exists is set, it repairs what an earlier attempt of this run created.
	beginPut func(ctx context.Context, exists bool) (operation, error)
	// beginDelete is nil for a resource that costs nothing and is never removed.
	beginDelete begin
	// beforeDelete, if set, prepares the deletion. Its error matters only if the deletion fails too.
	beforeDelete func(context.Context) error
	// check, if set, rejects a resource with this name that this run did not create.
	check func(*state) error
	// temporary says that it is removed even if the run succeeds.
	temporary bool
	// slow says that its creation takes minutes, and is aborted by deleting it. The cleanup waits for any other creation.
	slow bool
}

// find returns the resource's state, or nil.
func (r *resource) find(ctx context.Context) (*state, error) {
	s, err := fetch(ctx, r.client, "read "+r.what, func() (*state, error) { return r.get(ctx) })
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return s, nil
}

// owns reports whether this run created the resource.
func (r *resource) owns(s *state) bool { return s != nil && tag(s.tags, job.RunTag) == r.runID }

// waitUntilSettled is find, once no operation on the resource is running.
func (r *resource) waitUntilSettled(ctx context.Context) (s *state, err error) {
	err = r.Wait(ctx, r.what+" to be ready", operationTimeout, func() (bool, error) {
		s, err = r.find(ctx)
		if s == nil {
			return true, err
		}
		if r.check != nil && !r.owns(s) {
			if err := r.check(s); err != nil {
				return true, err
			}
		}
		return s.settled(), nil
	})
	return s, err
}

// ensure creates the resource, or returns the state of one that this run did not create. A PUT would update whatever
// has that name, so every attempt reads first. That also finds the result of an attempt that lost its response.
func (r *resource) ensure(ctx context.Context) (existing *state, err error) {
	var sent, raced, readFailed bool
	isTransient := newRetryable()
	retryable := func(err error) bool {
		if readFailed { // the read has had retries of its own
			return false
		}
		return raced || job.APIError(err).Code == "ParentResourceNotFound" || isTransient(err)
	}
	err = r.Retry(ctx, "create "+r.what, retryable, func() error {
		s, err := r.waitUntilSettled(ctx)
		switch {
		case err != nil:
			readFailed = true
			return err
		case s != nil && !r.owns(s):
			existing = s
			return nil
		case s != nil && s.succeeded(), r.Would("create %s", r.what):
			return nil
		}
		if !sent {
			r.addCleanup()
			sent = true
		}
		err = r.runOnce(ctx, "create "+r.what, func(ctx context.Context) (operation, error) { return r.beginPut(ctx, s != nil) })
		raced = s == nil && r.lostRace(ctx, err)
		return err
	})
	return existing, err
}

// lostRace reports whether a PUT failed because another run created the resource first. A conflict may also be a quota.
func (r *resource) lostRace(ctx context.Context, err error) bool {
	if status := job.APIError(err).Status; status != http.StatusConflict && status != http.StatusPreconditionFailed {
		return false
	}
	s, _ := r.find(ctx)
	return s != nil
}

// modify carries out the operation that decide returns for the resource's state, which is nil if it does not exist.
// Every attempt reads and decides anew, since the conflict that it retries may be another run's change.
// decide returns nil if there is nothing to do.
func (r *resource) modify(ctx context.Context, action string, decide func(*state) (begin, error)) error {
	var sent bool
	isTransient := newRetryable()
	retryable := func(err error) bool { // a read has had retries of its own
		return sent && (isTransient(err) || job.APIError(err).Status == http.StatusPreconditionFailed)
	}
	return r.Retry(ctx, action, retryable, func() error {
		sent = false
		s, err := r.waitUntilSettled(ctx)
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

func (r *resource) addCleanup() {
	switch {
	case r.temporary:
		r.Always(r.what, r.deleteIfOwned)
	case r.beginDelete != nil:
		r.OnFailure(r.what, r.deleteIfOwned)
	}
}

func (r *resource) deleteIfOwned(ctx context.Context) error {
	s, err := r.find(ctx)
	if !r.owns(s) {
		return err
	}
	if s.inUse != "" {
		return errors.New(s.inUse)
	}
	if !r.slow && !s.settled() {
		if _, err := r.waitUntilSettled(ctx); err != nil {
			return err
		}
	}
	return r.delete(ctx)
}

func (r *resource) delete(ctx context.Context) error {
	var prepareErr error
	if r.beforeDelete != nil {
		prepareErr = r.beforeDelete(ctx)
	}
	err := ignoreNotFound(r.run(ctx, "delete "+r.what, r.beginDelete))
	if err != nil && prepareErr != nil {
		return fmt.Errorf("%w; before that: %w", err, prepareErr)
	}
	return err
}
