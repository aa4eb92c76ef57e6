package aws

import (
	"cmp"
	"context"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/machine"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

var (
	subnetRule = validate.NewRule(`subnet`+client.IDSuffix, "the ID of a subnet")
	groupRule  = validate.NewRule(`sg`+client.IDSuffix, "the ID of a security group")
	// nameTagRule is what a Name tag can hold and a filter can find. Filters treat * and ? as wildcards.
	nameTagRule = validate.NewRule(`[^*?\\[:cntrl:]]{0,255}`, `up to 255 characters, with no control character and none of * ? \`)
)

// LaunchOptions are the settings of Launch. ReservedAddress is an Elastic IP: its
// address, allocation ID or Name tag. DataDisk is a volume's Name tag or ID. In UserData
// that is plain text, /dev/disk/by-id/nodebake-data is replaced by that volume's device.
type LaunchOptions struct {
	publish.LaunchOptions
	Account
	// Subnet is an ID. Without it the machine is in the default VPC.
	Subnet string
	// SecurityGroups are IDs. Without them the machine has its VPC's default group.
	SecurityGroups []string
	// PublicAddress asks for a public IPv4 address from AWS's pool. Without it the machine gets none, whatever its subnet offers.
	PublicAddress bool
	// InstanceProfile is a name or an ARN.
	InstanceProfile string
	// MetadataHops is the hop limit of the metadata service. It defaults to 1,
	// which keeps pods that have a network of their own from reading the user data.
	MetadataHops int
	// IPForwarding turns the source/destination check off, so that the machine can route its pods' addresses.
	IPForwarding bool
	// VolumeInitializationRate is how many MiB a second EBS loads into the boot disk from its snapshot, from 100 to 300.
	// AWS charges for it. With 0, EBS loads blocks at its own pace.
	VolumeInitializationRate int
}

func (o LaunchOptions) validate() error {
	err := cmp.Or(
		validate.Launch(o.LaunchOptions),
		o.validateAccount(),
		validateTags(o.Tags),
		subnetRule.Optional("Subnet", "subnet", o.Subnet),
		groupRule.Required("SecurityGroups", "security group", o.SecurityGroups...),
		nameTagRule.Required("Name", "name", o.Name),
		nameTagRule.Optional("DataDisk", "data disk", o.DataDisk),
		nameTagRule.Optional("ReservedAddress", "reserved address", o.ReservedAddress),
	)
	if err != nil {
		return err
	}
	_, hasNameTag := o.Tags[client.NameTag]
	switch {
	case o.Subnet == "" && o.InternalAddress != "":
		return validate.Errorf("Subnet", "an internal address needs a subnet")
	case o.MetadataHops < 0 || o.MetadataHops > 64:
		return validate.Errorf("MetadataHops", "the metadata service's hop limit is 1 to 64, not %d", o.MetadataHops)
	case o.VolumeInitializationRate != 0 && (o.VolumeInitializationRate < 100 || o.VolumeInitializationRate > 300):
		return validate.Errorf("VolumeInitializationRate", "a volume's initialization rate is 100 to 300 MiB/s, not %d", o.VolumeInitializationRate)
	case o.BootDiskGiB > maxVolumeGiB:
		return validate.Errorf("BootDiskGiB", "an EBS volume has at most %d GiB", maxVolumeGiB)
	case o.DataDiskGiB > maxVolumeGiB:
		return validate.Errorf("DataDiskGiB", "an EBS volume has at most %d GiB", maxVolumeGiB)
	case hasNameTag:
		return validate.Errorf("Name", "the tag Name holds the machine's name; set the name instead")
	}
	return machine.ValidateUserData(o.UserData, o.DataDisk != "")
}

// Launch starts one instance of an AMI, and waits until it runs. If it fails it removes
// what it has created, or returns a *publish.LeftoverError.
func Launch(ctx context.Context, imageID string, o LaunchOptions) (*publish.Machine, error) {
	if err := cmp.Or(o.validate(), client.AMIRule.Required("", "image", imageID)); err != nil {
		return nil, err
	}
	r, err := o.open(ctx, o.Common, "")
	if err != nil {
		return nil, err
	}
	result, err := machine.Launch(ctx, r, imageID, machine.Options{
		LaunchOptions: o.LaunchOptions, Subnet: o.Subnet, SecurityGroups: o.SecurityGroups, PublicAddress: o.PublicAddress,
		InstanceProfile: o.InstanceProfile, MetadataHops: o.MetadataHops, IPForwarding: o.IPForwarding,
		VolumeInitializationRate: o.VolumeInitializationRate,
	})
	return result, r.Finish(ctx, err)
}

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
	result, err := machine.Terminate(ctx, r, name)
	return result, r.Finish(ctx, err)
}
