package aws

import (
	"context"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/retry"
)

// EC2 rounds a deprecation's time to the nearest minute, and rejects one in the past. These are how far ahead to ask for it.
const (
	shortLead = 5 * time.Second
	// roundedLead is in the future even if it is rounded down.
	roundedLead = 35 * time.Second
	// skewedLead is in the future even if the local clock is as slow as a signature allows.
	skewedLead = 6 * time.Minute
)

// isDeprecated counts a deprecation that is about to take effect, but not one that someone has set for a later day.
func isDeprecated(image *types.Image) bool {
	at, err := time.Parse(time.RFC3339, value(value(image).DeprecationTime))
	return err == nil && time.Until(at) < skewedLead+time.Minute
}

func isBadRequest(err error) bool { return job.APIError(err).Status == http.StatusBadRequest }

// deprecate deprecates an AMI as soon as EC2 allows, and returns when that is.
func (r *region) deprecate(ctx context.Context, id string) (at time.Time, err error) {
	for _, lead := range []time.Duration{shortLead, roundedLead, skewedLead} {
		at, err = r.deprecateIn(ctx, id, lead)
		if !isBadRequest(err) || hasCode(err, imageNotFound) {
			break
		}
	}
	return at, err
}

// deprecateIn returns the zero time if it fails.
func (r *region) deprecateIn(ctx context.Context, id string, lead time.Duration) (time.Time, error) {
	var at time.Time
	err := r.do(ctx, &request{action: "deprecate " + id, staleCodes: []string{imageNotFound}}, func(ctx context.Context) error {
		at = time.Now().Add(lead).Truncate(time.Second)
		_, err := r.ec2.EnableImageDeprecation(ctx, &ec2.EnableImageDeprecationInput{ImageId: &id, DeprecateAt: &at})
		return err
	})
	if err != nil {
		return time.Time{}, err
	}
	return at.Round(time.Minute), nil
}

func (r *region) undeprecate(ctx context.Context, image *types.Image) error {
	id := value(image.ImageId)
	if !isDeprecated(image) || r.Would("cancel the deprecation of %s in %s", id, r.name) {
		return nil
	}
	q := &request{action: "cancel the deprecation of " + id}
	_, err := call(ctx, r, q, r.ec2.DisableImageDeprecation, &ec2.DisableImageDeprecationInput{ImageId: &id})
	return err
}

// deprecateCopy gives a copy that has just been started the state of its source.
func (a *ami) deprecateCopy(ctx context.Context, t *target, id string) (err error) {
	switch {
	case a.candidate:
		// If EC2 takes this while the copy is pending, it is never seen as current. Otherwise hide asks again.
		t.deprecateAt, err = t.deprecateIn(ctx, id, roundedLead)
		if isBadRequest(err) {
			return nil
		}
	case a.retired:
		if _, err := t.waitForImage(ctx, id); err != nil {
			return err
		}
		_, err = t.deprecate(ctx, id)
		if hasCode(err, unauthorized) { // copying itself does not need the permission
			t.Log.Warn("the AMI is deprecated, but its new copy is not", "id", id, "error", err)
			return nil
		}
	}
	return err
}

// awaitDeprecation keeps other accounts from seeing a candidate as current. It waits for at most 90 seconds by default.
func (t *target) awaitDeprecation(ctx context.Context) error {
	return retry.Sleep(ctx, min(time.Until(t.deprecateAt), 90*t.RetryWait))
}
