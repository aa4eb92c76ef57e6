package azure

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/image"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/machine"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	// maxImageGiB is the limit in Azure's guide for Linux images.
	maxImageGiB    = 1023
	maxBootDiskGiB = 4095
	maxDataDiskGiB = 32767
	// maxCustomData applies to the data before base64.
	maxCustomData = 65535
)

// Options are the settings of Publish. Name is the image definition's, and defaults to the recipe's name. Without
// Version, a version that has the image's digest is returned; a new one is 1.0.0, or the highest with its last number raised.
type Options struct {
	publish.Options
	Account
	// Gallery is required. It is created if it does not exist.
	Gallery string
	// TargetRegions get replicas, as Location always does.
	TargetRegions []string
	// Replicas is the number in each of those regions. By default a new region gets one, and an existing one keeps its number.
	Replicas int
	// ZoneRedundant stores the replicas as Standard_ZRS, which a region needs availability zones for. It cannot be added later.
	ZoneRedundant bool
	// StorageAccount, a name or an ID, and Container stage the image in a page blob instead of a managed disk. Both must exist.
	StorageAccount, Container string
	// BlobEndpoint replaces the storage account's URL, https://ACCOUNT.blob.core.windows.net in the public cloud.
	BlobEndpoint string
}

// Validate checks the settings without credentials, the image or any request.
func (o Options) Validate() error { return o.complete() }

// complete fills in the defaults and validates the result. TargetRegions then starts with Location, and StorageAccount is an ID.
func (o *Options) complete() error {
	err := cmp.Or(
		validate.Publish(o.Options, maxImageGiB),
		o.Account.complete(),
		validateTags(o.Tags),
		o.validateCandidateTags(),
		galleryRule.Required("Gallery", "gallery", o.Gallery),
		definitionRule.Optional("Name", "image definition", o.Name),
	)
	if err != nil {
		return err
	}
	regions := []string{o.Location}
	for _, region := range o.TargetRegions {
		if !slices.Contains(regions, client.RegionName(region)) {
			regions = append(regions, client.RegionName(region))
		}
	}
	o.TargetRegions = regions
	return cmp.Or(regionRule.Required("TargetRegions", "region", regions...), o.validateReplicas(), o.completeStorage())
}

// validateCandidateTags requires room for publish.StateTag beside the digest, the version and the run.
func (o *Options) validateCandidateTags() error {
	if o.Candidate && len(o.Tags) >= maxTags {
		return validate.Errorf("Tags", "there are %d tags, and a candidate has room for %d beside nodebake's own", len(o.Tags), maxTags-1)
	}
	return nil
}

func (o *Options) validateReplicas() error {
	if most := image.MaxReplicas / len(o.TargetRegions); o.Replicas < 0 || o.Replicas > most {
		return validate.Errorf("Replicas", "the number of replicas is %d, and must be from 1 to %d: Azure allows a version %d in all its regions",
			o.Replicas, most, image.MaxReplicas)
	}
	return nil
}

func (o *Options) completeStorage() error {
	if o.StorageAccount == "" {
		if o.Container != "" || o.BlobEndpoint != "" {
			return validate.Errorf("StorageAccount", "a container or a blob endpoint needs a storage account")
		}
		return nil
	}
	account, err := o.resolve("StorageAccount", "storage account", "Microsoft.Storage/storageAccounts", o.StorageAccount)
	if err != nil {
		return err
	}
	o.StorageAccount = account.String()
	defaultEndpoint := "https://" + account.Name + "." + environments[o.Environment].blobDomain
	o.BlobEndpoint = strings.TrimSuffix(cmp.Or(o.BlobEndpoint, defaultEndpoint), "/")
	if strings.Contains(o.Container, "--") {
		return validate.Errorf("Container", "the container %q is not valid: it has two hyphens in a row", o.Container)
	}
	return cmp.Or(
		storageRule.Required("StorageAccount", "storage account", account.Name),
		containerRule.Required("Container", "container", o.Container),
		validate.Endpoint("BlobEndpoint", "blob", o.BlobEndpoint, "https"),
	)
}

// LaunchOptions are the settings of Launch. SecurityGroup, Identity and ReservedAddress
// each take an ID, or a name in the resource group. DataDisk is a name there.
type LaunchOptions struct {
	publish.LaunchOptions
	Account
	// Subnet is required. It is an ID, or NETWORK/SUBNET in the resource group.
	Subnet string
	// SecurityGroup is a network security group for the machine's network interface.
	SecurityGroup string
	// IPForwarding lets the network interface send and receive packets for other addresses, as routed pod networks need.
	IPForwarding bool
	// Identity is a user-assigned managed identity, or "system" for a system-assigned one.
	Identity string
	// Zone is an availability zone's number. It defaults to an existing data disk's, or to none.
	Zone string
	// Admin is the account that gets SSHKey. It defaults to nodebake.
	Admin string
	// SSHKey is a public key in the form of authorized_keys. Azure requires a key or
	// a password, so the default is a new key with its private half discarded.
	SSHKey string
}

// complete fills in the defaults that do not depend on the image, validates the result, and turns names into IDs.
func (o *LaunchOptions) complete() error {
	o.Admin = cmp.Or(o.Admin, "nodebake")
	if err := cmp.Or(validate.Launch(o.LaunchOptions), o.Account.complete(), o.validate()); err != nil {
		return err
	}
	err := cmp.Or(
		o.resolveInPlace("Subnet", "subnet", "Microsoft.Network/virtualNetworks/subnets", &o.Subnet),
		o.resolveInPlace("SecurityGroup", "security group", "Microsoft.Network/networkSecurityGroups", &o.SecurityGroup),
		o.resolveInPlace("ReservedAddress", "reserved address", "Microsoft.Network/publicIPAddresses", &o.ReservedAddress),
	)
	if err != nil {
		return err
	}
	if o.Identity != machine.SystemIdentity {
		if err := o.resolveInPlace("Identity", "identity", "Microsoft.ManagedIdentity/userAssignedIdentities", &o.Identity); err != nil {
			return err
		}
	}
	o.SSHKey, err = authorizedKey(o.SSHKey)
	return err
}

func (o *LaunchOptions) validate() error {
	reserved, _ := netip.ParseAddr(o.ReservedAddress)
	switch {
	case len(o.UserData) > maxCustomData:
		return validate.Errorf("UserData",
			"the node config has %d bytes, and Azure takes up to %d: compress it with gzip", len(o.UserData), maxCustomData)
	case o.BootDiskGiB > maxBootDiskGiB:
		return validate.Errorf("BootDiskGiB", "on Azure a boot disk has up to %d GiB", maxBootDiskGiB)
	case o.DataDiskGiB > maxDataDiskGiB:
		return validate.Errorf("DataDiskGiB", "on Azure a data disk has up to %d GiB", maxDataDiskGiB)
	case reserved.IsValid():
		return validate.Errorf("ReservedAddress", "give the reserved address %s by its name or ID", reserved)
	case slices.Contains(reservedUsers, o.Admin):
		return validate.Errorf("Admin", "Azure does not allow the administrator's name %s", o.Admin)
	case o.Subnet == "":
		return validate.Errorf("Subnet", "the subnet is missing: want its ID, or NETWORK/SUBNET")
	}
	return cmp.Or(
		validateTags(o.Tags),
		machineRule.Required("Name", "machine name", o.Name),
		sizeRule.Optional("MachineType", "machine type", o.MachineType),
		diskRule.Optional("DataDisk", "data disk", o.DataDisk),
		zoneRule.Optional("Zone", "zone", o.Zone),
		userRule.Required("Admin", "administrator", o.Admin),
	)
}
