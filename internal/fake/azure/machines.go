package azure

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"golang.org/x/crypto/ssh"
)

type machine struct {
	armcompute.VirtualMachineProperties
}

// MarshalJSON leaves the user data and the custom data out, as a plain GET does.
func (m *machine) MarshalJSON() ([]byte, error) {
	properties := m.VirtualMachineProperties
	profile := value(properties.OSProfile)
	properties.UserData, profile.CustomData, properties.OSProfile = nil, nil, &profile
	return json.Marshal(properties)
}

// UserData returns what a machine would read from the metadata service.
func (c *Cloud) UserData(id string) string {
	return inspect(c, func() string {
		_, m := lookup[*machine](c, id)
		data, _ := base64.StdEncoding.DecodeString(value(value(m).UserData))
		return string(data)
	})
}

// CustomData returns what a machine would read from its provisioning disc.
func (c *Cloud) CustomData(id string) string {
	return inspect(c, func() string {
		_, m := lookup[*machine](c, id)
		data, _ := base64.StdEncoding.DecodeString(value(value(value(m).OSProfile).CustomData))
		return string(data)
	})
}

type size struct{ arm64, nvme, premium, accelerated, noTrustedLaunch bool }

var sizes = map[string]size{
	"Standard_D2s_v5":  {premium: true, accelerated: true},
	"Standard_D2_v5":   {accelerated: true},
	"Standard_D2ps_v5": {arm64: true, premium: true, accelerated: true, noTrustedLaunch: true},
	"Standard_D2ps_v6": {arm64: true, premium: true, accelerated: true},
	"Standard_D2s_v6":  {nvme: true, premium: true, accelerated: true},
	"Standard_B2ms":    {premium: true},
}

func (c *Cloud) putMachine(call *call) (*resource, func(), *apiError) {
	m := &machine{}
	e, apiErr := decode(call, &m.VirtualMachineProperties)
	if apiErr != nil {
		return nil, nil, apiErr
	}
	size, known := sizes[string(value(value(m.HardwareProfile).VMSize))]
	nics := value(m.NetworkProfile).NetworkInterfaces
	if !known || len(nics) != 1 || m.StorageProfile == nil {
		return nil, nil, invalid("The value %s provided for the VM size is not valid, or the network or storage profile is missing.",
			value(value(m.HardwareProfile).VMSize))
	}
	if apiErr := c.link(call, e, value(nics[0].ID), nicKind, "join/action"); apiErr != nil {
		return nil, nil, apiErr
	}
	_, n := lookup[*nic](c, *nics[0].ID)
	if n.Machine.ID != "" && !strings.EqualFold(n.Machine.ID, e.ID) {
		return nil, nil, newError(http.StatusBadRequest, "NicInUse", "Network Interface %s is used by existing resource %s.", *nics[0].ID, n.Machine.ID)
	}
	apiErr = cmp.Or(m.checkOS(), c.checkImage(call, e, m, size), c.checkDataDisks(call, e, m, size), c.checkIdentity(call, e))
	if apiErr == nil && n.Accelerated && !size.accelerated {
		apiErr = newError(http.StatusBadRequest, "VMSizeIsNotPermittedToEnableAcceleratedNetworking",
			"Virtual machine %s has a size which is not compatible with enabling Accelerated Networking.", e.ID)
	}
	n.reserved = apiErr != nil
	if apiErr != nil {
		return nil, nil, apiErr
	}

	// A machine that fails to start has its disks and its interface all the same.
	n.Machine.ID = e.ID
	boot := m.StorageProfile.OSDisk
	boot.ManagedDisk.ID = new(Prefix + diskKind + "/" + e.Name + "_OsDisk_1")
	c.resources[strings.ToLower(*boot.ManagedDisk.ID)] = &resource{
		envelope: envelope{ID: *boot.ManagedDisk.ID, Name: e.Name + "_OsDisk_1", Location: e.Location, ManagedBy: e.ID},
		body:     &disk{DiskProperties: armcompute.DiskProperties{DiskSizeGB: boot.DiskSizeGB, TimeCreated: new(time.Now())}}, state: succeeded,
	}
	for _, d := range m.StorageProfile.DataDisks {
		c.find(*d.ManagedDisk.ID).ManagedBy = e.ID
	}
	e.Etag = c.newEtag()
	return &resource{envelope: e, body: m}, nil, nil
}

func (c *Cloud) newEtag() string { return strconv.Quote(strconv.Itoa(c.clock)) }

