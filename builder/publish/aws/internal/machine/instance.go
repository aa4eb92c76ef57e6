package machine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// instanceZone is empty for a nil instance.
func instanceZone(i *types.Instance) string { return value(value(value(i).Placement).AvailabilityZone) }

func isTerminating(i types.Instance) bool {
	return client.InstanceState(&i) == types.InstanceStateNameShuttingDown || client.IsTerminated(&i)
}

// instancesNamed leaves out those that are terminating or terminated.
func (r *region) instancesNamed(ctx context.Context, name string) ([]types.Instance, error) {
	instances, err := r.Instances(ctx, &ec2.DescribeInstancesInput{Filters: client.TagFilter(client.NameTag, name)})
	return slices.DeleteFunc(instances, isTerminating), err
}

func (r *region) waitForInstance(ctx context.Context, id string, ready func(*types.Instance) bool) (*types.Instance, error) {
	return client.WaitFor(ctx, r.Region, "the instance "+id, func() (*types.Instance, error) {
		return client.First(r.Instances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id}}))
	}, ready)
}

// findInstance returns the instance of an identical earlier launch, or nil.
func (r *region) findInstance(ctx context.Context, name, fingerprint string) (*types.Instance, error) {
	instances, err := r.instancesNamed(ctx, name)
	for _, i := range instances {
		if client.TagValue(i.Tags, job.LaunchTag) != fingerprint {
			return nil, fmt.Errorf("the name %s is taken in %s by %s, which was not launched from this image and config; choose another name",
				name, r.Name, client.InstanceID(&i))
		}
	}
	return client.First(instances, err)
}

// ensureInstance starts the instance unless it exists, and waits for it. A dry run returns nil for a new one.
func (r *region) ensureInstance(ctx context.Context, o Options, plan launchPlan) (instance *types.Instance, err error) {
	if plan.instance != nil {
		if r.DryRun {
			return plan.instance, nil
		}
		if err := r.Adopt(ctx, client.InstanceID(plan.instance), plan.instance.Tags); err != nil {
			return nil, err
		}
		return r.waitUntilRunning(ctx, client.InstanceID(plan.instance))
	}
	in, err := r.runInput(o, plan)
	if err != nil {
		return nil, err
	}
	if r.Would("start the %s instance %s in %s", in.InstanceType, o.Name, cmp.Or(plan.zone, r.Name)) {
		return nil, nil
	}
	err = r.Task("start the instance", func() error {
		instance, err = r.runInstance(ctx, o.Name, in)
		return err
	})
	return instance, err
}

func (r *region) runInstance(ctx context.Context, name string, in *ec2.RunInstancesInput) (*types.Instance, error) {
	res := &client.Resource{Kind: "the instance", Name: name, Remove: r.removeInstance}
	res.Find = func(ctx context.Context) (*string, error) {
		i, err := client.First(r.Instances(ctx, &ec2.DescribeInstancesInput{Filters: client.TagFilter(job.RunTag, r.RunID)}))
		return value(i).InstanceId, err
	}
	err := r.Create(ctx, res, &client.Request{Action: "start the instance"}, func(ctx context.Context) (*string, error) {
		out, err := r.EC2.RunInstances(ctx, in)
		i, err := client.First(value(out).Instances, err)
		return value(i).InstanceId, err
	})
	if err != nil {
		return nil, err
	}
	instance, err := r.waitUntilRunning(ctx, res.ID)
	if err != nil {
		return nil, err
	}
	// EC2 lets instances share a name. If a parallel run has started one too, only the older stays.
	oldest, err := client.First(r.instancesNamed(ctx, name))
	if oldest != nil && client.InstanceID(oldest) != res.ID {
		return nil, fmt.Errorf("another run has just started %s under the name %s", client.InstanceID(oldest), name)
	}
	return instance, err
}

func defaultInstanceType(image *types.Image) string {
	if image.Architecture == types.ArchitectureValuesArm64 {
		return "m6g.large"
	}
	return "m6i.large"
}

