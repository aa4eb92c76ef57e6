package machine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// launchPlan is what a launch builds on. A pointer is nil for what does not exist yet, or was not asked for.
type launchPlan struct {
	image       *types.Image
	bootDiskGiB int
	fingerprint string
	// zone is empty if AWS chooses it.
	zone     string
	instance *types.Instance
	address  *types.Address
	volume   *types.Volume
}

// Launch starts an instance unless it exists, and waits until it runs. The session's Finish cleans up after a failure.
func Launch(ctx context.Context, in *client.Region, imageID string, o Options) (*publish.Machine, error) {
	r := &region{in}
	plan, err := r.planLaunch(ctx, imageID, o)
	if err != nil {
		return nil, err
	}
	// The volume comes first, since the instance's user data may need its ID.
	if plan.volume, err = r.ensureVolume(ctx, o, plan.volume, plan.zone); err != nil {
		return nil, err
	}
	instance, err := r.ensureInstance(ctx, o, plan)
	if err != nil {
		return nil, err
	}
	if o.IPForwarding {
		if err := r.allowForwarding(ctx, instance); err != nil {
			return nil, err
		}
	}
	if err := r.associateAddress(ctx, o.ReservedAddress, plan.address, instance); err != nil {
		return nil, err
	}
	if err := r.attachVolume(ctx, o.DataDisk, plan.volume, instance); err != nil {
		return nil, err
	}
	m := &publish.Machine{
		Cloud: client.CloudName, ID: client.InstanceID(instance), Name: o.Name, Zone: cmp.Or(instanceZone(instance), plan.zone, r.Name),
		InternalAddress: value(value(instance).PrivateIpAddress),
		PublicAddress:   cmp.Or(value(value(plan.address).PublicIp), value(value(instance).PublicIpAddress)),
		Existed:         plan.instance != nil, Plan: r.Plan(),
	}
	if plan.volume != nil {
		m.DataDisk = value(plan.volume.VolumeId)
		m.DataDevice = dataDevice(m.DataDisk)
	}
	return m, nil
}

// planLaunch finds every conflict before anything is created. It changes nothing.
func (r *region) planLaunch(ctx context.Context, imageID string, o Options) (plan launchPlan, err error) {
	plan.fingerprint = job.Fingerprint(imageID, o.LaunchOptions)
	if plan.image, err = r.launchableImage(ctx, imageID); err != nil {
		return plan, err
	}
	if plan.bootDiskGiB, err = r.bootDiskSize(ctx, plan.image, o.BootDiskGiB); err != nil {
		return plan, err
	}
	if plan.instance, err = r.findInstance(ctx, o.Name, plan.fingerprint); err != nil {
		return plan, err
	}
	if plan.zone, err = r.findZone(ctx, o.Subnet, plan.instance); err != nil {
		return plan, err
	}
	if plan.address, err = r.findAddress(ctx, o.ReservedAddress, plan.instance); err != nil {
		return plan, err
	}
	if plan.volume, err = r.findVolume(ctx, o, plan.instance, plan.zone); err != nil {
		return plan, err
	}
	plan.zone = cmp.Or(plan.zone, value(value(plan.volume).AvailabilityZone))
	return plan, nil
}

func (r *region) launchableImage(ctx context.Context, id string) (*types.Image, error) {
	image, err := r.ImageByID(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case image == nil:
		return nil, fmt.Errorf("%s is not in %s, or not shared with this account", id, r.Name)
	case image.State != types.ImageStateAvailable:
		return nil, fmt.Errorf("%s cannot be launched: its state is %s", id, image.State)
	case client.IsMarked(image.Tags):
		return nil, fmt.Errorf("%s cannot be launched: it %s", id, client.BeingDeleted)
	}
	return image, nil
}

// bootDiskSize checks the option, or returns the default if that is 0.
func (r *region) bootDiskSize(ctx context.Context, image *types.Image, option int) (int, error) {
	size := cmp.Or(option, max(client.RootGiB(image), publish.DefaultBootDiskGiB))
	if size >= client.RootGiB(image) {
		return size, nil
	}
	// The volume only has to hold the snapshot. If the caller may not read that, RunInstances checks the size.
	snapshot, err := r.SnapshotByID(ctx, client.RootSnapshot(image))
	minimum := int(value(value(snapshot).VolumeSize))
	if size < minimum {
		return 0, validate.Errorf("BootDiskGiB", "a boot disk of %d GiB cannot hold the image, which has %d", size, minimum)
	}
	return size, client.Ignore(err, client.Unauthorized)
}
