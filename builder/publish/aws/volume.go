package aws

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const (
	noVolume    = "InvalidVolume.NotFound"
	volumeInUse = "VolumeInUse"
)

func (r *region) volumes(ctx context.Context, by, v string) ([]types.Volume, error) {
	out, err := call(ctx, r, &request{action: "look for volumes"}, r.ec2.DescribeVolumes, &ec2.DescribeVolumesInput{Filters: filter(by, v)})
	return slices.DeleteFunc(value(out).Volumes, func(v types.Volume) bool {
		return v.State == types.VolumeStateDeleting || v.State == types.VolumeStateDeleted
	}), err
}

func (r *region) awaitVolume(ctx context.Context, id string, settled func(*types.Volume) bool) (*types.Volume, error) {
	return await(ctx, r, "the volume "+id, func() (*types.Volume, error) { return first(r.volumes(ctx, "volume-id", id)) }, settled)
}

func created(v *types.Volume) bool { return v.State != types.VolumeStateCreating }

// attachment is the state of a volume on this run's instance, or "".
func (l *launcher) attachment(v *types.Volume) types.VolumeAttachmentState {
	for _, a := range v.Attachments {
		if l.instance != nil && value(a.InstanceId) == l.instanceID() && a.State != types.VolumeAttachmentStateDetached {
			return a.State
		}
	}
	return ""
}

func (l *launcher) findVolume(ctx context.Context) error {
	name, by := l.o.DataDisk, "tag:"+nameTag
	if name == "" {
		return nil
	} else if isID("vol", name) {
		by = "volume-id"
	}
	volumes, err := l.volumes(ctx, by, name)
	switch {
	case err != nil:
		return err
	case len(volumes) > 1:
		return fmt.Errorf("%d volumes in %s are named %s; give the ID of one", len(volumes), l.name, name)
	case len(volumes) == 0 && by == "volume-id":
		return fmt.Errorf("the volume %s is not in %s", name, l.name)
	case len(volumes) == 0 && l.existed && bytes.Contains(l.o.UserData, []byte(dataPlaceholder)):
		return fmt.Errorf("there is no volume named %s, and %s would not look for a new one: its user data names the old one's device", name, l.instanceID())
	case len(volumes) == 0 && l.o.DataDiskGiB == 0:
		return job.Usagef("there is no volume named %s in %s; give a size to make one", name, l.name)
	case len(volumes) == 0 && l.zone == "":
		return job.Usagef("a new data disk needs a subnet, which settles its zone")
	case len(volumes) == 0:
		return nil
	}
	v := &volumes[0]
	zone := value(v.AvailabilityZone)
	if l.zone != "" && l.zone != zone {
		return fmt.Errorf("the volume %s is in %s and the machine in %s; choose a subnet in the volume's zone", name, zone, l.zone)
	}
	if v.State == types.VolumeStateInUse && l.attachment(v) == "" {
		holder, _ := first(v.Attachments, nil)
		return fmt.Errorf("the volume %s is attached to %s", name, value(value(holder).InstanceId))
	}
	if size := int(value(v.Size)); l.o.DataDiskGiB != 0 && l.o.DataDiskGiB != size {
		l.Log.Warn("the data disk exists, and keeps its size", "GiB", size)
	}
	if !value(v.Encrypted) {
		l.Log.Warn("the data disk exists, and is not encrypted", "id", value(v.VolumeId))
	}
	l.volume, l.zone = v, zone
	return nil
}

// createVolume comes before the instance, whose user data may need the volume's ID.
func (l *launcher) createVolume(ctx context.Context) error {
	if l.volume != nil {
		return l.adopt(ctx, value(l.volume.VolumeId), l.volume.Tags)
	}
	if l.o.DataDisk == "" || l.Would("create the volume %s of %d GiB in %s", l.o.DataDisk, l.o.DataDiskGiB, l.zone) {
		return nil
	}
	in := &ec2.CreateVolumeInput{
		AvailabilityZone:  new(l.zone),
		Size:              new(int32(l.o.DataDiskGiB)),
		VolumeType:        types.VolumeTypeGp3,
		Encrypted:         new(true), // etcd keeps the cluster's secrets there
		ClientToken:       l.token("volume"),
		TagSpecifications: tagsFor(l.birthTags(l.o.DataDisk), types.ResourceTypeVolume),
	}
	m := &made{kind: "the volume", name: l.o.DataDisk, remove: l.deleteVolume, find: func(ctx context.Context) (*string, error) {
		v, err := first(l.volumes(ctx, "tag:"+runTag, l.run))
		return value(v).VolumeId, err
	}}
	return l.Task("create the data disk", 0, func(func(int64)) error {
		err := l.create(ctx, m, &request{action: "create the volume"}, func(ctx context.Context) (*string, error) {
			out, err := l.ec2.CreateVolume(ctx, in)
			return value(out).VolumeId, err
		})
		if err != nil {
			return err
		}
		if l.volume, err = l.awaitVolume(ctx, m.id, created); err == nil && l.volume.State != types.VolumeStateAvailable {
			return fmt.Errorf("the new volume %s has the state %s", m.id, l.volume.State)
		}
		return err
	})
}

func (l *launcher) deleteVolume(ctx context.Context, id string) error {
	v, err := l.awaitVolume(ctx, id, created)
	if err != nil || l.spared(id, v.Tags) {
		return unlessVanished(err) // AWS itself removes one whose key cannot be used
	}
	_, err = call(ctx, l.region, &request{action: "delete " + id, lag: []string{volumeInUse, noVolume}}, l.ec2.DeleteVolume, &ec2.DeleteVolumeInput{VolumeId: &id})
	return ignore(err, noVolume)
}

// attach adds the volume to the running instance. One that is added so is not deleted with it.
func (l *launcher) attach(ctx context.Context) error {
	attached := func(v *types.Volume) bool { return l.attachment(v) == types.VolumeAttachmentStateAttached }
	if l.o.DataDisk == "" || l.volume != nil && attached(l.volume) || l.Would("attach the volume %s", l.o.DataDisk) {
		return nil
	}
	id := value(l.volume.VolumeId)
	return l.Task("attach the data disk", 0, func(func(int64)) error {
		q := &request{action: "attach " + id, lag: []string{noInstance, noVolume, "IncorrectState"}}
		_, refusal := call(ctx, l.region, q, l.ec2.AttachVolume, &ec2.AttachVolumeInput{VolumeId: &id, InstanceId: l.instance.InstanceId, Device: new("/dev/sdf")})
		// An earlier attempt may have attached it, so the volume has the last word.
		if ignore(refusal, volumeInUse) != nil {
			return refusal
		}
		_, err := await(ctx, l.region, "the attachment of "+id, func() (*types.Volume, error) {
			v, err := first(l.volumes(ctx, "volume-id", id))
			if v != nil && l.attachment(v) == "" {
				v = nil
			}
			return v, err
		}, attached)
		if err != nil && refusal != nil {
			return refusal
		}
		return err
	})
}
