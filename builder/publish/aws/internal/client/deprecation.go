package client

import (
	"context"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// EC2 rounds a deprecation's time to the nearest minute, and rejects one in the past. These are how far ahead to ask for it.
const (
	shortLead = 5 * time.Second
	// RoundedLead is in the future even if it is rounded down.
	RoundedLead = 35 * time.Second
	// skewedLead is in the future even if the local clock is as slow as a signature allows.
	skewedLead = 6 * time.Minute
)

// IsDeprecated counts a deprecation that is about to take effect, but not one that someone has set for a later day.
func IsDeprecated(image *types.Image) bool {
	at, err := time.Parse(time.RFC3339, Value(Value(image).DeprecationTime))
	return err == nil && time.Until(at) < skewedLead+time.Minute
}

func IsBadRequest(err error) bool { return job.APIError(err).Status == http.StatusBadRequest }

// Deprecate deprecates an AMI as soon as EC2 allows, and returns when that is.
func (r *Region) Deprecate(ctx context.Context, id string) (at time.Time, err error) {
	for _, lead := range []time.Duration{shortLead, RoundedLead, skewedLead} {
		at, err = r.DeprecateIn(ctx, id, lead)
		if !IsBadRequest(err) || HasCode(err, ImageNotFound) {
			break
		}
	}
	return at, err
}

// DeprecateIn returns the zero time if it fails.
func (r *Region) DeprecateIn(ctx context.Context, id string, lead time.Duration) (time.Time, error) {
	var at time.Time
	err := r.Do(ctx, &Request{Action: "deprecate " + id, StaleCodes: []string{ImageNotFound}}, func(ctx context.Context) error {
		at = time.Now().Add(lead).Truncate(time.Second)
		_, err := r.EC2.EnableImageDeprecation(ctx, &ec2.EnableImageDeprecationInput{ImageId: &id, DeprecateAt: &at})
		return err
	})
	if err != nil {
		return time.Time{}, err
	}
	return at.Round(time.Minute), nil
}
