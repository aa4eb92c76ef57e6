package machine

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// Terminate removes the instances that Launch has started under a name, and keeps their data disks.
func Terminate(ctx context.Context, in *client.Region, name string) (*publish.Termination, error) {
	r := &region{in}
	instances, err := r.Instances(ctx, &ec2.DescribeInstancesInput{Filters: client.TagFilter(client.NameTag, name)})
	if err != nil {
		return nil, err
	}
	var launched []types.Instance
	for _, i := range instances {
		switch ours := client.TagValue(i.Tags, job.LaunchTag) != ""; {
		case !ours && !isTerminating(i):
			return nil, fmt.Errorf("%s in %s is named %s, but nodebake did not launch it", client.InstanceID(&i), r.Name, name)
		case ours && !client.IsTerminated(&i):
			launched = append(launched, i)
		}
	}
	result := &publish.Termination{Cloud: client.CloudName, Name: name}
	for _, i := range launched {
		id := client.InstanceID(&i)
		result.Kept = append(result.Kept, outliving(&i)...)
		if err := r.keepDataDisks(ctx, &i); err != nil {
			return nil, err
		}
		if r.Would("terminate the instance %s in %s", id, r.Name) {
			continue
		}
		if err := r.Task("terminate the instance", func() error { return r.terminate(ctx, id) }); err != nil {
			return nil, err
		}
		result.Removed = append(result.Removed, "the instance "+id)
	}
	result.Plan = r.Plan()
	return result, nil
}

func isRoot(i *types.Instance, m types.InstanceBlockDeviceMapping) bool {
	return value(m.DeviceName) == value(i.RootDeviceName)
}

// outliving describes what an instance leaves. That includes its root if someone has set it to be kept.
func outliving(i *types.Instance) (kept []string) {
	for _, m := range i.BlockDeviceMappings {
		if m.Ebs != nil && (!isRoot(i, m) || !value(m.Ebs.DeleteOnTermination)) {
			kept = append(kept, "the volume "+value(m.Ebs.VolumeId))
		}
	}
	for _, nic := range i.NetworkInterfaces {
		// An address from AWS's pool belongs to "amazon".
		if a := nic.Association; a != nil && value(a.IpOwnerId) != "amazon" {
			kept = append(kept, "the Elastic IP "+value(a.PublicIp))
		}
	}
	return kept
}

// doomedDisks returns the volumes other than the root that would be deleted with an instance.
func doomedDisks(i *types.Instance) []types.InstanceBlockDeviceMapping {
	return slices.DeleteFunc(slices.Clone(i.BlockDeviceMappings), func(m types.InstanceBlockDeviceMapping) bool {
		return isRoot(i, m) || !value(value(m.Ebs).DeleteOnTermination)
	})
}

// keepDataDisks clears DeleteOnTermination on them, and waits until EC2 shows that.
func (r *region) keepDataDisks(ctx context.Context, i *types.Instance) error {
	in := &ec2.ModifyInstanceAttributeInput{InstanceId: i.InstanceId}
	for _, m := range doomedDisks(i) {
		if !r.Would("keep the volume %s from being deleted with the instance", value(m.Ebs.VolumeId)) {
			in.BlockDeviceMappings = append(in.BlockDeviceMappings, types.InstanceBlockDeviceMappingSpecification{
				DeviceName: m.DeviceName, Ebs: &types.EbsInstanceBlockDeviceSpecification{VolumeId: m.Ebs.VolumeId, DeleteOnTermination: new(false)},
			})
		}
	}
	if len(in.BlockDeviceMappings) == 0 {
		return nil
	}
	id := client.InstanceID(i)
	q := &client.Request{Action: "keep the volumes of " + id}
	if _, err := client.Call(ctx, r.Region, q, r.EC2.ModifyInstanceAttribute, in); err != nil {
		return err
	}
	_, err := client.WaitFor(ctx, r.Region, "the change to the volumes of "+id, func() (*types.Instance, error) {
		now, err := r.waitForInstance(ctx, id, client.AnyState)
		if err != nil || len(doomedDisks(now)) > 0 {
			return nil, err
		}
		return now, nil
	}, client.AnyState)
	return err
}
