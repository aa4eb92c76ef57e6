package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const noInstance = "InvalidInstanceID.NotFound"

// instances lists the oldest first.
func (r *region) instances(ctx context.Context, in *ec2.DescribeInstancesInput) (instances []types.Instance, err error) {
	out, err := call(ctx, r, &request{action: "look for instances"}, r.ec2.DescribeInstances, in)
	for _, reservation := range value(out).Reservations {
		instances = append(instances, reservation.Instances...)
	}
	slices.SortFunc(instances, func(a, b types.Instance) int {
		return cmp.Or(value(a.LaunchTime).Compare(value(b.LaunchTime)), cmp.Compare(value(a.InstanceId), value(b.InstanceId)))
	})
	return instances, ignore(err, noInstance)
}

func state(i *types.Instance) types.InstanceStateName { return value(i.State).Name }

func ended(i types.Instance) bool {
	return state(&i) == types.InstanceStateNameShuttingDown || state(&i) == types.InstanceStateNameTerminated
}

func (r *region) awaitInstance(ctx context.Context, id string, settled func(*types.Instance) bool) (*types.Instance, error) {
	return await(ctx, r, "the instance "+id, func() (*types.Instance, error) {
		return first(r.instances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id}}))
	}, settled)
}

func (l *launcher) namesakes(ctx context.Context) ([]types.Instance, error) {
	instances, err := l.instances(ctx, &ec2.DescribeInstancesInput{Filters: filter("tag:"+nameTag, l.o.Name)})
	return slices.DeleteFunc(instances, ended), err
}

func (l *launcher) findInstance(ctx context.Context) error {
	instances, err := l.namesakes(ctx)
	for _, i := range instances {
		if tagValue(i.Tags, job.LaunchTag) != job.Fingerprint(l.imageID, l.o.LaunchOptions) {
			return fmt.Errorf("the name %s is taken in %s by %s, which was not launched from this image and config; choose another name", l.o.Name, l.name, value(i.InstanceId))
		}
	}
	l.instance, err = first(instances, err)
	l.existed = l.instance != nil
	return err
}

// start makes the instance unless it exists, and waits for it.
func (l *launcher) start(ctx context.Context) error {
	if l.existed {
		if l.DryRun {
			return nil
		}
		if err := l.adopt(ctx, l.instanceID(), l.instance.Tags); err != nil {
			return err
		}
		return l.awaitRunning(ctx, l.instanceID())
	}
	in, err := l.runInput()
	if err != nil || l.Would("start the %s instance %s in %s", in.InstanceType, l.o.Name, cmp.Or(l.zone, l.name)) {
		return err
	}
	return l.Task("start the instance", 0, func(func(int64)) error {
		m := &made{kind: "the instance", name: l.o.Name, remove: l.terminate, find: func(ctx context.Context) (*string, error) {
			i, err := first(l.instances(ctx, &ec2.DescribeInstancesInput{Filters: filter("tag:"+runTag, l.run)}))
			return value(i).InstanceId, err
		}}
		err := l.create(ctx, m, &request{action: "start the instance"}, func(ctx context.Context) (*string, error) {
			out, err := l.ec2.RunInstances(ctx, in)
			i, err := first(value(out).Instances, err)
			return value(i).InstanceId, err
		})
		if err != nil {
			return err
		}
		if err := l.awaitRunning(ctx, m.id); err != nil {
			return err
		}
		// EC2 lets instances share a name. If a parallel run has started one too, the younger gives way.
		oldest, err := first(l.namesakes(ctx))
		if oldest != nil && value(oldest.InstanceId) != m.id {
			return fmt.Errorf("another run has just started %s under the name %s", value(oldest.InstanceId), l.o.Name)
		}
		return err
	})
}

