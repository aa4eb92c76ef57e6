package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
)

const (
	noImage   = "InvalidAMIID.NotFound"
	goneImage = "InvalidAMIID.Unavailable"
)

func (r *region) images(ctx context.Context, in *ec2.DescribeImagesInput) ([]types.Image, error) {
	in.IncludeDeprecated, in.IncludeDisabled = new(true), new(true)
	out, err := call(ctx, r, &request{action: "look for AMIs"}, r.ec2.DescribeImages, in)
	if err != nil {
		return nil, ignore(err, noImage, goneImage)
	}
	return slices.DeleteFunc(out.Images, func(i types.Image) bool { return i.State == types.ImageStateDeregistered }), nil
}

// ownImages lists those of the account, the oldest first.
func (r *region) ownImages(ctx context.Context, by, v string) ([]types.Image, error) {
	images, err := r.images(ctx, &ec2.DescribeImagesInput{Owners: []string{"self"}, Filters: filter(by, v)})
	slices.SortFunc(images, func(a, b types.Image) int {
		return cmp.Or(cmp.Compare(value(a.CreationDate), value(b.CreationDate)), cmp.Compare(value(a.ImageId), value(b.ImageId)))
	})
	return images, err
}

// imageByID gives nil if there is none.
func (r *region) imageByID(ctx context.Context, id string) (*types.Image, error) {
	return first(r.images(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}}))
}

func rootDisk(image *types.Image) types.EbsBlockDevice {
	for _, m := range image.BlockDeviceMappings {
		if value(m.DeviceName) == value(image.RootDeviceName) {
			return value(m.Ebs)
		}
	}
	return types.EbsBlockDevice{}
}

// rootGiB is the size of an AMI's root volume, or 0 if image is nil.
func rootGiB(image *types.Image) int {
	if image == nil {
		return 0
	}
	return int(value(rootDisk(image).VolumeSize))
}

// awaitImage waits until an AMI can be launched.
func (r *region) awaitImage(ctx context.Context, id string) (*types.Image, error) {
	image, err := await(ctx, r, "the AMI "+id, func() (*types.Image, error) { return r.imageByID(ctx, id) },
		func(i *types.Image) bool {
			return i.State != types.ImageStatePending && i.State != types.ImageStateTransient
		})
	if err == nil && image.State != types.ImageStateAvailable {
		return nil, &publish.RefusedError{Action: "wait for the AMI " + id + " in " + r.name, Code: string(image.State),
			Message: cmp.Or(value(value(image.StateReason).Message), "AWS gives no reason")}
	}
	return image, err
}

// survey finds what has the name already. It changes nothing.
func (p *publisher) survey(ctx context.Context, t *target) error {
	images, err := t.ownImages(ctx, "name", p.name)
	if err != nil {
		return err
	}
	t.image, t.failed = nil, nil
	for _, image := range images {
		taken := fmt.Sprintf("the name %s is taken in %s by %s", p.name, t.name, value(image.ImageId))
		switch digest := tagValue(image.Tags, publish.DigestTag); {
		case digest == "":
			return fmt.Errorf("%s, which nodebake did not publish; choose another name or version", taken)
		case digest != p.digest:
			return fmt.Errorf("%s, which holds another disk (%.12s, not %.12s); choose another name or version", taken, digest, p.digest)
		case image.State == types.ImageStateDisabled:
			return fmt.Errorf("%s, which is disabled; enable it, or choose another name or version", taken)
		case image.State == types.ImageStateFailed || image.State == types.ImageStateError:
			t.failed = append(t.failed, image)
		case t.image == nil:
			t.image = &image
		}
	}
	return nil
}

// resume takes over what survey found.
func (p *publisher) resume(ctx context.Context, t *target) (err error) {
	for _, image := range t.failed {
		if p.Would("remove the failed AMI %s in %s", value(image.ImageId), t.name) {
			continue
		}
		if err := t.deregister(ctx, &image, true); err != nil {
			return err
		}
	}
	if t.image == nil || p.DryRun && t.image.State != types.ImageStateAvailable {
		return nil
	}
	id := value(t.image.ImageId)
	if t.image, err = t.awaitImage(ctx, id); err != nil {
		return err
	}
	unfit := func(reason error) error {
		return fmt.Errorf("the name %s is taken in %s by %s, which holds this disk, but %w; choose another name or version", p.name, t.name, id, reason)
	}
	if err := p.rootSize.Match(rootGiB(t.image)); err != nil {
		return unfit(err)
	}
	p.WarnOfSmallRoot(id+" in "+t.name, rootGiB(t.image), p.rootSize)
	if t.encrypt {
		snapshot, err := t.awaitSnapshot(ctx, value(rootDisk(t.image).SnapshotId))
		if err != nil {
			return err
		}
		if err := t.suits(snapshot); err != nil {
			return unfit(err)
		}
	}
	if err := p.checkStore(ctx, t, id); err != nil {
		return err
	}
	return t.adopt(ctx, id, t.image.Tags)
}

// newImage describes an AMI that is about to be made. A copy brings a snapshot of its own.
func (p *publisher) newImage(t *target, isCopy bool) *made {
	m := &made{kind: "the AMI", name: p.name}
	m.find = func(ctx context.Context) (*string, error) {
		image, err := first(t.ownImages(ctx, "tag:"+runTag, p.run))
		return value(image).ImageId, err
	}
	m.remove = func(ctx context.Context, id string) error {
		image, err := await(ctx, t.region, "the AMI "+id, func() (*types.Image, error) { return t.imageByID(ctx, id) }, listed)
		if err != nil || t.spared(id, image.Tags) {
			return err
		}
		if isCopy {
			m.undo.Rename("the AMI " + id + " and its snapshot " + cmp.Or(value(rootDisk(image).SnapshotId), "tagged "+runTag+"="+p.run) + " in " + t.name)
		}
		return t.deregister(ctx, image, isCopy)
	}
	return m
}

func (r *region) deregister(ctx context.Context, image *types.Image, withSnapshot bool) error {
	id := value(image.ImageId)
	_, err := call(ctx, r, &request{action: "deregister " + id, lag: []string{noImage}}, r.ec2.DeregisterImage, &ec2.DeregisterImageInput{ImageId: &id})
	if err = ignore(err, noImage, goneImage); err != nil || !withSnapshot {
		return err
	}
	snapshot := value(rootDisk(image).SnapshotId)
	if snapshot == "" && r.ours(image.Tags) { // a copy under way does not name its snapshot yet
		id, err := await(ctx, r, "the snapshot of "+id, func() (*string, error) { return r.ownSnapshot(ctx) }, listed)
		if err != nil {
			return unlessVanished(err)
		}
		snapshot = *id
	}
	if snapshot == "" {
		return nil
	}
	return r.deleteSnapshot(ctx, snapshot)
}
