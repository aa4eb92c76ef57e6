package uki

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/initrd"
)

// storageModule is a kernel module that mounting the root may need.
type storageModule struct {
	name string
	// neededFor says what cannot boot without it. It is empty for an optional one.
	neededFor string
	// with are loaded first, if the kernel has them, though no dependency says so.
	with []string
	// alias is an extra one by which /init may request it.
	alias string
}

// storageModules is in the order in which /init tries them. ATA is last because
// many virtual machines have such a controller with no disk on it.
var storageModules = []storageModule{
	{name: "ext4", neededFor: "the root file system", with: []string{"crc32c"}},
	{name: "virtio_pci", neededFor: "QEMU and GCE"},
	{name: "virtio_mmio"},
	{name: "virtio_blk", neededFor: "QEMU"},
	{name: "nvme", neededFor: "NVMe disks on AWS, Azure and GCE"},
	{name: "sd_mod", neededFor: "SCSI disks on Azure and GCE"},
	{name: "virtio_scsi", neededFor: "GCE"},
	{name: "hv_vmbus", neededFor: "Azure"},
	{name: "hv_storvsc", neededFor: "Azure"},
	{name: "pci_hyperv", neededFor: "NVMe disks on Azure"},
	{name: "xen_blkfront", neededFor: "Xen instances on AWS"},
	{name: "vmw_pvscsi"},
	{name: "ahci"},
	{name: "ata_piix"},
}

// sealedModules are those that a sealed image needs as well.
var sealedModules = []storageModule{
	// dm-verity keeps the best SHA-256 that is there when it starts.
	{name: "dm_verity", neededFor: "disk.mode: sealed", with: []string{"sha256"}, alias: initrd.VerityAlias},
	{name: "overlay", neededFor: "disk.mode: sealed"},
}

// storageDrivers returns the index for /init. What is built in needs no entry.
func storageDrivers(s *moduleSet, version string, wanted []storageModule) ([]initrd.Driver, error) {
	drivers := []initrd.Driver{}
	var missing []string
	for _, want := range wanted {
		m := s.modules[want.name]
		if m == nil {
			if want.neededFor != "" && !s.builtIn[want.name] {
				missing = append(missing, fmt.Sprintf("%s (for %s)", want.name, want.neededFor))
			}
			continue
		}
		aliases := append(strings.Fields(want.alias), m.aliases...)
		if len(aliases) == 0 && want.neededFor != "" {
			return nil, fmt.Errorf("modules.alias of kernel %s names nothing that would load %s: run depmod again",
				version, want.name)
		}
		order, err := s.closure(slices.Concat(want.with, []string{want.name})...)
		if err != nil {
			return nil, err
		}
		drivers = append(drivers, initrd.Driver{Aliases: aliases, Modules: order})
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("kernel %s lacks these drivers, both as modules and built in: %s; set base.kernel to one that has them",
			version, strings.Join(missing, ", "))
	}
	return drivers, nil
}