// patchMachine replaces the list of data disks or of interfaces. It can change their settings, and can attach further ones.
func (c *Cloud) patchMachine(call *call, r *resource) *apiError {
	m, change := r.body.(*machine), &machine{}
	if _, apiErr := decode(call, &change.VirtualMachineProperties); apiErr != nil {
		return apiErr
	}
	if etag := call.r.Header.Get("If-Match"); etag != "" && etag != r.Etag {
		return newError(http.StatusPreconditionFailed, "PreconditionFailed", "The ETag %s is not that of '%s'.", etag, r.Name)
	}
	storage, network := cmp.Or(change.StorageProfile, m.StorageProfile), cmp.Or(change.NetworkProfile, m.NetworkProfile)
	if len(storage.DataDisks) < len(m.StorageProfile.DataDisks) || len(network.NetworkInterfaces) < len(m.NetworkProfile.NetworkInterfaces) {
		return c.unknown(call.r)
	}
	for _, d := range storage.DataDisks {
		if apiErr := c.link(call, r.envelope, value(value(d.ManagedDisk).ID), diskKind, "write"); apiErr != nil {
			return apiErr
		}
	}
	for _, n := range network.NetworkInterfaces {
		if apiErr := c.link(call, r.envelope, value(n.ID), nicKind, "join/action"); apiErr != nil {
			return apiErr
		}
	}
	r.state, r.Etag = "Updating", c.newEtag()
	c.write(call, r, http.StatusOK, func() {
		m.StorageProfile.DataDisks, m.NetworkProfile = storage.DataDisks, network
		m.StorageProfile.OSDisk.DeleteOption = cmp.Or(value(storage.OSDisk).DeleteOption, m.StorageProfile.OSDisk.DeleteOption)
		for _, d := range storage.DataDisks {
			c.find(*d.ManagedDisk.ID).ManagedBy = r.ID
		}
		for _, attached := range network.NetworkInterfaces {
			_, n := lookup[*nic](c, *attached.ID)
			n.Machine.ID = r.ID
		}
	})
	return nil
}

func (m *machine) checkOS() *apiError {
	profile := value(m.OSProfile)
	linux, admin := value(profile.LinuxConfiguration), value(profile.AdminUsername)
	keys := value(linux.SSH).PublicKeys
	_, notBase64 := base64.StdEncoding.DecodeString(value(m.UserData))
	_, badCustomData := base64.StdEncoding.DecodeString(value(profile.CustomData))
	spot := value(m.Priority) == armcompute.VirtualMachinePriorityTypesSpot
	switch {
	case profile.ComputerName == nil || admin == "" || admin == "root" || admin == "admin":
		return invalid("The computer name or the admin username is missing or not allowed.")
	case len(keys) == 0 && (profile.AdminPassword == nil || value(linux.DisablePasswordAuthentication)):
		return invalid("Authentication using either SSH or by user name and password must be enabled in Linux profile.")
	case notBase64 != nil || len(value(m.UserData)) > 64<<10:
		return invalid("The user data must be in base64, and at most 64 KB.")
	case badCustomData != nil || len(value(profile.CustomData)) > 87380:
		return invalid("Custom data in OSProfile must be in Base64 encoding and with a maximum length of 87380 characters.")
	case linux.ProvisionVMAgent != nil && !*linux.ProvisionVMAgent && value(profile.AllowExtensionOperations):
		return invalid("allowExtensionOperations cannot be true when provisionVMAgent is false.")
	case !spot && (m.EvictionPolicy != nil || m.BillingProfile != nil):
		return invalid("An eviction policy and a billing profile are only for Azure Spot.")
	}
	for _, key := range keys {
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(value(key.KeyData))); err != nil ||
			value(key.Path) != "/home/"+admin+"/.ssh/authorized_keys" {
			return invalid("The value of parameter linuxConfiguration.ssh.publicKeys is invalid.")
		}
	}
	return nil
}

