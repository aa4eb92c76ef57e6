package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func (r *Region) images(ctx context.Context, in *ec2.DescribeImagesInput) ([]types.Image, error) {
	in.IncludeDeprecated, in.IncludeDisabled, in.MaxResults = new(true), new(true), maxResults(in.ImageIds)
	images, err := AllPages(func(token *string) ([]types.Image, *string, error) {
		in.NextToken = token
		out, err := Call(ctx, r, &Request{Action: "look for AMIs"}, r.EC2.DescribeImages, in)
		return Value(out).Images, Value(out).NextToken, err
	})
	if err != nil {
		return nil, Ignore(err, ImageNotFound, ImageUnavailable)
	}
	return slices.DeleteFunc(images, func(i types.Image) bool { return i.State == types.ImageStateDeregistered }), nil
}

// AccountImages lists the account's own AMIs, the oldest first.
func (r *Region) AccountImages(ctx context.Context, filters []types.Filter) ([]types.Image, error) {
	images, err := r.images(ctx, &ec2.DescribeImagesInput{Owners: []string{"self"}, Filters: filters})
	slices.SortFunc(images, func(a, b types.Image) int {
		return cmp.Or(cmp.Compare(Value(a.CreationDate), Value(b.CreationDate)), cmp.Compare(Value(a.ImageId), Value(b.ImageId)))
	})
	return images, err
}

// ImagesOn lists the account's AMIs that use a snapshot.
func (r *Region) ImagesOn(ctx context.Context, snapshotID string) ([]types.Image, error) {
	return r.AccountImages(ctx, Filter("block-device-mapping.snapshot-id", snapshotID))
}

// ImageByID returns nil if there is none.
func (r *Region) ImageByID(ctx context.Context, id string) (*types.Image, error) {
	return First(r.images(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}}))
}

// RootDisk is the zero value if image is nil.
func RootDisk(image *types.Image) types.EbsBlockDevice {
	for _, m := range Value(image).BlockDeviceMappings {
		if Value(m.DeviceName) == Value(image.RootDeviceName) {
			return Value(m.Ebs)
		}
	}
	return types.EbsBlockDevice{}
}

func RootGiB(image *types.Image) int { return int(Value(RootDisk(image).VolumeSize)) }

func RootSnapshot(image *types.Image) string { return Value(RootDisk(image).SnapshotId) }

func IsPending(i *types.Image) bool {
	return i.State == types.ImageStatePending || i.State == types.ImageStateTransient
}

func (r *Region) Deregister(ctx context.Context, id string) error {
	q := &Request{Action: "deregister " + id, StaleCodes: []string{ImageNotFound}}
	_, err := Call(ctx, r, q, r.EC2.DeregisterImage, &ec2.DeregisterImageInput{ImageId: &id})
	return Ignore(err, ImageNotFound, ImageUnavailable)
}
