package azure

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// LaunchOptions are the settings of Launch. SecurityGroup, Identity and ReservedAddress
// each take an ID, or a name in the resource group. DataDisk is a name there.
type LaunchOptions struct {
	publish.LaunchOptions
	Account
	// Subnet is required. It is an ID, or NETWORK/SUBNET in the resource group.
	Subnet string
	// SecurityGroup is a network security group for the machine's interface.
	SecurityGroup string
	// Identity is a user-assigned managed identity, or "system" for one of the machine's own.
	Identity string
	// Zone is an availability zone's number. It defaults to an existing data disk's, or to none.
	Zone string
	// Admin is the account that gets SSHKey. It defaults to nodebake.
	Admin string
	// SSHKey is a public key in the form of authorized_keys. Azure demands a key or
	// a password, so the default is a key whose private half is thrown away.
	SSHKey string
}

const (
	systemIdentity = "system"
	// maxCustomData applies to the data before base64.
	maxCustomData                  = 65535
	maxBootDiskGiB, maxDataDiskGiB = 4095, 32767
)

// Launch starts a machine from a gallery image version: an ID, or GALLERY/DEFINITION/VERSION in the resource group.
func Launch(ctx context.Context, imageID string, o LaunchOptions) (*publish.Machine, error) {
	if err := o.complete(); err != nil {
		return nil, err
	}
	image, err := o.resolve("image", "Microsoft.Compute/galleries/images/versions", imageID)
	if err != nil {
		return nil, err
	}
	j := job.New(o.Common)
	l, err := newLauncher(j, o, image)
	if err != nil {
		return nil, err
	}
	defer l.close()
	machine, err := l.launch(ctx)
	return machine, j.Finish(ctx, err)
}

func (l *launcher) launch(ctx context.Context) (*publish.Machine, error) {
	vm, nic := l.newMachine(), l.newInterface()
	existing, err := vm.settle(ctx)
	if err != nil {
		return nil, err
	}
	if existing == nil {
		for _, step := range []func(context.Context) error{l.readImage, l.ensureDataDisk, nic.prepare} {
			if err := step(ctx); err != nil {
				return nil, err
			}
		}
		err := l.task("start the machine "+l.o.Name, func() error {
			existing, err = l.start(ctx, vm, nic)
			return err
		})
		if err != nil {
			return nil, err
		}
		if l.secureBoot {
			l.Would("start it with trusted launch and Secure Boot")
		}
	}
	return l.describe(ctx, vm, nic, existing)
}

// launcher is one run of Launch.
type launcher struct {
	*client
	o           LaunchOptions
	image       *arm.ResourceID
	fingerprint string
	// secureBoot says that the image has keys of its own.
	secureBoot bool

	gallery  *armcompute.ClientFactory
	machines *armcompute.VirtualMachinesClient
	disks    *armcompute.DisksClient
	network  *arm.Client
}

func newLauncher(j *job.Job, o LaunchOptions, image *arm.ResourceID) (*launcher, error) {
	c, err := connect(j, o.Account)
	if err != nil {
		return nil, err
	}
	// IDs ignore case.
	l := &launcher{client: c, o: o, image: image, fingerprint: job.Fingerprint(strings.ToLower(image.String()), o.LaunchOptions)}
	var errs [4]error
	l.gallery, errs[0] = armcompute.NewClientFactory(image.SubscriptionID, c.credential, c.armOptions(galleryAPI))
	l.machines, errs[1] = armcompute.NewVirtualMachinesClient(c.Subscription, c.credential, c.armOptions(machineAPI))
	l.disks, errs[2] = armcompute.NewDisksClient(c.Subscription, c.credential, c.armOptions(diskAPI))
	l.network, errs[3] = arm.NewClient("nodebake", "v1.0.0", c.credential, c.armOptions(""))
	return l, cmp.Or(errs[:]...)
}

// complete fills in the defaults that do not depend on the image, checks the result, and turns names into IDs.
func (o *LaunchOptions) complete() (err error) {
	o.Admin = cmp.Or(o.Admin, "nodebake")
	err = cmp.Or(job.CheckLaunch(o.LaunchOptions), o.Account.complete(), machineRule.check(o.Name), sizeRule.checkIfSet(o.MachineType),
		diskRule.checkIfSet(o.DataDisk), zoneRule.checkIfSet(o.Zone), userRule.check(o.Admin), checkTags(o.Tags))
	address, _ := netip.ParseAddr(o.InternalAddress)
	reserved, _ := netip.ParseAddr(o.ReservedAddress)
	switch size := len(o.UserData); {
	case err != nil:
		return err
	case size > maxCustomData:
		return job.Usagef("the node config has %d bytes, and Azure takes up to %d: compress it with gzip", size, maxCustomData)
	case o.BootDiskGiB > maxBootDiskGiB || o.DataDiskGiB > maxDataDiskGiB:
		return job.Usagef("on Azure a boot disk has up to %d GiB, and a data disk up to %d", maxBootDiskGiB, maxDataDiskGiB)
	case address.Is6():
		return job.Usagef("the internal address %s is not IPv4, as a machine's first must be on Azure", address)
	case reserved.IsValid():
		return job.Usagef("give the reserved address %s by its name or ID", reserved)
	case slices.Contains([]string{"root", "admin", "administrator", "user", "test", "guest"}, o.Admin):
		return job.Usagef("Azure does not allow the administrator's name %s", o.Admin)
	case o.Subnet == "":
		return job.Usagef("the subnet is missing: give its ID, or NETWORK/SUBNET")
	}
	for _, ref := range []struct {
		what, kind string
		name       *string
	}{
		{"subnet", "Microsoft.Network/virtualNetworks/subnets", &o.Subnet},
		{"security group", "Microsoft.Network/networkSecurityGroups", &o.SecurityGroup},
		{"reserved address", "Microsoft.Network/publicIPAddresses", &o.ReservedAddress},
		{"identity", "Microsoft.ManagedIdentity/userAssignedIdentities", &o.Identity},
	} {
		if *ref.name == "" || ref.name == &o.Identity && o.Identity == systemIdentity {
			continue
		}
		id, err := o.resolve(ref.what, ref.kind, *ref.name)
		if err != nil {
			return err
		}
		*ref.name = id.String()
	}
	o.SSHKey, err = publicKey(o.SSHKey)
	return err
}
