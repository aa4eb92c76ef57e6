package aws

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

func (r *region) volumes(ctx context.Context, filters []types.Filter) ([]types.Volume, error) {
	out, err := call(ctx, r, &request{action: "look for volumes"}, r.ec2.DescribeVolumes, &ec2.DescribeVolumesInput{Filters: filters})
	return slices.DeleteFunc(value(out).Volumes, func(v types.Volume) bool {
		return v.State == types.VolumeStateDeleting || v.State == types.VolumeStateDeleted
	}), err
}

// volumeByID returns nil if there is none.
func (r *region) volumeByID(ctx context.Context, id string) (*types.Volume, error) {
	return first(r.volumes(ctx, filter("volume-id", id)))
}

// waitForVolume waits until a volume is no longer being created.
func (r *region) waitForVolume(ctx context.Context, id string) (*types.Volume, error) {
	return waitFor(ctx, r, "the volume "+id, func() (*types.Volume, error) { return r.volumeByID(ctx, id) },
		func(v *types.Volume) bool { return v.State != types.VolumeStateCreating })
}

// attachment is the state of a volume on an instance, or "" if it is not there or either is nil.
func attachment(v *types.Volume, instance *types.Instance) types.VolumeAttachmentState {
	for _, a := range value(v).Attachments {
		if instance != nil && value(a.InstanceId) == instanceID(instance) && a.State != types.VolumeAttachmentStateDetached {
			return a.State
		}
	}
	return ""
}

// lookUpVolume takes an ID or a Name tag. It returns nil for a name that no volume has.
func (r *region) lookUpVolume(ctx context.Context, name string) (*types.Volume, error) {
	if volumeIDPattern.MatchString(name) {
		v, err := r.volumeByID(ctx, name)
		if v == nil && err == nil {
			return nil, fmt.Errorf("the volume %s is not in %s", name, r.name)
		}
		return v, err
	}
	volumes, err := r.volumes(ctx, tagFilter(nameTag, name))
	if len(volumes) > 1 {
		return nil, fmt.Errorf("%d volumes in %s are named %s; give the ID of one", len(volumes), r.name, name)
	}
	return first(volumes, err)
}

// findVolume returns the data disk if it exists and can be attached, or nil if none is wanted or it can be created.
func (r *region) findVolume(ctx context.Context, o LaunchOptions, existing *types.Instance, zone string) (*types.Volume, error) {
	name := o.DataDisk
	if name == "" {
		return nil, nil
	}
	v, err := r.lookUpVolume(ctx, name)
	if err != nil {
		return nil, err
	}
	if v == nil {
		return nil, r.checkNewVolume(o, existing, zone)
	}
	if zone != "" && zone != value(v.AvailabilityZone) {
		return nil, fmt.Errorf("the volume %s is in %s and the machine in %s; choose a subnet in the volume's zone",
			name, value(v.AvailabilityZone), zone)
	}
	if v.State == types.VolumeStateInUse && attachment(v, existing) == "" {
		other, _ := first(v.Attachments, nil)
		return nil, fmt.Errorf("the volume %s is attached to %s", name, value(value(other).InstanceId))
	}
	if size := int(value(v.Size)); o.DataDiskGiB != 0 && o.DataDiskGiB != size {
		r.Log.Warn("the data disk exists, and keeps its size", "GiB", size)
	}
	if !value(v.Encrypted) {
		r.Log.Warn("the data disk exists, and is not encrypted", "id", value(v.VolumeId))
	}
	return v, nil
}

func (r *region) checkNewVolume(o LaunchOptions, existing *types.Instance, zone string) error {
	switch {
	case existing != nil && bytes.Contains(o.UserData, []byte(dataPlaceholder)):
		return fmt.Errorf("there is no volume named %s, and %s would not use a new one: its user data names the old one's device",
			o.DataDisk, instanceID(existing))
	case o.DataDiskGiB == 0:
		return validate.Errorf("DataDiskGiB", "there is no volume named %s in %s; give a size to create one", o.DataDisk, r.name)
	case zone == "":
		return validate.Errorf("Subnet", "a new data disk needs a subnet, which determines its zone")
	}
	return nil
}

