package azure

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// machine is the virtual machine, as it was last seen.
type machine struct {
	resource
	seen armcompute.VirtualMachine
}

func (l *launcher) machineID() string { return l.id("Microsoft.Compute/virtualMachines", l.o.Name) }

func (l *launcher) newMachine() *machine {
	m := &machine{resource: resource{client: l.client, what: "the machine " + l.machineID(), slow: true}}
	m.get = func(ctx context.Context) (*state, error) {
		got, err := l.machines.Get(ctx, l.ResourceGroup, l.o.Name, nil)
		m.seen = got.VirtualMachine
		s := &state{tags: got.Tags, provisioning: value(value(got.Properties).ProvisioningState)}
		if s.succeeded() {
			s.needed = "it is running, and another run may have returned it"
		}
		return s, err
	}
	m.accept = func(s *state) error {
		if s.tag(job.LaunchTag) != l.fingerprint {
			return fmt.Errorf("%s exists, and is not from this image and node config: choose another name", m.what)
		}
		return nil
	}
	// A machine that found no capacity stays, as failed, and the same PUT tries again.
	m.put = func(ctx context.Context, again bool) error {
		var only armcompute.VirtualMachinesClientBeginCreateOrUpdateOptions
		if !again {
			only.IfNoneMatch = new("*")
		}
		_, err := attempt(ctx, l.client, "create "+m.what, func(ctx context.Context) (*runtime.Poller[armcompute.VirtualMachinesClientCreateOrUpdateResponse], error) {
			return l.machines.BeginCreateOrUpdate(ctx, l.ResourceGroup, l.o.Name, l.request(), &only)
		})
		return err
	}
	m.delete = deletion(&m.resource, func(ctx context.Context) (*runtime.Poller[armcompute.VirtualMachinesClientDeleteResponse], error) {
		return l.machines.BeginDelete(ctx, l.ResourceGroup, l.o.Name, nil)
	})
	return m
}

// start creates the machine. Trying is cheaper than the list of all sizes, which says whether one has accelerated networking.
func (l *launcher) start(ctx context.Context, m *machine, n *nic) (existing *state, err error) {
	existing, err = m.ensure(ctx)
	if !strings.HasPrefix(refusalOf(err).Code, "VMSizeIsNotPermittedToEnableAcceleratedNetworking") {
		return existing, err
	}
	l.Log.Info("the machine type has no accelerated networking", "type", l.o.MachineType)
	n.want.Properties.Accelerated = false
	if err := n.update(ctx); err != nil {
		return nil, err
	}
	return m.ensure(ctx)
}

