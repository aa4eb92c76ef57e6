package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// InstanceID is empty for a nil instance.
func InstanceID(i *types.Instance) string { return Value(Value(i).InstanceId) }

func InstanceState(i *types.Instance) types.InstanceStateName { return Value(i.State).Name }

func IsTerminated(i *types.Instance) bool {
	return InstanceState(i) == types.InstanceStateNameTerminated
}

// Instances lists the oldest first.
func (r *Region) Instances(ctx context.Context, in *ec2.DescribeInstancesInput) (instances []types.Instance, err error) {
	in.MaxResults = maxResults(in.InstanceIds)
	reservations, err := AllPages(func(token *string) ([]types.Reservation, *string, error) {
		in.NextToken = token
		out, err := Call(ctx, r, &Request{Action: "look for instances"}, r.EC2.DescribeInstances, in)
		return Value(out).Reservations, Value(out).NextToken, err
	})
	for _, reservation := range reservations {
		instances = append(instances, reservation.Instances...)
	}
	slices.SortFunc(instances, func(a, b types.Instance) int {
		return cmp.Or(Value(a.LaunchTime).Compare(Value(b.LaunchTime)), cmp.Compare(InstanceID(&a), InstanceID(&b)))
	})
	return instances, Ignore(err, InstanceNotFound)
}
