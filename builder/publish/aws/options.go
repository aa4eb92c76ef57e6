package aws

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const maxVolumeGiB = 65536

// Options are the settings of Publish.
type Options struct {
	publish.Options
	Account
	// Family groups the images that succeed each other. It defaults to the recipe's name, and an AMI that exists keeps its own.
	Family string
	// Encrypt asks for encrypted snapshots, by default with each region's default key.
	Encrypt bool
	// KMSKeys are the ARNs of keys: none, or one in each region that gets the image. They imply Encrypt.
	KMSKeys []string
	// CopyTo lists further regions that get the image.
	CopyTo []string
	// ShareWith lists who may launch the image in every region: the IDs of accounts, which may
	// also read its snapshot, and the ARNs of organizations and organizational units.
	ShareWith []string
	// Parent is the ID of an earlier snapshot or AMI. Only the blocks that differ from it are uploaded.
	Parent string
	// ParentImage is the file from which Parent was published. It saves asking AWS about each block.
	ParentImage string
}

// Validate checks the settings without credentials, the image or any request.
func (o Options) Validate() error {
	switch {
	case o.ParentImage != "" && o.Parent == "":
		return validate.Errorf("Parent", "a parent's image file needs the parent's ID too")
	case o.Encrypt && len(o.KMSKeys) == 0 && len(o.ShareWith) > 0:
		return validate.Errorf("KMSKeys", "sharing an encrypted image needs a KMS key of your own: AWS's default key cannot be shared")
	}
	return cmp.Or(
		validate.Publish(o.Options, maxVolumeGiB),
		o.validateAccount(),
		validateTags(o.Tags),
		o.validateTagRoom(),
		amiNameRule.Optional("Name", "name", o.Name),
		familyRule.Optional("Family", "family", o.Family),
		parentRule.Optional("Parent", "parent", o.Parent),
		keyRule.Required("KMSKeys", "KMS key", o.KMSKeys...),
		regionRule.Required("CopyTo", "region", o.CopyTo...),
		shareRule.Required("ShareWith", "account", o.ShareWith...),
	)
}

// targets returns each region once, the home region first, with its key. The options must be valid.
func (o Options) targets(s *session) ([]*target, error) {
	names := []string{s.config.Region}
	for _, name := range o.CopyTo {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	keys := map[string]string{}
	for _, key := range o.KMSKeys {
		region := keyRule.FindStringSubmatch(key)[1]
		if !slices.Contains(names, region) {
			return nil, validate.Errorf("KMSKeys", "the KMS key %s is in %s, which does not get the image", key, region)
		}
		if keys[region] != "" {
			return nil, validate.Errorf("KMSKeys", "there are two KMS keys for %s", region)
		}
		keys[region] = key
	}
	var targets []*target
	for _, name := range names {
		if len(keys) > 0 && keys[name] == "" {
			return nil, validate.Errorf("KMSKeys", "there is no KMS key for %s, and a key works only in its own region", name)
		}
		targets = append(targets, &target{region: s.region(name), encrypt: o.Encrypt || len(keys) > 0, key: keys[name]})
	}
	return targets, nil
}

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
	_, hasNameTag := o.Tags[nameTag]
	switch {
	case o.Subnet == "" && o.InternalAddress != "":
		return validate.Errorf("Subnet", "an internal address needs a subnet")
	case o.MetadataHops < 0 || o.MetadataHops > 64:
		return validate.Errorf("MetadataHops", "the metadata service's hop limit is 1 to 64, not %d", o.MetadataHops)
	case o.BootDiskGiB > maxVolumeGiB:
		return validate.Errorf("BootDiskGiB", "an EBS volume has at most %d GiB", maxVolumeGiB)
	case o.DataDiskGiB > maxVolumeGiB:
		return validate.Errorf("DataDiskGiB", "an EBS volume has at most %d GiB", maxVolumeGiB)
	case hasNameTag:
		return validate.Errorf("Name", "the tag Name holds the machine's name; set the name instead")
	case o.DataDisk == "" && bytes.Contains(o.UserData, []byte(dataPlaceholder)):
		return validate.Errorf("DataDisk", "the node config names %s, but the machine gets no data disk", dataPlaceholder)
	case hidesPlaceholder(o.UserData):
		return validate.Errorf("UserData",
			"the node config names %s inside gzip or base64, where it cannot be replaced; give it as plain text", dataPlaceholder)
	}
	_, err = encodeUserData(o.UserData, "vol-0123456789abcdef0")
	return err
}
