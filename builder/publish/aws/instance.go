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

// These return the zero value for a nil instance.
func instanceID(i *types.Instance) string   { return value(value(i).InstanceId) }
func instanceZone(i *types.Instance) string { return value(value(value(i).Placement).AvailabilityZone) }

func instanceState(i *types.Instance) types.InstanceStateName { return value(i.State).Name }

func isTerminated(i *types.Instance) bool {
	return instanceState(i) == types.InstanceStateNameTerminated
}

func isTerminating(i types.Instance) bool {
	return instanceState(&i) == types.InstanceStateNameShuttingDown || isTerminated(&i)
}

// instances lists the oldest first.
func (r *region) instances(ctx context.Context, in *ec2.DescribeInstancesInput) (instances []types.Instance, err error) {
	in.MaxResults = maxResults(in.InstanceIds)
	reservations, err := allPages(func(token *string) ([]types.Reservation, *string, error) {
		in.NextToken = token
		out, err := call(ctx, r, &request{action: "look for instances"}, r.ec2.DescribeInstances, in)
		return value(out).Reservations, value(out).NextToken, err
	})
	for _, reservation := range reservations {
		instances = append(instances, reservation.Instances...)
	}
	slices.SortFunc(instances, func(a, b types.Instance) int {
		return cmp.Or(value(a.LaunchTime).Compare(value(b.LaunchTime)), cmp.Compare(instanceID(&a), instanceID(&b)))
	})
	return instances, ignore(err, instanceNotFound)
}

// instancesNamed leaves out those that are terminating or terminated.
func (r *region) instancesNamed(ctx context.Context, name string) ([]types.Instance, error) {
	instances, err := r.instances(ctx, &ec2.DescribeInstancesInput{Filters: tagFilter(nameTag, name)})
	return slices.DeleteFunc(instances, isTerminating), err
}

func (r *region) waitForInstance(ctx context.Context, id string, ready func(*types.Instance) bool) (*types.Instance, error) {
	return waitFor(ctx, r, "the instance "+id, func() (*types.Instance, error) {
		return first(r.instances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id}}))
	}, ready)
}

// findInstance returns the instance of an identical earlier launch, or nil.
func (r *region) findInstance(ctx context.Context, name, fingerprint string) (*types.Instance, error) {
	instances, err := r.instancesNamed(ctx, name)
	for _, i := range instances {
		if tagValue(i.Tags, job.LaunchTag) != fingerprint {
			return nil, fmt.Errorf("the name %s is taken in %s by %s, which was not launched from this image and config; choose another name",
				name, r.name, instanceID(&i))
		}
	}
	return first(instances, err)
}

// ensureInstance starts the instance unless it exists, and waits for it. A dry run returns nil for a new one.
func (r *region) ensureInstance(ctx context.Context, o LaunchOptions, plan launchPlan) (instance *types.Instance, err error) {
	if plan.instance != nil {
		if r.DryRun {
			return plan.instance, nil
		}
		if err := r.adopt(ctx, instanceID(plan.instance), plan.instance.Tags); err != nil {
			return nil, err
		}
		return r.waitUntilRunning(ctx, instanceID(plan.instance))
	}
	in, err := r.runInput(o, plan)
	if err != nil {
		return nil, err
	}
	if r.Would("start the %s instance %s in %s", in.InstanceType, o.Name, cmp.Or(plan.zone, r.name)) {
		return nil, nil
	}
	err = r.Task("start the instance", func() error {
		instance, err = r.runInstance(ctx, o.Name, in)
		return err
	})
	return instance, err
}

