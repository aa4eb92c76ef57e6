package aws

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// TerminateOptions are the settings of Terminate.
type TerminateOptions struct {
	publish.Common
	Account
}

// Terminate removes the instance that Launch started under a name, and waits until it
// is gone. It keeps every volume but the root, and the Elastic IP.
func Terminate(ctx context.Context, name string, o TerminateOptions) (*publish.Termination, error) {
	if name == "" {
		return nil, validate.Errorf("", "the machine's name is missing")
	}
	if err := nameTagRule.Required("", "name", name); err != nil {
		return nil, err
	}
	r, err := o.open(ctx, o.Common, "")
	if err != nil {
		return nil, err
	}
	result, err := r.terminateNamed(ctx, name)
	return result, r.Finish(ctx, err)
}

func (r *region) terminateNamed(ctx context.Context, name string) (*publish.Termination, error) {
	instances, err := r.instances(ctx, &ec2.DescribeInstancesInput{Filters: tagFilter(nameTag, name)})
	if err != nil {
		return nil, err
	}
	var launched []types.Instance
	for _, i := range instances {
		switch ours := tagValue(i.Tags, job.LaunchTag) != ""; {
		case !ours && !isTerminating(i):
			return nil, fmt.Errorf("%s in %s is named %s, but nodebake did not launch it", instanceID(&i), r.name, name)
		case ours && !isTerminated(&i):
			launched = append(launched, i)
		}
	}
	result := &publish.Termination{Cloud: cloudName, Name: name}
	for _, i := range launched {
		id := instanceID(&i)
		result.Kept = append(result.Kept, outliving(&i)...)
		if err := r.keepDataDisks(ctx, &i); err != nil {
			return nil, err
		}
		if r.Would("terminate the instance %s in %s", id, r.name) {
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
	id := instanceID(i)
	if _, err := call(ctx, r, &request{action: "keep the volumes of " + id}, r.ec2.ModifyInstanceAttribute, in); err != nil {
		return err
	}
	_, err := waitFor(ctx, r, "the change to the volumes of "+id, func() (*types.Instance, error) {
		now, err := r.waitForInstance(ctx, id, anyState)
		if err != nil || len(doomedDisks(now)) > 0 {
			return nil, err
		}
		return now, nil
	}, anyState)
	return err
}