func (l *launcher) runInput() (*ec2.RunInstancesInput, error) {
	data, err := userData(l.o.UserData, value(value(l.volume).VolumeId))
	machineType := "m6i.large"
	if l.image.Architecture == types.ArchitectureValuesArm64 {
		machineType = "m6g.large"
	}
	tags := with(l.birthTags(l.o.Name), job.LaunchTag, job.Fingerprint(l.imageID, l.o.LaunchOptions))
	in := &ec2.RunInstancesInput{
		ImageId:      &l.imageID,
		MinCount:     new(int32(1)),
		MaxCount:     new(int32(1)),
		ClientToken:  l.token("instance"),
		InstanceType: types.InstanceType(cmp.Or(l.o.MachineType, machineType)),
		UserData:     &data,
		// Only an interface can decline the subnet's public address, and EC2 then wants all the network's settings on it.
		NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex:              new(int32(0)),
			SubnetId:                 optional(l.o.Subnet),
			Groups:                   l.o.SecurityGroups,
			PrivateIpAddress:         optional(l.o.InternalAddress),
			AssociatePublicIpAddress: new(l.o.PublicAddress),
			DeleteOnTermination:      new(true),
		}},
		// The AMI's own setting would give two hops.
		MetadataOptions: &types.InstanceMetadataOptionsRequest{
			HttpEndpoint:            types.InstanceMetadataEndpointStateEnabled,
			HttpTokens:              types.HttpTokensStateRequired,
			HttpPutResponseHopLimit: new(int32(cmp.Or(l.o.MetadataHops, 1))),
		},
		BlockDeviceMappings: []types.BlockDeviceMapping{{
			DeviceName: l.image.RootDeviceName,
			Ebs: &types.EbsBlockDevice{
				VolumeSize: new(int32(l.o.BootDiskGiB)), VolumeType: types.VolumeTypeGp3, Encrypted: new(true), DeleteOnTermination: new(true),
			},
		}},
		TagSpecifications: tagsFor(tags, types.ResourceTypeInstance),
	}
	// The boot volume gets no Name, or it could be taken for a data disk.
	if len(l.Tags) > 0 {
		in.TagSpecifications = append(in.TagSpecifications, tagsFor(l.Tags, types.ResourceTypeVolume, types.ResourceTypeNetworkInterface)...)
	}
	if l.o.Subnet == "" && l.zone != "" {
		in.Placement = &types.Placement{AvailabilityZone: new(l.zone)}
	}
	if profile := l.o.InstanceProfile; strings.HasPrefix(profile, "arn:") {
		in.IamInstanceProfile = &types.IamInstanceProfileSpecification{Arn: &profile}
	} else if profile != "" {
		in.IamInstanceProfile = &types.IamInstanceProfileSpecification{Name: &profile}
	}
	if l.o.Spot { // a persistent request would start another machine once this one is gone
		in.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{
			MarketType:  types.MarketTypeSpot,
			SpotOptions: &types.SpotMarketOptions{SpotInstanceType: types.SpotInstanceTypeOneTime},
		}
	}
	return in, err
}

func (l *launcher) awaitRunning(ctx context.Context, id string) (err error) {
	l.instance, err = l.awaitInstance(ctx, id, func(i *types.Instance) bool { return state(i) != types.InstanceStateNamePending })
	if err != nil {
		return err
	}
	if ended(*l.instance) {
		reason := value(l.instance.StateReason)
		return &publish.RefusedError{Action: "start " + id + " in " + l.name, Code: value(reason.Code),
			Message: cmp.Or(strings.TrimPrefix(value(reason.Message), value(reason.Code)+": "), "it was terminated")}
	}
	if state(l.instance) != types.InstanceStateNameRunning {
		l.Log.Warn("the machine is not running", "id", id, "state", state(l.instance))
	}
	l.zone = value(value(l.instance.Placement).AvailabilityZone)
	return nil
}

func (l *launcher) terminate(ctx context.Context, id string) error {
	instance, err := l.awaitInstance(ctx, id, listed)
	if err != nil || l.spared(id, instance.Tags) {
		return err
	}
	q := &request{action: "terminate " + id, lag: []string{noInstance}}
	if _, err := call(ctx, l.region, q, l.ec2.TerminateInstances, &ec2.TerminateInstancesInput{InstanceIds: []string{id}}); err != nil {
		return err
	}
	// Until then it holds its volume and its addresses, which a second try needs.
	_, err = l.awaitInstance(ctx, id, func(i *types.Instance) bool { return state(i) == types.InstanceStateNameTerminated })
	return err
}
