package machine

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// machine is a virtual machine.
type machine struct {
	client.Resource
	id string
	// seen is what Get read last. want must be set before it is created.
	seen, want armcompute.VirtualMachine
}

// machineNamed returns a machine that can be read and deleted.
func machineNamed(c *client.Client, name string) *machine {
	m := &machine{id: c.ID("Microsoft.Compute/virtualMachines", name)}
	m.Resource = client.Resource{Client: c, What: "the machine " + m.id, Slow: true}
	m.Get = func(ctx context.Context) (*client.State, error) {
		got, err := c.Machines.Get(ctx, c.ResourceGroup, name, nil)
		m.seen = got.VirtualMachine
		s := &client.State{Tags: got.Tags, Provisioning: value(value(got.Properties).ProvisioningState)}
		if s.Succeeded() {
			s.InUse = "it is running, and another run may have returned it"
		}
		return s, err
	}
	m.BeginDelete = func(ctx context.Context) (client.Operation, error) {
		return client.Started(c.Machines.BeginDelete(ctx, c.ResourceGroup, name, nil))
	}
	return m
}

// newMachine returns the machine that a launch is to create.
func newMachine(c *client.Client, name, fingerprint string) *machine {
	m := machineNamed(c, name)
	m.Check = func(s *client.State) error {
		if client.Tag(s.Tags, job.LaunchTag) != fingerprint {
			return fmt.Errorf("%s exists, and is not from this image and node config: choose another name", m.What)
		}
		return nil
	}
	// A machine that found no capacity stays, as failed, and the same PUT tries again.
	m.BeginPut = func(ctx context.Context, exists bool) (client.Operation, error) {
		var options armcompute.VirtualMachinesClientBeginCreateOrUpdateOptions
		if !exists {
			options.IfNoneMatch = new("*")
		}
		return client.Started(c.Machines.BeginCreateOrUpdate(ctx, c.ResourceGroup, name, m.want, &options))
	}
	return m
}

// start creates the machine, with accelerated networking if its size has that. Trying is cheaper than listing all sizes.
func (m *machine) start(ctx context.Context, n *nic) (existing *client.State, err error) {
	existing, err = m.Ensure(ctx)
	if !strings.HasPrefix(job.APIError(err).Code, "VMSizeIsNotPermittedToEnableAcceleratedNetworking") {
		return existing, err
	}
	m.Log.Info("the machine type has no accelerated networking", "type", *m.want.Properties.HardwareProfile.VMSize)
	n.want.Properties.Accelerated = false
	if err := n.update(ctx); err != nil {
		return nil, err
	}
	return m.Ensure(ctx)
}

func machineRequest(c *client.Client, o Spec, imageID, nicID, fingerprint string) armcompute.VirtualMachine {
	properties := &armcompute.VirtualMachineProperties{
		HardwareProfile: &armcompute.HardwareProfile{VMSize: new(armcompute.VirtualMachineSizeTypes(o.MachineType))},
		OSProfile:       osProfile(o),
		StorageProfile:  machineDisks(c, o, imageID),
		NetworkProfile: &armcompute.NetworkProfile{NetworkInterfaces: []*armcompute.NetworkInterfaceReference{{
			ID:         &nicID,
			Properties: &armcompute.NetworkInterfaceReferenceProperties{Primary: new(true), DeleteOption: new(armcompute.DeleteOptionsDelete)},
		}}},
		// The agent reports on the serial console, which Azure records only with boot diagnostics.
		DiagnosticsProfile: &armcompute.DiagnosticsProfile{BootDiagnostics: &armcompute.BootDiagnostics{Enabled: new(true)}},
	}
	if o.Spot {
		properties.Priority = new(armcompute.VirtualMachinePriorityTypesSpot)
		properties.EvictionPolicy = new(armcompute.VirtualMachineEvictionPolicyTypesDelete)
		// -1 pays up to the on-demand price.
		properties.BillingProfile = &armcompute.BillingProfile{MaxPrice: new(-1.0)}
	}
	return armcompute.VirtualMachine{
		Location: &c.Location, Zones: zones(o.Zone), Identity: machineIdentity(o.Identity), Properties: properties,
		Tags: c.CreateTags(job.WithTag(c.Tags, job.LaunchTag, fingerprint)),
	}
}

func osProfile(o Spec) *armcompute.OSProfile {
	return &armcompute.OSProfile{
		// Any pod could read userData from the metadata service. customData is only on the provisioning disc.
		CustomData:               new(base64.StdEncoding.EncodeToString(o.UserData)),
		ComputerName:             &o.Name,
		AdminUsername:            &o.Admin,
		AllowExtensionOperations: new(false),
		LinuxConfiguration: &armcompute.LinuxConfiguration{
			ProvisionVMAgent:              new(false),
			DisablePasswordAuthentication: new(true),
			SSH: &armcompute.SSHConfiguration{PublicKeys: []*armcompute.SSHPublicKey{
				{Path: new("/home/" + o.Admin + "/.ssh/authorized_keys"), KeyData: &o.SSHKey},
			}},
		},
	}
}