func (c *Cloud) checkImage(call *call, e envelope, m *machine, s size) *apiError {
	id, boot := value(value(m.StorageProfile.ImageReference).ID), value(m.StorageProfile.OSDisk)
	if apiErr := c.authorizeLink(call, versionKind+"/read", id); apiErr != nil {
		return apiErr
	}
	if kindOf(id) == definitionKind {
		id += "/versions/" + c.latest(id, e.Location)
	}
	r, v := lookup[*version](c, id)
	if r == nil || r.state == "Deleting" || v.file == "" || !v.isIn(e.Location) {
		return newError(http.StatusNotFound, "GalleryImageNotFound", "The gallery image %s is not available in %s region.", id, e.Location)
	}
	_, d := lookup[*definition](c, parentOf(id))
	hasNVMe := slices.ContainsFunc(d.Features, func(f *armcompute.GalleryImageFeature) bool { return *f.Value == "SCSI,NVMe" })
	controller := armcompute.DiskControllerTypesSCSI
	if s.nvme {
		controller = armcompute.DiskControllerTypesNVMe
	}
	switch {
	case s.arm64 != (*d.Architecture == armcompute.ArchitectureArm64):
		return newError(http.StatusBadRequest, "BadRequest",
			"Cannot create a VM of this size because it does not support the CPU architecture '%s' of the image.", *d.Architecture)
	case s.nvme && !hasNVMe || cmp.Or(value(m.StorageProfile.DiskControllerType), controller) != controller:
		return invalid("The VM size cannot boot with OS image or disk. Please check that disk controller types " +
			"supported by the OS image or disk is one of the supported disk controller types for the VM size.")
	case value(boot.CreateOption) != armcompute.DiskCreateOptionTypesFromImage || boot.ManagedDisk == nil:
		return invalid("The OS disk must be a managed disk with the createOption FromImage.")
	case boot.DiskSizeGB != nil && *boot.DiskSizeGB < *v.StorageProfile.OSDiskImage.SizeInGB:
		return newError(http.StatusConflict, "OperationNotAllowed",
			"The specified disk size is smaller than the size of the corresponding disk in the VM image.")
	case value(boot.ManagedDisk.StorageAccountType) == armcompute.StorageAccountTypesPremiumLRS && !s.premium:
		return invalid("Storage account type Premium_LRS is not supported for the VM size.")
	}
	m.StorageProfile.DiskControllerType, m.StorageProfile.ImageReference.ExactVersion = &controller, &r.Name
	return m.checkSecurity(d, s)
}

func (c *Cloud) checkDataDisks(call *call, e envelope, m *machine, s size) *apiError {
	for _, d := range m.StorageProfile.DataDisks {
		id := value(value(d.ManagedDisk).ID)
		if apiErr := c.link(call, e, id, diskKind, "write"); apiErr != nil {
			return apiErr
		}
		switch r := c.find(id); {
		case d.Lun == nil || value(d.CreateOption) != armcompute.DiskCreateOptionTypesAttach:
			return invalid("A data disk needs a lun, and the createOption Attach.")
		case r.ManagedBy != "" && !strings.EqualFold(r.ManagedBy, e.ID):
			return newError(http.StatusConflict, "OperationNotAllowed", "Disk %s is already attached to VM %s.", r.Name, r.ManagedBy)
		case !slices.Equal(r.Zones, e.Zones):
			return newError(http.StatusBadRequest, "BadRequest", "Disk %s cannot be attached to the VM because it is not in the same zone as the VM.", id)
		case value(value(r.SKU).Name) == armcompute.DiskStorageAccountTypesPremiumLRS && !s.premium:
			return invalid("Storage account type Premium_LRS is not supported for the VM size.")
		}
	}
	return nil
}

func (c *Cloud) checkIdentity(call *call, e envelope) *apiError {
	identity := value(e.Identity)
	if (value(identity.Type) == armcompute.ResourceIdentityTypeUserAssigned) != (len(identity.UserAssignedIdentities) > 0) {
		return invalid("The identity ids go with the identity type UserAssigned.")
	}
	for id := range identity.UserAssignedIdentities {
		if apiErr := c.link(call, e, id, "Microsoft.ManagedIdentity/userAssignedIdentities", "assign/action"); apiErr != nil {
			return apiErr
		}
	}
	return nil
}

// releaseMachine detaches what a deleted machine had, and deletes what it was told to.
func (c *Cloud) releaseMachine(m *machine) {
	releaseDisk := func(id *string, option *armcompute.DiskDeleteOptionTypes) {
		r := c.find(*id)
		r.ManagedBy = ""
		if value(option) == armcompute.DiskDeleteOptionTypesDelete {
			c.remove(r)
		}
	}
	releaseDisk(m.StorageProfile.OSDisk.ManagedDisk.ID, m.StorageProfile.OSDisk.DeleteOption)
	for _, d := range m.StorageProfile.DataDisks {
		releaseDisk(d.ManagedDisk.ID, d.DeleteOption)
	}
	for _, attached := range m.NetworkProfile.NetworkInterfaces {
		r, n := lookup[*nic](c, *attached.ID)
		n.Machine.ID = ""
		if value(value(attached.Properties).DeleteOption) == armcompute.DeleteOptionsDelete {
			c.remove(r)
		}
		if address, properties := lookup[map[string]string](c, n.Configurations[0].IP.Public.ID); properties["deleteOption"] == "Delete" {
			c.remove(address)
		}
	}
}

// DeleteMachine deletes a machine as its owner would.
func (c *Cloud) DeleteMachine(id string) { c.configure(func() { c.remove(c.find(id)) }) }
