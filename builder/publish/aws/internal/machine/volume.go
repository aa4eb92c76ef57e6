package machine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

var volumeIDPattern = regexp.MustCompile(`^vol` + client.IDSuffix + `$`)

func (r *region) volumes(ctx context.Context, filters []types.Filter) ([]types.Volume, error) {
	q := &client.Request{Action: "look for volumes"}
	out, err := client.Call(ctx, r.Region, q, r.EC2.DescribeVolumes, &ec2.DescribeVolumesInput{Filters: filters})
	return slices.DeleteFunc(value(out).Volumes, func(v types.Volume) bool {
		return v.State == types.VolumeStateDeleting || v.State == types.VolumeStateDeleted
	}), err
}

// volumeByID returns nil if there is none.
func (r *region) volumeByID(ctx context.Context, id string) (*types.Volume, error) {
	return client.First(r.volumes(ctx, client.Filter("volume-id", id)))
}

// waitForVolume waits until a volume is no longer being created.
func (r *region) waitForVolume(ctx context.Context, id string) (*types.Volume, error) {
	return client.WaitFor(ctx, r.Region, "the volume "+id, func() (*types.Volume, error) { return r.volumeByID(ctx, id) },
		func(v *types.Volume) bool { return v.State != types.VolumeStateCreating })
}

// attachment is the state of a volume on an instance, or "" if it is not there or either is nil.
func attachment(v *types.Volume, instance *types.Instance) types.VolumeAttachmentState {
	for _, a := range value(v).Attachments {
		if instance != nil && value(a.InstanceId) == client.InstanceID(instance) && a.State != types.VolumeAttachmentStateDetached {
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
			return nil, fmt.Errorf("the volume %s is not in %s", name, r.Name)
		}
		return v, err
	}
	volumes, err := r.volumes(ctx, client.TagFilter(client.NameTag, name))
	if len(volumes) > 1 {
		return nil, fmt.Errorf("%d volumes in %s are named %s; give the ID of one", len(volumes), r.Name, name)
	}
	return client.First(volumes, err)
}

// findVolume returns the data disk if it exists and can be attached, or nil if none is wanted or it can be created.
func (r *region) findVolume(ctx context.Context, o Options, existing *types.Instance, zone string) (*types.Volume, error) {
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
		other, _ := client.First(v.Attachments, nil)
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

func (r *region) checkNewVolume(o Options, existing *types.Instance, zone string) error {
	switch {
	case existing != nil && bytes.Contains(o.UserData, []byte(dataPlaceholder)):
		return fmt.Errorf("there is no volume named %s, and %s would not use a new one: its user data names the old one's device",
			o.DataDisk, client.InstanceID(existing))
	case o.DataDiskGiB == 0:
		return validate.Errorf("DataDiskGiB", "there is no volume named %s in %s; give a size to create one", o.DataDisk, r.Name)
	case zone == "":
		return validate.Errorf("Subnet", "a new data disk needs a subnet, which determines its zone")
	}
	return nil
}

// ensureVolume adopts the existing data disk, or creates it if one is wanted. A dry run returns nil for a new one.
func (r *region) ensureVolume(ctx context.Context, o Options, existing *types.Volume, zone string) (v *types.Volume, err error) {
	if existing != nil {
		return existing, r.Adopt(ctx, value(existing.VolumeId), existing.Tags)
	}
	if o.DataDisk == "" || r.Would("create the volume %s of %d GiB in %s", o.DataDisk, o.DataDiskGiB, zone) {
		return nil, nil
	}
	in := &ec2.CreateVolumeInput{
		AvailabilityZone:  &zone,
		Size:              new(int32(o.DataDiskGiB)),
		VolumeType:        types.VolumeTypeGp3,
		Encrypted:         new(true), // etcd keeps the cluster's secrets there
		ClientToken:       r.ClientToken("volume"),
		TagSpecifications: client.TagSpecs(r.CreateTags(r.Tags, o.DataDisk), types.ResourceTypeVolume),
	}
	res := &client.Resource{Kind: "the volume", Name: o.DataDisk, Remove: r.deleteVolume}
	res.Find = func(ctx context.Context) (*string, error) {
		v, err := client.First(r.volumes(ctx, client.TagFilter(job.RunTag, r.RunID)))
		return value(v).VolumeId, err
	}
	err = r.Task("create the data disk", func() error {
		err := r.Create(ctx, res, &client.Request{Action: "create the volume"}, func(ctx context.Context) (*string, error) {
			out, err := r.EC2.CreateVolume(ctx, in)
			return value(out).VolumeId, err
		})
		if err != nil {
			return err
		}
		if v, err = r.waitForVolume(ctx, res.ID); err != nil {
			return err
		}
		if v.State != types.VolumeStateAvailable {
			return fmt.Errorf("the new volume %s has the state %s", res.ID, v.State)
		}
		return nil
	})
	return v, err
}

func (r *region) deleteVolume(ctx context.Context, id string) error {
	v, err := r.waitForVolume(ctx, id)
	if err != nil || r.KeepIfAdopted(id, v.Tags) {
		return client.IgnoreNotListed(err) // AWS itself removes a volume if its key cannot be used
	}
	q := &client.Request{Action: "delete " + id, StaleCodes: []string{client.VolumeInUse, client.VolumeNotFound}}
	_, err = client.Call(ctx, r.Region, q, r.EC2.DeleteVolume, &ec2.DeleteVolumeInput{VolumeId: &id})
	return client.Ignore(err, client.VolumeNotFound)
}

// attachVolume adds the data disk to the running instance. A volume that is attached this way is not deleted with it.
func (r *region) attachVolume(ctx context.Context, name string, volume *types.Volume, instance *types.Instance) error {
	attached := func(v *types.Volume) bool { return attachment(v, instance) == types.VolumeAttachmentStateAttached }
	if name == "" || attached(volume) || r.Would("attach the volume %s", name) {
		return nil
	}
	id := value(volume.VolumeId)
	return r.Task("attach the data disk", func() error {
		q := &client.Request{Action: "attach " + id, StaleCodes: []string{client.InstanceNotFound, client.VolumeNotFound, "IncorrectState"}}
		_, attachErr := client.Call(ctx, r.Region, q, r.EC2.AttachVolume,
			&ec2.AttachVolumeInput{VolumeId: &id, InstanceId: instance.InstanceId, Device: new("/dev/sdf")})
		// An earlier attempt may have attached it, so the volume's state decides.
		if client.Ignore(attachErr, client.VolumeInUse) != nil {
			return attachErr
		}
		_, err := client.WaitFor(ctx, r.Region, "the attachment of "+id, func() (*types.Volume, error) {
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
