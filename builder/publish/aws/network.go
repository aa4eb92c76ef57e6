package aws

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// findZone returns the zone of the existing instance or else of the subnet, or "" if there is neither.
func (r *region) findZone(ctx context.Context, subnetID string, existing *types.Instance) (string, error) {
	if existing != nil || subnetID == "" {
		return instanceZone(existing), nil
	}
	in := &ec2.DescribeSubnetsInput{SubnetIds: []string{subnetID}}
	out, err := call(ctx, r, &request{action: "look for the subnet"}, r.ec2.DescribeSubnets, in)
	subnet, err := first(value(out).Subnets, err)
	return value(value(subnet).AvailabilityZone), err
}

// lookUpAddress takes an Elastic IP's address, allocation ID or Name tag.
func (r *region) lookUpAddress(ctx context.Context, name string) (*types.Address, error) {
	in := &ec2.DescribeAddressesInput{Filters: tagFilter(nameTag, name)}
	if _, err := netip.ParseAddr(name); err == nil {
		in.Filters = filter("public-ip", name)
	} else if allocationIDPattern.MatchString(name) {
		in.Filters = filter("allocation-id", name)
	}
	out, err := call(ctx, r, &request{action: "look for the Elastic IP"}, r.ec2.DescribeAddresses, in)
	if err != nil {
		return nil, err
	}
	if len(out.Addresses) != 1 {
		return nil, fmt.Errorf("%d Elastic IPs in %s match %s, and exactly one must", len(out.Addresses), r.name, name)
	}
	return &out.Addresses[0], nil
}

func isAssociated(a *types.Address, instance *types.Instance) bool {
	return instance != nil && value(a.InstanceId) == instanceID(instance)
}

// findAddress returns the Elastic IP, which must be free or the existing instance's, or nil if name is empty.
func (r *region) findAddress(ctx context.Context, name string, existing *types.Instance) (*types.Address, error) {
	if name == "" {
		return nil, nil
	}
	address, err := r.lookUpAddress(ctx, name)
	if err != nil {
		return nil, err
	}
	if value(address.AssociationId) != "" && !isAssociated(address, existing) {
		user := strings.TrimSpace(value(address.InstanceId) + " " + value(address.NetworkInterfaceId))
		return nil, fmt.Errorf("the Elastic IP %s is in use by %s", name, user)
	}
	return address, nil
}

func (r *region) associateAddress(ctx context.Context, name string, address *types.Address, instance *types.Instance) error {
	if address == nil || isAssociated(address, instance) || r.Would("give it the Elastic IP %s", value(address.PublicIp)) {
		return nil
	}
	q := &request{
		action:     "associate the Elastic IP",
		staleCodes: []string{instanceNotFound, "InvalidInstanceID", "IncorrectInstanceState"},
	}
	_, associateErr := call(ctx, r, q, r.ec2.AssociateAddress,
		&ec2.AssociateAddressInput{AllocationId: address.AllocationId, InstanceId: instance.InstanceId, AllowReassociation: new(false)})
	if !hasCode(associateErr, "Resource.AlreadyAssociated") {
		return associateErr
	}
	// An attempt that lost its response may have associated it.
	address, err := waitFor(ctx, r, "the Elastic IP", func() (*types.Address, error) {
		a, err := r.lookUpAddress(ctx, name)
		if value(value(a).AssociationId) == "" {
			return nil, err
		}
		return a, nil
	}, anyState)
	if err != nil || !isAssociated(address, instance) {
		return associateErr
	}
	return nil
}

// allowForwarding turns the source/destination check off, which RunInstances cannot. It names
// the interface, since EC2 refuses to change an instance to which a CNI plugin has added more.
func (r *region) allowForwarding(ctx context.Context, instance *types.Instance) error {
	var primary types.InstanceNetworkInterface
	for _, nic := range value(instance).NetworkInterfaces {
		if value(value(nic.Attachment).DeviceIndex) == 0 {
			primary = nic
		}
	}
	if primary.SourceDestCheck != nil && !*primary.SourceDestCheck || r.Would("turn its source/destination check off") {
		return nil
	}
	q := &request{action: "turn the source/destination check off", staleCodes: []string{"InvalidNetworkInterfaceID.NotFound"}}
	_, err := call(ctx, r, q, r.ec2.ModifyNetworkInterfaceAttribute, &ec2.ModifyNetworkInterfaceAttributeInput{
		NetworkInterfaceId: primary.NetworkInterfaceId, SourceDestCheck: &types.AttributeBooleanValue{Value: new(false)},
	})
	return err
}
