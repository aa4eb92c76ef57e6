package image

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const rootDevice = "/dev/xvda"

// ensureHome creates the AMI in the home region unless it exists, and returns the number of bytes uploaded.
func (a *ami) ensureHome(ctx context.Context, t *target, parent Parent, share sharing) (uploaded int64, err error) {
	if t.image != nil {
		return 0, share.checkCopies(ctx, value(client.RootDisk(t.image).Encrypted))
	}
	existing, err := a.findSnapshot(ctx, t)
	if err != nil {
		return 0, err
	}
	if existing != "" {
		if err := share.checkCopies(ctx, t.encrypt); err != nil {
			return 0, err
		}
		return 0, a.register(ctx, t, existing)
	}
	snapshot, uploaded, err := a.uploadSnapshot(ctx, t, parent, share)
	if err != nil {
		return 0, err
	}
	if err := a.register(ctx, t, snapshot.ID); err != nil {
		return 0, err
	}
	if t.image != nil && client.RootSnapshot(t.image) != snapshot.ID { // a parallel run registered the name first
		t.Discard(snapshot)
	}
	return uploaded, nil
}

// findSnapshot returns the ID of a usable snapshot of the disk, or "". It removes the failed ones of earlier runs.
func (a *ami) findSnapshot(ctx context.Context, t *target) (usable string, err error) {
	snapshots, err := t.taggedSnapshots(ctx, publish.DigestTag, a.Digest)
	if err != nil {
		return "", err
	}
	for _, s := range snapshots {
		id := value(s.SnapshotId)
		switch {
		case client.IsMarked(s.Tags):
		// An upload that was killed ends in this state. One that is pending may be a parallel run's.
		case s.State == types.SnapshotStateError && client.TagValue(s.Tags, job.RunTag) != "":
			if t.Would("remove the failed snapshot %s in %s", id, t.Name) {
				continue
			}
			if err := t.DeleteSnapshot(ctx, id); err != nil {
				t.Log.Warn("could not remove an earlier run's failed snapshot", "error", err)
			}
		case s.State == types.SnapshotStateCompleted && s.StorageTier != types.StorageTierArchive &&
			value(s.VolumeSize) == a.snapshotGiB() && value(s.Encrypted) == t.encrypt && t.checkEncryption(&s) == nil:
			usable = id
		}
	}
	return usable, nil
}

func (a *ami) register(ctx context.Context, t *target, snapshotID string) error {
	if t.Would("register the AMI %s in %s, with a root of %d GiB", a.name, t.Name, a.RootSize.GiB) {
		t.WouldEnroll(a.Image)
		return nil
	}
	in := &ec2.RegisterImageInput{
		Name:               &a.name,
		Description:        new("Kubernetes node baked by nodebake"),
		Architecture:       types.ArchitectureValues(a.Arch.AWS),
		VirtualizationType: new(string(types.VirtualizationTypeHvm)),
		BootMode:           types.BootModeValuesUefi,
		UefiData:           client.Optional(a.uefiData),
		EnaSupport:         new(true),
		ImdsSupport:        types.ImdsSupportValuesV20,
		RootDeviceName:     new(rootDevice),
		BlockDeviceMappings: []types.BlockDeviceMapping{{
			DeviceName: new(rootDevice),
			Ebs: &types.EbsBlockDevice{
				SnapshotId: &snapshotID,
				// A volume may be larger than its snapshot, so the root size costs no upload.
				VolumeSize:          new(int32(a.RootSize.GiB)),
				VolumeType:          types.VolumeTypeGp3,
				DeleteOnTermination: new(true),
			},
		}},
		TagSpecifications: client.TagSpecs(a.newImageTags(t), types.ResourceTypeImage),
	}
	return t.Task("register the AMI", func() error {
		res := t.imageResource(a.name, false)
		q := &client.Request{Action: "register the AMI", StaleCodes: []string{client.SnapshotNotFound}}
		err := t.Create(ctx, res, q, func(ctx context.Context) (*string, error) {
			out, err := t.EC2.RegisterImage(ctx, in)
			return value(out).ImageId, err
		})
		if client.HasCode(err, client.DuplicateName) {
			return a.resolveDuplicate(ctx, t, res, err)
		}
		if err != nil {
			return err
		}
		t.image, err = t.waitForImage(ctx, res.ID)
		return err
	})
}

// ensureCopy copies the home region's AMI to t, unless t has it.
func (a *ami) ensureCopy(ctx context.Context, t *target, home *target) error {
	if t.image != nil || t.Would("copy the AMI to %s", t.Name) {
		return nil
	}
	in := &ec2.CopyImageInput{
		Name:          &a.name,
		Description:   home.image.Description,
		SourceRegion:  &home.Name,
		SourceImageId: home.image.ImageId,
		ClientToken:   t.ClientToken("copy"),
		Encrypted:     t.encrypted(),
		KmsKeyId:      client.Optional(t.key),
		TagSpecifications: append(client.TagSpecs(a.newImageTags(t), types.ResourceTypeImage),
			client.TagSpecs(t.CreateTags(a.tags, a.name), types.ResourceTypeSnapshot)...),
	}
	return t.Task("copy to "+t.Name, func() error {
		res := t.imageResource(a.name, true)
		q := &client.Request{Action: "copy the AMI", StaleCodes: []string{client.ImageNotFound}}
		err := t.Create(ctx, res, q, func(ctx context.Context) (*string, error) {
			out, err := t.EC2.CopyImage(ctx, in)
			return value(out).ImageId, err
		})
		if client.HasCode(err, client.DuplicateName) {
			return a.resolveDuplicate(ctx, t, res, err)
		}
		if err != nil {
			return err
		}
		if err := a.deprecateCopy(ctx, t, res.ID); err != nil {
			return err
		}
		copied, err := t.waitForImage(ctx, res.ID)
		if err != nil {
			return err
		}
		// Copies may share a name. If a parallel run has made one too, both runs keep the older.
		if err := a.findExisting(ctx, t); err != nil {
			return err
		}
		if t.image != nil && value(t.image.ImageId) != res.ID {
			t.Discard(res)
			return a.reuseExisting(ctx, t)
		}
		t.image = copied
		return t.checkUEFIData(ctx, res.ID, a.uefiData)
	})
}

// resolveDuplicate handles a name that was taken after findExisting. RegisterImage has no idempotency
// token, so the AMI is from another run, or from an attempt of this one that lost its response.
func (a *ami) resolveDuplicate(ctx context.Context, t *target, res *client.Resource, duplicateErr error) error {
	_, err := client.WaitFor(ctx, t.Region, "the AMI "+a.name, func() (*types.Image, error) {
		err := a.findExisting(ctx, t)
		return t.image, err
	}, client.AnyState)
	if errors.Is(err, client.ErrNotListed) {
		return duplicateErr
	}
	if err != nil {
		return err
	}
	if t.Owns(t.image.Tags) {
		t.SetID(res, value(t.image.ImageId))
	} else {
		res.Cleanup.Cancel()
	}
	return a.reuseExisting(ctx, t)
}