func (r *region) runInput(o Options, plan launchPlan) (*ec2.RunInstancesInput, error) {
	userData, err := encodeUserData(o.UserData, value(value(plan.volume).VolumeId))
	if err != nil {
		return nil, err
	}
	tags := r.CreateTags(job.WithTag(r.Tags, job.LaunchTag, plan.fingerprint), o.Name)
	in := &ec2.RunInstancesInput{
		ImageId:      plan.image.ImageId,
		MinCount:     new(int32(1)),
		MaxCount:     new(int32(1)),
		ClientToken:  r.ClientToken("instance"),
		InstanceType: types.InstanceType(cmp.Or(o.MachineType, defaultInstanceType(plan.image))),
		UserData:     &userData,
		// Only a network interface can decline the subnet's public address, and EC2 then wants all network settings on it.
		NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex:              new(int32(0)),
			SubnetId:                 client.Optional(o.Subnet),
			Groups:                   o.SecurityGroups,
			PrivateIpAddress:         client.Optional(o.InternalAddress),
			AssociatePublicIpAddress: new(o.PublicAddress),
			DeleteOnTermination:      new(true),
		}},
		// The AMI's own setting would allow two hops.
		MetadataOptions: &types.InstanceMetadataOptionsRequest{
			HttpEndpoint:            types.InstanceMetadataEndpointStateEnabled,
			HttpTokens:              types.HttpTokensStateRequired,
			HttpPutResponseHopLimit: new(int32(cmp.Or(o.MetadataHops, 1))),
		},
		BlockDeviceMappings: []types.BlockDeviceMapping{{
			DeviceName: plan.image.RootDeviceName,
			Ebs: &types.EbsBlockDevice{
				VolumeSize:          new(int32(plan.bootDiskGiB)),
				VolumeType:          types.VolumeTypeGp3,
				Encrypted:           new(true),
				DeleteOnTermination: new(true),
			},
		}},
		IamInstanceProfile: instanceProfile(o.InstanceProfile),
		TagSpecifications:  client.TagSpecs(tags, types.ResourceTypeInstance),
	}
	if o.VolumeInitializationRate != 0 {
		in.BlockDeviceMappings[0].Ebs.VolumeInitializationRate = new(int32(o.VolumeInitializationRate))
	}
	// The boot volume gets no Name, or it could be mistaken for a data disk.
	if len(r.Tags) > 0 {
		in.TagSpecifications = append(in.TagSpecifications,
			client.TagSpecs(r.Tags, types.ResourceTypeVolume, types.ResourceTypeNetworkInterface)...)
	}
	if o.Subnet == "" && plan.zone != "" {
		in.Placement = &types.Placement{AvailabilityZone: &plan.zone}
	}
	if o.Spot {
		in.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{
			MarketType: types.MarketTypeSpot,
			// A persistent request would start another machine once this one is gone.
			SpotOptions: &types.SpotMarketOptions{SpotInstanceType: types.SpotInstanceTypeOneTime},
		}
	}
	return in, nil
}

func instanceProfile(nameOrARN string) *types.IamInstanceProfileSpecification {
	switch {
	case nameOrARN == "":
		return nil
	case strings.HasPrefix(nameOrARN, "arn:"):
		return &types.IamInstanceProfileSpecification{Arn: &nameOrARN}
	}
	return &types.IamInstanceProfileSpecification{Name: &nameOrARN}
}

func (r *region) waitUntilRunning(ctx context.Context, id string) (*types.Instance, error) {
	instance, err := r.waitForInstance(ctx, id, func(i *types.Instance) bool {
		return client.InstanceState(i) != types.InstanceStateNamePending
	})
	if err != nil {
		return nil, err
	}
	if isTerminating(*instance) {
		reason := value(instance.StateReason)
		return nil, &publish.APIError{
			Action: "start " + id + " in " + r.Name, Code: value(reason.Code),
			Message: cmp.Or(strings.TrimPrefix(value(reason.Message), value(reason.Code)+": "), "it was terminated"),
		}
	}
	if client.InstanceState(instance) != types.InstanceStateNameRunning {
		r.Log.Warn("the machine is not running", "id", id, "state", client.InstanceState(instance))
	}
	return instance, nil
}

func (r *region) removeInstance(ctx context.Context, id string) error {
	instance, err := r.waitForInstance(ctx, id, client.AnyState)
	if err != nil || r.KeepIfAdopted(id, instance.Tags) {
		return err
	}
	return r.terminate(ctx, id)
}

func (r *region) terminate(ctx context.Context, id string) error {
	q := &client.Request{Action: "terminate " + id, StaleCodes: []string{client.InstanceNotFound}}
	if _, err := client.Call(ctx, r.Region, q, r.EC2.TerminateInstances, &ec2.TerminateInstancesInput{InstanceIds: []string{id}}); err != nil {
		return err
	}
	// Until it is terminated it holds its volume and its addresses, which the next launch needs.
	_, err := r.waitForInstance(ctx, id, client.IsTerminated)
	return client.IgnoreNotListed(err)
}