func (r *region) runInstance(ctx context.Context, name string, in *ec2.RunInstancesInput) (*types.Instance, error) {
	res := &resource{kind: "the instance", name: name, remove: r.removeInstance}
	res.find = func(ctx context.Context) (*string, error) {
		i, err := first(r.instances(ctx, &ec2.DescribeInstancesInput{Filters: tagFilter(job.RunTag, r.runID)}))
		return value(i).InstanceId, err
	}
	err := r.create(ctx, res, &request{action: "start the instance"}, func(ctx context.Context) (*string, error) {
		out, err := r.ec2.RunInstances(ctx, in)
		i, err := first(value(out).Instances, err)
		return value(i).InstanceId, err
	})
	if err != nil {
		return nil, err
	}
	instance, err := r.waitUntilRunning(ctx, res.id)
	if err != nil {
		return nil, err
	}
	// EC2 lets instances share a name. If a parallel run has started one too, only the older stays.
	oldest, err := first(r.instancesNamed(ctx, name))
	if oldest != nil && instanceID(oldest) != res.id {
		return nil, fmt.Errorf("another run has just started %s under the name %s", instanceID(oldest), name)
	}
	return instance, err
}

func defaultInstanceType(image *types.Image) string {
	if image.Architecture == types.ArchitectureValuesArm64 {
		return "m6g.large"
	}
	return "m6i.large"
}

func (r *region) runInput(o LaunchOptions, plan launchPlan) (*ec2.RunInstancesInput, error) {
	userData, err := encodeUserData(o.UserData, value(value(plan.volume).VolumeId))
	if err != nil {
		return nil, err
	}
	tags := r.createTags(job.WithTag(r.Tags, job.LaunchTag, plan.fingerprint), o.Name)
	in := &ec2.RunInstancesInput{
		ImageId:      plan.image.ImageId,
		MinCount:     new(int32(1)),
		MaxCount:     new(int32(1)),
		ClientToken:  r.clientToken("instance"),
		InstanceType: types.InstanceType(cmp.Or(o.MachineType, defaultInstanceType(plan.image))),
		UserData:     &userData,
		// Only a network interface can decline the subnet's public address, and EC2 then wants all network settings on it.
		NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex:              new(int32(0)),
			SubnetId:                 optional(o.Subnet),
			Groups:                   o.SecurityGroups,
			PrivateIpAddress:         optional(o.InternalAddress),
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
		TagSpecifications:  tagSpecs(tags, types.ResourceTypeInstance),
	}
	// The boot volume gets no Name, or it could be mistaken for a data disk.
	if len(r.Tags) > 0 {
		in.TagSpecifications = append(in.TagSpecifications, tagSpecs(r.Tags, types.ResourceTypeVolume, types.ResourceTypeNetworkInterface)...)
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
	instance, err := r.waitForInstance(ctx, id, func(i *types.Instance) bool { return instanceState(i) != types.InstanceStateNamePending })
	if err != nil {
		return nil, err
	}
	if isTerminating(*instance) {
		reason := value(instance.StateReason)
		return nil, &publish.APIError{
			Action: "start " + id + " in " + r.name, Code: value(reason.Code),
			Message: cmp.Or(strings.TrimPrefix(value(reason.Message), value(reason.Code)+": "), "it was terminated"),
		}
	}
	if instanceState(instance) != types.InstanceStateNameRunning {
		r.Log.Warn("the machine is not running", "id", id, "state", instanceState(instance))
	}
	return instance, nil
}

func (r *region) removeInstance(ctx context.Context, id string) error {
	instance, err := r.waitForInstance(ctx, id, anyState)
	if err != nil || r.keepIfAdopted(id, instance.Tags) {
		return err
	}
	return r.terminate(ctx, id)
}

func (r *region) terminate(ctx context.Context, id string) error {
	q := &request{action: "terminate " + id, staleCodes: []string{instanceNotFound}}
	if _, err := call(ctx, r, q, r.ec2.TerminateInstances, &ec2.TerminateInstancesInput{InstanceIds: []string{id}}); err != nil {
		return err
	}
	// Until it is terminated it holds its volume and its addresses, which the next launch needs.
	_, err := r.waitForInstance(ctx, id, isTerminated)
	return ignoreNotListed(err)
}
