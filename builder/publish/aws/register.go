package aws

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const rootDevice = "/dev/xvda"

func (p *publisher) register(ctx context.Context, t *target, snapshot *made) error {
	if p.Would("register the AMI %s in %s, with a root of %d GiB", p.name, t.name, p.rootSize.GiB) {
		p.WouldEnrol(p.certificate)
		return nil
	}
	in := &ec2.RegisterImageInput{
		Name:               &p.name,
		Description:        new("Kubernetes node baked by nodebake"),
		Architecture:       p.arch,
		VirtualizationType: new(string(types.VirtualizationTypeHvm)),
		BootMode:           types.BootModeValuesUefi,
		UefiData:           optional(p.store),
		EnaSupport:         new(true),
		ImdsSupport:        types.ImdsSupportValuesV20,
		RootDeviceName:     new(rootDevice),
		BlockDeviceMappings: []types.BlockDeviceMapping{{
			DeviceName: new(rootDevice),
			// A volume may be larger than its snapshot, so the root's size costs no upload.
			Ebs: &types.EbsBlockDevice{
				SnapshotId: &snapshot.id, VolumeSize: new(int32(p.rootSize.GiB)), VolumeType: types.VolumeTypeGp3, DeleteOnTermination: new(true),
			},
		}},
		TagSpecifications: tagsFor(p.birthTags(), types.ResourceTypeImage),
	}
	return p.Task("register the AMI", 0, func(func(int64)) error {
		image := p.newImage(t, false)
		err := t.create(ctx, image, &request{action: "register the AMI", lag: []string{noSnapshot}}, func(ctx context.Context) (*string, error) {
			out, err := t.ec2.RegisterImage(ctx, in)
			return value(out).ImageId, err
		})
		if refused(err, "InvalidAMIName.Duplicate") {
			return p.duplicate(ctx, t, image, snapshot, err)
		} else if err != nil {
			return err
		}
		t.image, err = t.awaitImage(ctx, image.id)
		return err
	})
}

// duplicate settles a name that was taken after the survey. RegisterImage has no
// idempotency token, so the taker is an attempt whose reply was lost, or another run.
func (p *publisher) duplicate(ctx context.Context, t *target, image, snapshot *made, refusal error) error {
	_, err := await(ctx, t.region, "the AMI "+p.name, func() (*types.Image, error) {
		err := p.survey(ctx, t)
		return t.image, err
	}, listed)
	if errors.Is(err, errVanished) {
		return refusal
	} else if err != nil {
		return err
	}
	if t.ours(t.image.Tags) {
		t.identify(image, value(t.image.ImageId))
	} else {
		image.undo.Drop()
	}
	if err := p.resume(ctx, t); err != nil {
		return err
	}
	if snapshot.undo != nil && snapshot.id != value(rootDisk(t.image).SnapshotId) {
		t.discard(snapshot)
	}
	return nil
}

func (p *publisher) copy(ctx context.Context, t *target) error {
	home := p.targets[0]
	if t.image != nil || p.Would("copy the AMI to %s", t.name) {
		return nil
	}
	in := &ec2.CopyImageInput{
		Name:              &p.name,
		Description:       home.image.Description,
		SourceRegion:      &home.name,
		SourceImageId:     home.image.ImageId,
		ClientToken:       t.token("copy"),
		Encrypted:         t.encrypted(),
		KmsKeyId:          optional(t.key),
		TagSpecifications: tagsFor(p.birthTags(), types.ResourceTypeImage, types.ResourceTypeSnapshot),
	}
	return p.Task("copy to "+t.name, 0, func(func(int64)) error {
		image := p.newImage(t, true)
		err := t.create(ctx, image, &request{action: "copy the AMI", lag: []string{noImage}}, func(ctx context.Context) (*string, error) {
			out, err := t.ec2.CopyImage(ctx, in)
			return value(out).ImageId, err
		})
		if refused(err, "InvalidAMIName.Duplicate") {
			return p.duplicate(ctx, t, image, &made{}, err)
		} else if err != nil {
			return err
		}
		own, err := t.awaitImage(ctx, image.id)
		if err != nil {
			return err
		}
		// Copies may share a name. If a parallel run made one too, both keep the older.
		if err := p.survey(ctx, t); err != nil {
			return err
		}
		if t.image == nil || value(t.image.ImageId) == image.id {
			t.image = own
			return p.checkStore(ctx, t, image.id)
		}
		t.discard(image)
		return p.resume(ctx, t)
	})
}

// retag adds the tags that an AMI and its snapshot lack.
func (p *publisher) retag(ctx context.Context, t *target) error {
	if t.image == nil || t.image.State != types.ImageStateAvailable {
		return nil
	}
	if err := t.tag(ctx, value(t.image.ImageId), lacking(t.image.Tags, p.tags)); err != nil {
		return err
	}
	id := value(rootDisk(t.image).SnapshotId)
	snapshot, err := t.awaitSnapshot(ctx, id)
	if err != nil {
		return err
	}
	tags := lacking(snapshot.Tags, p.tags)
	if len(tags) == 0 {
		return nil
	}
	users, err := t.ownImages(ctx, bySnapshot, id)
	if err != nil {
		return err
	}
	// A snapshot that also serves another AMI keeps the values that it has.
	if slices.ContainsFunc(users, func(i types.Image) bool { return value(i.ImageId) != value(t.image.ImageId) }) {
		have := tagMap(snapshot.Tags)
		maps.DeleteFunc(tags, func(key, _ string) bool { _, set := have[key]; return set })
	}
	return t.tag(ctx, id, tags)
}

func (p *publisher) share(ctx context.Context, t *target) error {
	accounts := slices.Compact(slices.Sorted(slices.Values(p.o.ShareWith)))
	if len(accounts) == 0 || p.Would("share the AMI and its snapshot in %s with %s", t.name, strings.Join(accounts, ", ")) {
		return nil
	}
	var launch types.LaunchPermissionModifications
	for _, account := range accounts {
		launch.Add = append(launch.Add, types.LaunchPermission{UserId: &account})
	}
	_, err := call(ctx, t.region, &request{action: "share the snapshot", lag: []string{noSnapshot}}, t.ec2.ModifySnapshotAttribute,
		&ec2.ModifySnapshotAttributeInput{SnapshotId: rootDisk(t.image).SnapshotId,
			Attribute: types.SnapshotAttributeNameCreateVolumePermission, OperationType: types.OperationTypeAdd, UserIds: accounts})
	if err != nil {
		return err
	}
	_, err = call(ctx, t.region, &request{action: "share the AMI", lag: []string{noImage, goneImage}}, t.ec2.ModifyImageAttribute,
		&ec2.ModifyImageAttributeInput{ImageId: t.image.ImageId, LaunchPermission: &launch})
	return err
}