// ensureVolume adopts the existing data disk, or creates it if one is wanted. A dry run returns nil for a new one.
func (r *region) ensureVolume(ctx context.Context, o LaunchOptions, existing *types.Volume, zone string) (v *types.Volume, err error) {
	if existing != nil {
		return existing, r.adopt(ctx, value(existing.VolumeId), existing.Tags)
	}
	if o.DataDisk == "" || r.Would("create the volume %s of %d GiB in %s", o.DataDisk, o.DataDiskGiB, zone) {
		return nil, nil
	}
	in := &ec2.CreateVolumeInput{
		AvailabilityZone:  &zone,
		Size:              new(int32(o.DataDiskGiB)),
		VolumeType:        types.VolumeTypeGp3,
		Encrypted:         new(true), // etcd keeps the cluster's secrets there
		ClientToken:       r.clientToken("volume"),
		TagSpecifications: tagSpecs(r.createTags(r.Tags, o.DataDisk), types.ResourceTypeVolume),
	}
	res := &resource{kind: "the volume", name: o.DataDisk, remove: r.deleteVolume}
	res.find = func(ctx context.Context) (*string, error) {
		v, err := first(r.volumes(ctx, tagFilter(job.RunTag, r.runID)))
		return value(v).VolumeId, err
	}
	err = r.Task("create the data disk", func() error {
		err := r.create(ctx, res, &request{action: "create the volume"}, func(ctx context.Context) (*string, error) {
			out, err := r.ec2.CreateVolume(ctx, in)
			return value(out).VolumeId, err
		})
		if err != nil {
			return err
		}
		if v, err = r.waitForVolume(ctx, res.id); err != nil {
			return err
		}
		if v.State != types.VolumeStateAvailable {
			return fmt.Errorf("the new volume %s has the state %s", res.id, v.State)
		}
		return nil
	})
	return v, err
}

func (r *region) deleteVolume(ctx context.Context, id string) error {
	v, err := r.waitForVolume(ctx, id)
	if err != nil || r.keepIfAdopted(id, v.Tags) {
		return ignoreNotListed(err) // AWS itself removes a volume if its key cannot be used
	}
	q := &request{action: "delete " + id, staleCodes: []string{volumeInUse, volumeNotFound}}
	_, err = call(ctx, r, q, r.ec2.DeleteVolume, &ec2.DeleteVolumeInput{VolumeId: &id})
	return ignore(err, volumeNotFound)
}

// attachVolume adds the data disk to the running instance. A volume that is attached this way is not deleted with it.
func (r *region) attachVolume(ctx context.Context, name string, volume *types.Volume, instance *types.Instance) error {
	attached := func(v *types.Volume) bool { return attachment(v, instance) == types.VolumeAttachmentStateAttached }
	if name == "" || attached(volume) || r.Would("attach the volume %s", name) {
		return nil
	}
	id := value(volume.VolumeId)
	return r.Task("attach the data disk", func() error {
		q := &request{action: "attach " + id, staleCodes: []string{instanceNotFound, volumeNotFound, "IncorrectState"}}
		_, attachErr := call(ctx, r, q, r.ec2.AttachVolume,
			&ec2.AttachVolumeInput{VolumeId: &id, InstanceId: instance.InstanceId, Device: new("/dev/sdf")})
		// An earlier attempt may have attached it, so the volume's state decides.
		if ignore(attachErr, volumeInUse) != nil {
			return attachErr
		}
		_, err := waitFor(ctx, r, "the attachment of "+id, func() (*types.Volume, error) {
			v, err := r.volumeByID(ctx, id)
			if attachment(v, instance) == "" {
				return nil, err
			}
			return v, nil
		}, attached)
		if err != nil {
			return cmp.Or(attachErr, err)
		}
		return nil
	})
}
