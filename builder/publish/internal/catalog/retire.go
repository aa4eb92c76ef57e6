package catalog

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// maxPlanAge is how long Retire acts on what it has read. Someone may launch or promote an image while it works.
const maxPlanAge = 10 * time.Second

// Retire implements publish.Catalog. It changes an image only if both the confirmed plan and a recent one say so.
func Retire(ctx context.Context, j *job.Job, cloud string, store Store, o publish.RetireOptions) (*publish.Retirement, error) {
	if err := validateRetire(o); err != nil {
		return nil, err
	}
	r := &retirer{Job: j, store: store, o: o}
	if err := r.refresh(ctx); err != nil {
		return nil, err
	}
	result := &publish.Retirement{Cloud: cloud, Images: slices.Clone(r.recent)}
	if j.DryRun || !slices.ContainsFunc(result.Images, func(d publish.Decision) bool { return d.Action != publish.Keep }) {
		return result, nil
	}
	if o.Confirm != nil {
		if err := o.Confirm(ctx, result); err != nil {
			return nil, err
		}
		r.readAt = time.Time{}
	}
	var failures []error
	for i := range slices.Backward(result.Images) {
		err := r.apply(ctx, &result.Images[i])
		failures = append(failures, err)
		// A lock on one image must not keep the others alive for ever, but an outage ends the run.
		if err != nil && !isRefusal(err) {
			break
		}
	}
	return result, errors.Join(failures...)
}

func validateRetire(o publish.RetireOptions) error {
	switch {
	case o.Keep < 0:
		return validate.Errorf("Keep", "the number of images to keep cannot be negative")
	case o.OlderThan < 0:
		return validate.Errorf("OlderThan", "the age cannot be negative")
	case o.DeleteShared && !o.Delete:
		return validate.Errorf("Delete", "shared images can be deleted only along with the others")
	}
	return validate.Common(o.Common)
}

type retirer struct {
	*job.Job
	store Store
	o     publish.RetireOptions
	// recent is the plan for the cloud as it was at readAt.
	recent []publish.Decision
	readAt time.Time
}

func (r *retirer) refresh(ctx context.Context) error {
	listing, err := List(ctx, "", r.store, publish.ListOptions{Family: r.o.Family, Usage: true})
	if err != nil {
		return err
	}
	r.readAt = time.Now()
	r.recent = plan(listing.Images, r.o, r.readAt)
	return nil
}

// apply carries out a confirmed decision, or changes it to Keep if it no longer holds.
func (r *retirer) apply(ctx context.Context, d *publish.Decision) error {
	if d.Action == publish.Keep {
		return nil
	}
	if time.Since(r.readAt) > maxPlanAge {
		if err := r.refresh(ctx); err != nil {
			return staleError{err}
		}
	}
	i := slices.IndexFunc(r.recent, func(other publish.Decision) bool { return other.ID == d.ID })
	if i < 0 {
		d.Action, d.Reason = publish.Keep, "gone already"
		return nil
	}
	recent := r.recent[i]
	if recent.Action != d.Action {
		d.Action, d.Reason = publish.Keep, "changed since the plan"
		if recent.Reason != "" {
			d.Reason += ": " + recent.Reason
		}
		return nil
	}
	change := r.store.Deprecate
	if d.Action == publish.Delete {
		change = r.store.Delete
	}
	name := fmt.Sprintf("%s %s", d.Action, d.Name)
	if err := r.Task(name, func() error { return change(ctx, recent.Image) }); err != nil {
		return fmt.Errorf("%s: %w", d.Name, err)
	}
	d.Done = true
	return nil
}

// staleError is a failure to read the cloud again, after which no image is safe to change.
type staleError struct{ error }

func (e staleError) Unwrap() error { return e.error }

// isRefusal reports whether the cloud has turned down a change to one image.
func isRefusal(err error) bool {
	status := job.APIError(err).Status
	return status/100 == 4 && status != http.StatusTooManyRequests && !errors.As(err, new(staleError))
}
