package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

func (r *region) images(ctx context.Context, in *ec2.DescribeImagesInput) ([]types.Image, error) {
	in.IncludeDeprecated, in.IncludeDisabled, in.MaxResults = new(true), new(true), maxResults(in.ImageIds)
	images, err := allPages(func(token *string) ([]types.Image, *string, error) {
		in.NextToken = token
		out, err := call(ctx, r, &request{action: "look for AMIs"}, r.ec2.DescribeImages, in)
		return value(out).Images, value(out).NextToken, err
	})
	if err != nil {
		return nil, ignore(err, imageNotFound, imageUnavailable)
	}
	return slices.DeleteFunc(images, func(i types.Image) bool { return i.State == types.ImageStateDeregistered }), nil
}

// accountImages lists the account's own AMIs, the oldest first.
func (r *region) accountImages(ctx context.Context, filters []types.Filter) ([]types.Image, error) {
	images, err := r.images(ctx, &ec2.DescribeImagesInput{Owners: []string{"self"}, Filters: filters})
	slices.SortFunc(images, func(a, b types.Image) int {
		return cmp.Or(cmp.Compare(value(a.CreationDate), value(b.CreationDate)), cmp.Compare(value(a.ImageId), value(b.ImageId)))
	})
	return images, err
}

// imagesOn lists the account's AMIs that use a snapshot.
func (r *region) imagesOn(ctx context.Context, snapshotID string) ([]types.Image, error) {
	return r.accountImages(ctx, filter("block-device-mapping.snapshot-id", snapshotID))
}

// imageByID returns nil if there is none.
func (r *region) imageByID(ctx context.Context, id string) (*types.Image, error) {
	return first(r.images(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}}))
}

// rootDisk is the zero value if image is nil.
func rootDisk(image *types.Image) types.EbsBlockDevice {
	for _, m := range value(image).BlockDeviceMappings {
		if value(m.DeviceName) == value(image.RootDeviceName) {
			return value(m.Ebs)
		}
	}
	return types.EbsBlockDevice{}
}

func rootGiB(image *types.Image) int         { return int(value(rootDisk(image).VolumeSize)) }
func rootSnapshot(image *types.Image) string { return value(rootDisk(image).SnapshotId) }

func isPending(i *types.Image) bool {
	return i.State == types.ImageStatePending || i.State == types.ImageStateTransient
}

// waitForImage waits until an AMI can be launched.
func (r *region) waitForImage(ctx context.Context, id string) (*types.Image, error) {
	image, err := waitFor(ctx, r, "the AMI "+id, func() (*types.Image, error) { return r.imageByID(ctx, id) },
		func(i *types.Image) bool { return !isPending(i) })
	if err != nil {
		return nil, err
	}
	if image.State != types.ImageStateAvailable {
		return nil, &publish.APIError{
			Action: "wait for the AMI " + id + " in " + r.name, Code: string(image.State),
			Message: cmp.Or(value(value(image.StateReason).Message), "AWS gives no reason"),
		}
	}
	return image, nil
}

// imageResource describes an AMI that is about to be created. A copy comes with a snapshot of its own.
func (r *region) imageResource(name string, isCopy bool) *resource {
	res := &resource{kind: "the AMI", name: name}
	res.find = func(ctx context.Context) (*string, error) {
		image, err := first(r.accountImages(ctx, tagFilter(job.RunTag, r.runID)))
		return value(image).ImageId, err
	}
	res.remove = func(ctx context.Context, id string) error {
		image, err := waitFor(ctx, r, "the AMI "+id, func() (*types.Image, error) { return r.imageByID(ctx, id) }, anyState)
		if err != nil || r.keepIfAdopted(id, image.Tags) {
			return err
		}
		if !isCopy {
			return r.deregister(ctx, id)
		}
		snapshot := cmp.Or(rootSnapshot(image), "tagged "+job.RunTag+"="+r.runID)
		res.cleanup.Rename(fmt.Sprintf("the AMI %s and its snapshot %s in %s", id, snapshot, r.name))
		return r.deleteImageAndSnapshot(ctx, image)
	}
	return res
}

func (r *region) deregister(ctx context.Context, id string) error {
	q := &request{action: "deregister " + id, staleCodes: []string{imageNotFound}}
	_, err := call(ctx, r, q, r.ec2.DeregisterImage, &ec2.DeregisterImageInput{ImageId: &id})
	return ignore(err, imageNotFound, imageUnavailable)
}

func (r *region) deleteImageAndSnapshot(ctx context.Context, image *types.Image) error {
	id := value(image.ImageId)
	if err := r.deregister(ctx, id); err != nil {
		return err
	}
	if snapshot := rootSnapshot(image); snapshot != "" {
		return r.deleteSnapshot(ctx, snapshot)
	}
	// A pending copy does not name its snapshot yet. Only this run's can be found by its tag.
	if !r.owns(image.Tags) {
		return nil
	}
	snapshot, err := waitFor(ctx, r, "the snapshot of "+id, func() (*string, error) { return r.runSnapshot(ctx) }, anyState)
	if err != nil {
		return ignoreNotListed(err)
	}
	return r.deleteSnapshot(ctx, *snapshot)
}
