package gce

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// An image or a machine is created with the run's ID in the label job.RunTag, and the first run to
// return it removes that label. A run that fails deletes only what still has its ID, and first
// changes that to abandoned. Labels change only with their latest fingerprint, so
// no resource is both returned by one run and deleted by another.
const abandoned = "abandoned"

const (
	// maxRounds limits how often a run starts over because the resource has changed.
	maxRounds = 10
	// consistencyAttempts is how many reads may miss a resource that was just created.
	consistencyAttempts = 5
)

// kind is what differs between an image and a machine.
type kind interface {
	// get returns nil if no resource has the name, and errNameTaken for one that this run would not have created.
	get(context.Context) (*state, error)
	// prepare readies what the resource is created from, and returns the request that creates it.
	prepare(ctx context.Context, labels map[string]string) (sender, error)
	setLabels(labels map[string]string, fingerprint string) sender
	// delete takes an ID, since another resource may have the name by then.
	delete(id string) sender
}

var errNameTaken = errors.New("choose another name, or delete it")

type state struct {
	id           uint64
	busy, failed bool
	labels       map[string]string
	fingerprint  string
}

// owner is a run's ID, abandoned, or "" once a run has returned the resource.
func (s *state) owner() string  { return s.labels[job.RunTag] }
func (s *state) unusable() bool { return s.failed || s.owner() == abandoned }

// resource creates one named resource, whatever earlier and parallel runs have done.
type resource struct {
	*client
	kind   kind
	what   string
	labels map[string]string
	insert change
	// cleanup is set once the resource may have been created.
	cleanup *job.Cleanup
}

// ensure returns once the resource is ready and has its labels.
func (r *resource) ensure(ctx context.Context) (existed bool, err error) {
	if r.DryRun {
		return r.plan(ctx)
	}
	for range maxRounds {
		var s *state
		s, err = r.waitUntilSettled(ctx)
		switch {
		case err != nil:
			return false, err
		case s == nil:
			err = r.create(ctx)
		case s.unusable():
			err = r.remove(ctx, s)
		default:
			err = r.relabel(ctx, s, r.finalLabels(s))
			if err == nil {
				return !r.insert.succeeded() && s.owner() != r.runID, nil
			}
		}
		// These two mean that a parallel run came first.
		if err != nil && status(err) != http.StatusConflict && status(err) != http.StatusPreconditionFailed {
			return false, err
		}
	}
	return false, errors.Join(fmt.Errorf("%s keeps failing, or something else keeps changing it", r.what), err)
}

func (r *resource) plan(ctx context.Context) (existed bool, err error) {
	s, err := r.kind.get(ctx)
	if err != nil {
		return false, err
	}
	if s != nil && !s.unusable() {
		if !maps.Equal(s.labels, r.finalLabels(s)) {
			r.Would("set the labels of %s", r.what)
		}
		return true, nil
	}
	if s != nil {
		r.Would("remove what an earlier run left of %s", r.what)
	}
	_, err = r.kind.prepare(ctx, r.labels)
	return false, err
}

// finalLabels are those with which the resource is returned.
func (r *resource) finalLabels(s *state) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, s.labels)
	maps.Copy(labels, r.labels)
	delete(labels, job.RunTag)
	return labels
}

// waitUntilSettled is get, once no operation on the resource is running.
func (r *resource) waitUntilSettled(ctx context.Context) (s *state, err error) {
	misses := 0
	err = r.Wait(ctx, r.what, operationTimeout, func() (bool, error) {
		s, err = r.kind.get(ctx)
		if s == nil {
			misses++
			return !r.insert.succeeded() || misses > consistencyAttempts, err
		}
		if s.busy {
			r.Log.Info("waiting for an operation on " + r.what)
		}
		return !s.busy, nil
	})
	return s, err
}

func (r *resource) create(ctx context.Context) error {
	send, err := r.kind.prepare(ctx, job.WithTag(r.labels, job.RunTag, r.runID))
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

func (r *resource) relabel(ctx context.Context, s *state, labels map[string]string) error {
	if maps.Equal(s.labels, labels) {
		return nil
	}
	return r.do(ctx, "label "+r.what, r.kind.setLabels(labels, s.fingerprint))
}

func (r *resource) remove(ctx context.Context, s *state) error {
	return ignoreNotFound(r.do(ctx, "delete "+r.what, r.kind.delete(strconv.FormatUint(s.id, 10))))
}

// removeIfOwned removes the resource if this run created it and no run has returned it.
func (r *resource) removeIfOwned(ctx context.Context) error {
	insertErr := r.finishInsert(ctx)
	for range maxRounds {
		s, err := r.waitUntilSettled(ctx)
		switch {
		case errors.Is(err, errNameTaken):
			return nil
		case err != nil:
			return err
		case s == nil:
			return insertErr
		case s.owner() == "" && r.insert.succeeded():
			return errors.New("it is complete, and another run may be using it")
		case s.owner() == abandoned, s.owner() == r.runID && s.failed:
			return r.remove(ctx, s)
		case s.owner() != r.runID:
			return nil
		}
		err = r.relabel(ctx, s, job.WithTag(s.labels, job.RunTag, abandoned))
		if status(err) == http.StatusPreconditionFailed {
			continue
		}
		if err != nil {
			return ignoreNotFound(err)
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
	if r.insert.op == nil && status(err) != 0 && !isRetryableResponse(err) { // GCE has rejected the request
		return nil
	}
	return err
}
