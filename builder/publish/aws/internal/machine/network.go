package machine

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
)

var allocationIDPattern = regexp.MustCompile(`^eipalloc` + client.IDSuffix + `$`)

// findZone returns the zone of the existing instance or else of the subnet, or "" if there is neither.
func (r *region) findZone(ctx context.Context, subnetID string, existing *types.Instance) (string, error) {
	if existing != nil || subnetID == "" {
		return instanceZone(existing), nil
	}
	in := &ec2.DescribeSubnetsInput{SubnetIds: []string{subnetID}}
	out, err := client.Call(ctx, r.Region, &client.Request{Action: "look for the subnet"}, r.EC2.DescribeSubnets, in)
	subnet, err := client.First(value(out).Subnets, err)
	return value(value(subnet).AvailabilityZone), err
}

// lookUpAddress takes an Elastic IP's address, allocation ID or Name tag.
func (r *region) lookUpAddress(ctx context.Context, name string) (*types.Address, error) {
	in := &ec2.DescribeAddressesInput{Filters: client.TagFilter(client.NameTag, name)}
	if _, err := netip.ParseAddr(name); err == nil {
		in.Filters = client.Filter("public-ip", name)
	} else if allocationIDPattern.MatchString(name) {
		in.Filters = client.Filter("allocation-id", name)
	}
	out, err := client.Call(ctx, r.Region, &client.Request{Action: "look for the Elastic IP"}, r.EC2.DescribeAddresses, in)
	if err != nil {
		return nil, err
	}
	if len(out.Addresses) != 1 {
		return nil, fmt.Errorf("%d Elastic IPs in %s match %s, and exactly one must", len(out.Addresses), r.Name, name)
	}
	return &out.Addresses[0], nil
}

func isAssociated(a *types.Address, instance *types.Instance) bool {
	return instance != nil && value(a.InstanceId) == client.InstanceID(instance)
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
	q := &client.Request{
		Action:     "associate the Elastic IP",
		StaleCodes: []string{client.InstanceNotFound, "InvalidInstanceID", "IncorrectInstanceState"},
	}
	_, associateErr := client.Call(ctx, r.Region, q, r.EC2.AssociateAddress,
		&ec2.AssociateAddressInput{AllocationId: address.AllocationId, InstanceId: instance.InstanceId, AllowReassociation: new(false)})
	if !client.HasCode(associateErr, "Resource.AlreadyAssociated") {
		return associateErr
	}
	// An attempt that lost its response may have associated it.
	address, err := client.WaitFor(ctx, r.Region, "the Elastic IP", func() (*types.Address, error) {
		a, err := r.lookUpAddress(ctx, name)
		if value(value(a).AssociationId) == "" {
			return nil, err
		}
		return a, nil
	}, client.AnyState)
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
	q := &client.Request{Action: "turn the source/destination check off", StaleCodes: []string{"InvalidNetworkInterfaceID.NotFound"}}
	_, err := client.Call(ctx, r.Region, q, r.EC2.ModifyNetworkInterfaceAttribute, &ec2.ModifyNetworkInterfaceAttributeInput{
		NetworkInterfaceId: primary.NetworkInterfaceId, SourceDestCheck: &types.AttributeBooleanValue{Value: new(false)},
	})
	return err
}
