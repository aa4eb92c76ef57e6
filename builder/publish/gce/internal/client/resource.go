package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// Abandoned is a value of job.RunTag.
//
// An image or a machine is created with the run's ID in the label job.RunTag, and the first run to
// return it removes that label. A run that fails deletes only what still has its ID, and first
// changes that to Abandoned. Labels change only with their latest fingerprint, so
// no resource is both returned by one run and deleted by another.
const Abandoned = "abandoned"

const (
	// MaxRounds limits how often a run starts over because the resource has changed.
	MaxRounds = 10
	// ConsistencyAttempts is how many reads may miss a resource that was just created.
	ConsistencyAttempts = 5
)

// Kind is what differs between an image and a machine.
type Kind interface {
	// Get returns nil if no resource has the name, and ErrNameTaken for one that this run would not have created.
	Get(context.Context) (*State, error)
	// Prepare readies what the resource is created from, and returns the request that creates it.
	Prepare(ctx context.Context, labels map[string]string) (Sender, error)
	SetLabels(labels map[string]string, fingerprint string) Sender
	// Delete takes an ID, since another resource may have the name by then.
	Delete(id string) Sender
}

// ErrNameTaken ends the error for a name that another resource has.
var ErrNameTaken = errors.New("choose another name, or delete it")

// State is what Ensure needs to know of a resource.
type State struct {
	ID           uint64
	Busy, Failed bool
	Labels       map[string]string
	Fingerprint  string
}

// Owner is a run's ID, Abandoned, or "" once a run has returned the resource.
func (s *State) Owner() string { return s.Labels[job.RunTag] }

// Unusable reports a resource that the next run replaces.
func (s *State) Unusable() bool { return s.Failed || s.Owner() == Abandoned }

// resource creates one named resource, whatever earlier and parallel runs have done.
type resource struct {
	*Client
	kind   Kind
	what   string
	labels map[string]string
	insert change
	// cleanup is set once the resource may have been created.
	cleanup *job.Cleanup
}

// Ensure returns once a resource is ready and has these labels. what names it in messages.
func (c *Client) Ensure(ctx context.Context, kind Kind, what string, labels map[string]string) (existed bool, err error) {
	r := &resource{Client: c, kind: kind, what: what, labels: labels}
	return r.ensure(ctx)
}

func (r *resource) ensure(ctx context.Context) (existed bool, err error) {
	if r.DryRun {
		return r.plan(ctx)
	}
	for range MaxRounds {
		var s *State
		s, err = r.waitUntilSettled(ctx)
		switch {
		case err != nil:
			return false, err
		case s == nil:
			err = r.create(ctx)
		case s.Unusable():
			err = r.remove(ctx, s)
		default:
			err = r.relabel(ctx, s, r.finalLabels(s))
			if err == nil {
				return !r.insert.succeeded() && s.Owner() != r.RunID, nil
			}
		}
		// These two mean that a parallel run came first.
		if err != nil && Status(err) != http.StatusConflict && Status(err) != http.StatusPreconditionFailed {
			return false, err
		}
	}
	return false, errors.Join(fmt.Errorf("%s keeps failing, or something else keeps changing it", r.what), err)
}

func (r *resource) plan(ctx context.Context) (existed bool, err error) {
	s, err := r.kind.Get(ctx)
	if err != nil {
		return false, err
	}
	if s != nil && !s.Unusable() {
		if !maps.Equal(s.Labels, r.finalLabels(s)) {
			r.Would("set the labels of %s", r.what)
		}
		return true, nil
	}
	if s != nil {
		r.Would("remove what an earlier run left of %s", r.what)
	}
	_, err = r.kind.Prepare(ctx, r.labels)
	return false, err
}

// finalLabels are those with which the resource is returned.
func (r *resource) finalLabels(s *State) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, s.Labels)
	maps.Copy(labels, r.labels)
	delete(labels, job.RunTag)
	return labels
}

// waitUntilSettled is Kind.Get, once no operation on the resource is running.
func (r *resource) waitUntilSettled(ctx context.Context) (s *State, err error) {
	misses := 0
	err = r.Wait(ctx, r.what, OperationTimeout, func() (bool, error) {
		s, err = r.kind.Get(ctx)
		if s == nil {
			misses++
			return !r.insert.succeeded() || misses > ConsistencyAttempts, err
		}
		if s.Busy {
			r.Log.Info("waiting for an operation on " + r.what)
		}
		return !s.Busy, nil
	})
	return s, err
}

func (r *resource) create(ctx context.Context) error {
	send, err := r.kind.Prepare(ctx, job.WithTag(r.labels, job.RunTag, r.RunID))
	if err != nil {
		return err
	}
	r.insert = change{action: "create " + r.what, send: send}
	err = r.Task(r.insert.action, func() error { return r.apply(ctx, &r.insert) })
	if r.insert.everSent && r.cleanup == nil {
		r.cleanup = r.OnFailure(r.what, r.removeIfOwned)
	}
	return err
}

func (r *resource) relabel(ctx context.Context, s *State, labels map[string]string) error {
	if maps.Equal(s.Labels, labels) {
		return nil
	}
	return r.Do(ctx, "label "+r.what, r.kind.SetLabels(labels, s.Fingerprint))
}

func (r *resource) remove(ctx context.Context, s *State) error {
	return IgnoreNotFound(r.Do(ctx, "delete "+r.what, r.kind.Delete(strconv.FormatUint(s.ID, 10))))
}

// removeIfOwned removes the resource if this run created it and no run has returned it.
func (r *resource) removeIfOwned(ctx context.Context) error {
	insertErr := r.finishInsert(ctx)
	for range MaxRounds {
		s, err := r.waitUntilSettled(ctx)
		switch {
		case errors.Is(err, ErrNameTaken):
			return nil
		case err != nil:
			return err
		case s == nil:
			return insertErr
		case s.Owner() == "" && r.insert.succeeded():
			return errors.New("it is complete, and another run may be using it")
		case s.Owner() == Abandoned, s.Owner() == r.RunID && s.Failed:
			return r.remove(ctx, s)
		case s.Owner() != r.RunID:
			return nil
		}
		err = r.relabel(ctx, s, job.WithTag(s.Labels, job.RunTag, Abandoned))
		if Status(err) == http.StatusPreconditionFailed {
			continue
		}
		if err != nil {
			return IgnoreNotFound(err)
		}
		return r.remove(ctx, s)
	}
	return errors.New("something else keeps changing its labels")
}

// finishInsert waits for the insert, which cannot be cancelled, and returns an error if its outcome stays unknown.
// If the response was lost, sending the request again is the only reliable way to find the operation.
func (r *resource) finishInsert(ctx context.Context) error {
	if !r.insert.sent {
		return nil
	}
	err := r.resume(ctx, &r.insert)
	if r.insert.op == nil && Status(err) != 0 && !isRetryableResponse(err) { // GCE has rejected the request
		return nil
	}
	return err
}
