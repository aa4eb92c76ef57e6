package image

import (
	"context"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/internal/retry"
)

// imageTags returns a.tags as an AMI has them.
func (a *ami) imageTags(candidate bool) map[string]string {
	tags := map[string]string{}
	for key, v := range a.tags {
		if candidate && key != publish.DigestTag && key != publish.VersionTag {
			key = client.HeldPrefix + key
		}
		tags[key] = v
	}
	return tags
}

// hide deprecates a candidate, which ranks it last for a selector that matches its name.
func (a *ami) hide(ctx context.Context, t *target) (err error) {
	candidate := client.IsCandidate(t.image) || t.image == nil && a.candidate
	hidden := client.IsDeprecated(t.image) || !t.deprecateAt.IsZero()
	if !candidate || hidden || t.Would("deprecate the candidate in %s until it is promoted", t.Name) {
		return nil
	}
	t.deprecateAt, err = t.Deprecate(ctx, value(t.image.ImageId))
	return err
}

// deprecateCopy gives a copy that has just been started the state of its source.
func (a *ami) deprecateCopy(ctx context.Context, t *target, id string) (err error) {
	switch {
	case a.candidate:
		// If EC2 takes this while the copy is pending, it is never seen as current. Otherwise hide asks again.
		t.deprecateAt, err = t.DeprecateIn(ctx, id, client.RoundedLead)
		if client.IsBadRequest(err) {
			return nil
		}
	case a.retired:
		if _, err := t.waitForImage(ctx, id); err != nil {
			return err
		}
		_, err = t.Deprecate(ctx, id)
		if client.HasCode(err, client.Unauthorized) { // copying itself does not need the permission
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
