package image

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// waitForImage waits until an AMI can be launched.
func (r *region) waitForImage(ctx context.Context, id string) (*types.Image, error) {
	image, err := client.WaitFor(ctx, r.Region, "the AMI "+id, func() (*types.Image, error) { return r.ImageByID(ctx, id) },
		func(i *types.Image) bool { return !client.IsPending(i) })
	if err != nil {
		return nil, err
	}
	if image.State != types.ImageStateAvailable {
		return nil, &publish.APIError{
			Action: "wait for the AMI " + id + " in " + r.Name, Code: string(image.State),
			Message: cmp.Or(value(value(image.StateReason).Message), "AWS gives no reason"),
		}
	}
	return image, nil
}

// imageResource describes an AMI that is about to be created. A copy comes with a snapshot of its own.
func (r *region) imageResource(name string, isCopy bool) *client.Resource {
	res := &client.Resource{Kind: "the AMI", Name: name}
	res.Find = func(ctx context.Context) (*string, error) {
		image, err := client.First(r.AccountImages(ctx, client.TagFilter(job.RunTag, r.RunID)))
		return value(image).ImageId, err
	}
	res.Remove = func(ctx context.Context, id string) error {
		image, err := client.WaitFor(ctx, r.Region, "the AMI "+id, func() (*types.Image, error) { return r.ImageByID(ctx, id) }, client.AnyState)
		if err != nil || r.KeepIfAdopted(id, image.Tags) {
			return err
		}
		if !isCopy {
			return r.Deregister(ctx, id)
		}
		snapshot := cmp.Or(client.RootSnapshot(image), "tagged "+job.RunTag+"="+r.RunID)
		res.Cleanup.Rename(fmt.Sprintf("the AMI %s and its snapshot %s in %s", id, snapshot, r.Name))
		return r.deleteImageAndSnapshot(ctx, image)
	}
	return res
}

func (r *region) deleteImageAndSnapshot(ctx context.Context, image *types.Image) error {
	id := value(image.ImageId)
	if err := r.Deregister(ctx, id); err != nil {
		return err
	}
	if snapshot := client.RootSnapshot(image); snapshot != "" {
		return r.DeleteSnapshot(ctx, snapshot)
	}
	// A pending copy does not name its snapshot yet. Only this run's can be found by its tag.
	if !r.Owns(image.Tags) {
		return nil
	}
	find := func() (*string, error) { return r.runSnapshot(ctx) }
	snapshot, err := client.WaitFor(ctx, r.Region, "the snapshot of "+id, find, client.AnyState)
	if err != nil {
		return client.IgnoreNotListed(err)
	}
	return r.DeleteSnapshot(ctx, *snapshot)
}