// machineDisks leaves the disk controller to Azure, which picks NVMe for sizes that have no SCSI.
func machineDisks(c *client.Client, o Spec, imageID string) *armcompute.StorageProfile {
	profile := &armcompute.StorageProfile{
		ImageReference: &armcompute.ImageReference{ID: &imageID},
		OSDisk: &armcompute.OSDisk{
			CreateOption: new(armcompute.DiskCreateOptionTypesFromImage),
			DeleteOption: new(armcompute.DiskDeleteOptionTypesDelete),
			DiskSizeGB:   new(int32(o.BootDiskGiB)),
			ManagedDisk:  &armcompute.ManagedDiskParameters{StorageAccountType: new(armcompute.StorageAccountTypes(diskType(o.MachineType)))},
		},
	}
	if o.DataDisk != "" {
		profile.DataDisks = []*armcompute.DataDisk{{
			Lun:          new(int32(0)),
			CreateOption: new(armcompute.DiskCreateOptionTypesAttach),
			DeleteOption: new(armcompute.DiskDeleteOptionTypesDetach),
			Caching:      new(armcompute.CachingTypesNone),
			ManagedDisk:  &armcompute.ManagedDiskParameters{ID: new(c.ID(client.DiskKind, o.DataDisk))},
		}}
	}
	return profile
}

func machineIdentity(identity string) *armcompute.VirtualMachineIdentity {
	switch identity {
	case "":
		return nil
	case SystemIdentity:
		return &armcompute.VirtualMachineIdentity{Type: new(armcompute.ResourceIdentityTypeSystemAssigned)}
	}
	return &armcompute.VirtualMachineIdentity{
		Type:                   new(armcompute.ResourceIdentityTypeUserAssigned),
		UserAssignedIdentities: map[string]*armcompute.UserAssignedIdentitiesValue{identity: {}},
	}
}

// describe reads back what Azure has created, which must be from the image version with this name.
// existing is nil if this run created the machine.
func (m *machine) describe(ctx context.Context, o Spec, n *nic, version string, existing *client.State) (*publish.Machine, error) {
	if existing != nil && existing.Failed() {
		return nil, fmt.Errorf("%s is from an earlier launch, and in the state %s: delete it, or choose another name",
			m.What, existing.Provisioning)
	}
	result := &publish.Machine{
		Cloud: client.CloudName, ID: m.id, Name: o.Name, Zone: zoneName(m.Location, zones(o.Zone)), Existed: existing != nil, Plan: m.Plan(),
	}
	if existing == nil {
		if m.DryRun {
			return result, nil
		}
		if _, err := client.Fetch(ctx, m.Client, "read "+m.What, func() (*client.State, error) { return m.Get(ctx) }); err != nil {
			return nil, err
		}
	}
	storage := value(value(m.seen.Properties).StorageProfile)
	exact := value(value(storage.ImageReference).ExactVersion)
	if exact != "" && !slices.Equal(gallery.ParseVersion(exact), gallery.ParseVersion(version)) {
		return nil, fmt.Errorf("%s has started from the version %s, although the gallery's latest was %s: terminate it, and try again",
			m.What, exact, version)
	}
	result.Zone = zoneName(client.RegionName(value(m.seen.Location)), m.seen.Zones)
	for _, d := range storage.DataDisks {
		if id := value(value(d.ManagedDisk).ID); strings.EqualFold(id, m.ID(client.DiskKind, o.DataDisk)) {
			result.DataDisk, result.DataDevice = id, fmt.Sprintf("/dev/disk/azure/data/by-lun/%d", value(d.Lun))
		}
	}
	internal, public, err := n.addresses(ctx)
	if err != nil {
		return nil, err
	}
	result.InternalAddress, result.PublicAddress = internal, public
	return result, nil
}

// zoneName is the zone as the agent labels the Node with it.
func zoneName(region string, zones []*string) string {
	if len(zones) == 0 {
		return region
	}
	return region + "-" + value(zones[0])
}

// trustedLaunch is the only security type of an ordinary machine that has Secure Boot.
func trustedLaunch() *armcompute.SecurityProfile {
	return &armcompute.SecurityProfile{
		SecurityType: new(armcompute.SecurityTypesTrustedLaunch),
		UefiSettings: &armcompute.UefiSettings{SecureBootEnabled: new(true), VTpmEnabled: new(true)},
	}
}