// request leaves the disk controller to Azure, which takes NVMe for sizes that have no SCSI.
func (l *launcher) request() armcompute.VirtualMachine {
	properties := &armcompute.VirtualMachineProperties{
		HardwareProfile: &armcompute.HardwareProfile{VMSize: new(armcompute.VirtualMachineSizeTypes(l.o.MachineType))},
		OSProfile: &armcompute.OSProfile{
			// Any pod could read userData from the metadata service. customData is only on the provisioning disc.
			CustomData:               new(base64.StdEncoding.EncodeToString(l.o.UserData)),
			ComputerName:             &l.o.Name,
			AdminUsername:            &l.o.Admin,
			AllowExtensionOperations: new(false),
			LinuxConfiguration: &armcompute.LinuxConfiguration{
				ProvisionVMAgent:              new(false),
				DisablePasswordAuthentication: new(true),
				SSH: &armcompute.SSHConfiguration{PublicKeys: []*armcompute.SSHPublicKey{
					{Path: new("/home/" + l.o.Admin + "/.ssh/authorized_keys"), KeyData: &l.o.SSHKey},
				}},
			},
		},
		StorageProfile: &armcompute.StorageProfile{
			ImageReference: &armcompute.ImageReference{ID: new(l.image.String())},
			OSDisk: &armcompute.OSDisk{
				CreateOption: new(armcompute.DiskCreateOptionTypesFromImage),
				DeleteOption: new(armcompute.DiskDeleteOptionTypesDelete),
				DiskSizeGB:   new(int32(l.o.BootDiskGiB)),
				ManagedDisk:  &armcompute.ManagedDiskParameters{StorageAccountType: new(armcompute.StorageAccountTypes(l.diskType()))},
			},
		},
		NetworkProfile: &armcompute.NetworkProfile{NetworkInterfaces: []*armcompute.NetworkInterfaceReference{{
			ID:         new(l.interfaceID()),
			Properties: &armcompute.NetworkInterfaceReferenceProperties{Primary: new(true), DeleteOption: new(armcompute.DeleteOptionsDelete)},
		}}},
		// The agent reports on the serial console, which Azure keeps only with this.
		DiagnosticsProfile: &armcompute.DiagnosticsProfile{BootDiagnostics: &armcompute.BootDiagnostics{Enabled: new(true)}},
	}
	if l.o.DataDisk != "" {
		properties.StorageProfile.DataDisks = []*armcompute.DataDisk{{
			Lun:          new(int32(0)),
			CreateOption: new(armcompute.DiskCreateOptionTypesAttach),
			DeleteOption: new(armcompute.DiskDeleteOptionTypesDetach),
			Caching:      new(armcompute.CachingTypesNone),
			ManagedDisk:  &armcompute.ManagedDiskParameters{ID: new(l.id(diskKind, l.o.DataDisk))},
		}}
	}
	if l.secureBoot {
		properties.SecurityProfile = trustedLaunch()
	}
	if l.o.Spot {
		properties.Priority = new(armcompute.VirtualMachinePriorityTypesSpot)
		properties.EvictionPolicy = new(armcompute.VirtualMachineEvictionPolicyTypesDelete)
		// -1 pays up to the usual price.
		properties.BillingProfile = &armcompute.BillingProfile{MaxPrice: new(-1.0)}
	}
	vm := armcompute.VirtualMachine{Location: &l.Location, Zones: l.zones(), Tags: l.tags(job.LaunchTag, l.fingerprint), Properties: properties}
	if l.o.Identity == systemIdentity {
		vm.Identity = &armcompute.VirtualMachineIdentity{Type: new(armcompute.ResourceIdentityTypeSystemAssigned)}
	} else if l.o.Identity != "" {
		vm.Identity = &armcompute.VirtualMachineIdentity{
			Type:                   new(armcompute.ResourceIdentityTypeUserAssigned),
			UserAssignedIdentities: map[string]*armcompute.UserAssignedIdentitiesValue{l.o.Identity: {}},
		}
	}
	return vm
}

// describe reads back what Azure has made.
func (l *launcher) describe(ctx context.Context, m *machine, n *nic, existing *state) (*publish.Machine, error) {
	if existing != nil && existing.failed() {
		return nil, fmt.Errorf("%s is from an earlier launch, and in the state %s: delete it, or choose another name", m.what, existing.provisioning)
	}
	result := &publish.Machine{Cloud: "azure", ID: l.machineID(), Name: l.o.Name, Zone: zoneName(l.Location, l.zones()), Existed: existing != nil, Plan: l.Plan()}
	if existing == nil {
		if l.DryRun {
			return result, nil
		}
		if err := l.call(ctx, "read "+m.what, func() error { _, err := m.get(ctx); return err }); err != nil {
			return nil, err
		}
	}
	result.Zone = zoneName(regionName(value(m.seen.Location)), m.seen.Zones)
	storage := value(value(m.seen.Properties).StorageProfile)
	for _, d := range storage.DataDisks {
		if id := value(value(d.ManagedDisk).ID); strings.EqualFold(id, l.id(diskKind, l.o.DataDisk)) {
			result.DataDisk, result.DataDevice = id, fmt.Sprintf("/dev/disk/azure/data/by-lun/%d", value(d.Lun))
		}
	}
	if _, err := n.find(ctx); err != nil {
		return nil, err
	}
	if len(n.seen.Properties.IPConfigurations) == 0 {
		return result, nil
	}
	ip := n.seen.Properties.IPConfigurations[0].Properties
	result.InternalAddress = ip.Address
	if ip.Public.ID != "" {
		public, err := fetch(ctx, l.client, "read the reserved address", func() (publicAddress, error) { return readNetwork[publicAddress](ctx, l, ip.Public.ID) })
		if err != nil {
			return nil, err
		}
		result.PublicAddress = public.Properties.Address
	}
	return result, nil
}

// zoneName is the zone as the agent labels the Node with it.
func zoneName(region string, zones []*string) string {
	if len(zones) == 0 {
		return region
	}
	return region + "-" + value(zones[0])
}
