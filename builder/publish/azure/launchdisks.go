package azure

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// readImage checks that the image can boot here, and fills in the defaults that depend on it.
func (l *launcher) readImage(ctx context.Context) error {
	group, gallery, name := l.image.ResourceGroupName, l.image.Parent.Parent.Name, l.image.Parent.Name
	version, err := fetch(ctx, l.client, "read the image", func() (armcompute.GalleryImageVersionsClientGetResponse, error) {
		return l.gallery.NewGalleryImageVersionsClient().Get(ctx, group, gallery, name, l.image.Name, withKeys())
	})
	if err != nil {
		return err
	}
	if regions := regionsOf(&version.GalleryImageVersion); !slices.Contains(regions, l.Location) {
		return fmt.Errorf("the image is in %s, and not in %s: publish it again with that target region", strings.Join(regions, ", "), l.Location)
	}
	size := sizeGiB(&version.GalleryImageVersion)
	if l.o.BootDiskGiB = cmp.Or(l.o.BootDiskGiB, max(size, job.DefaultBootDiskGiB)); l.o.BootDiskGiB < size {
		return job.Usagef("a boot disk of %d GiB is smaller than the image, which has %d", l.o.BootDiskGiB, size)
	}
	l.secureBoot = len(ownKeys(value(version.Properties).SecurityProfile)) > 0
	if l.o.MachineType != "" {
		return nil
	}
	definition, err := fetch(ctx, l.client, "read the image's definition", func() (armcompute.GalleryImagesClientGetResponse, error) {
		return l.gallery.NewGalleryImagesClient().Get(ctx, group, gallery, name, nil)
	})
	l.o.MachineType = "Standard_D2s_v5"
	if value(value(definition.Properties).Architecture) == armcompute.ArchitectureArm64 {
		l.o.MachineType = "Standard_D2ps_v5"
		if l.secureBoot {
			// The series before has no trusted launch.
			l.o.MachineType = "Standard_D2ps_v6"
		}
	}
	return err
}

// An s among a size's features, or in the older families' names, stands for premium storage.
var premiumSize = regexp.MustCompile(`(?i)^standard_([dg]s\d|[a-z]+\d+(-\d+)?[a-z]*s)`)

// diskType is the fastest that the machine type takes. etcd needs it.
func (l *launcher) diskType() string {
	if premiumSize.MatchString(l.o.MachineType) {
		return "Premium_LRS"
	}
	return "StandardSSD_LRS"
}

func (l *launcher) zones() []*string {
	if l.o.Zone == "" {
		return nil
	}
	return []*string{new(l.o.Zone)}
}

// ensureDataDisk makes the data disk apart from the machine, or checks that the existing one can be attached.
func (l *launcher) ensureDataDisk(ctx context.Context) error {
	if l.o.DataDisk == "" {
		return nil
	}
	d := l.newDisk(l.disks, l.o.DataDisk)
	d.want = armcompute.Disk{
		Location: &l.Location,
		Zones:    l.zones(),
		Tags:     l.tags(),
		SKU:      &armcompute.DiskSKU{Name: new(armcompute.DiskStorageAccountTypes(l.diskType()))},
		Properties: &armcompute.DiskProperties{
			CreationData: &armcompute.CreationData{CreateOption: new(armcompute.DiskCreateOptionEmpty)},
			DiskSizeGB:   new(int32(l.o.DataDiskGiB)),
		},
	}
	obtain := d.ensure
	if l.o.DataDiskGiB == 0 {
		obtain = d.settle
	}
	existing, err := obtain(ctx)
	switch {
	case err != nil:
		return err
	case existing == nil && l.o.DataDiskGiB == 0:
		return job.Usagef("there is no data disk %s: give a size to make it", l.o.DataDisk)
	case existing == nil:
		return nil
	// A parallel run of the same launch may have got this far.
	case d.seen.ManagedBy != nil && !strings.EqualFold(*d.seen.ManagedBy, l.machineID()):
		return fmt.Errorf("%s is attached to %s", d.what, *d.seen.ManagedBy)
	case regionName(value(d.seen.Location)) != l.Location:
		return fmt.Errorf("%s is in %s, and not in %s", d.what, value(d.seen.Location), l.Location)
	}
	for _, zone := range d.seen.Zones {
		if l.o.Zone = cmp.Or(l.o.Zone, value(zone)); l.o.Zone != value(zone) {
			return fmt.Errorf("%s is in zone %s, and not in zone %s", d.what, value(zone), l.o.Zone)
		}
	}
	if size := int(value(value(d.seen.Properties).DiskSizeGB)); l.o.DataDiskGiB != 0 && size != l.o.DataDiskGiB {
		l.Log.Warn("the data disk exists, and keeps its size", "disk", l.o.DataDisk, "GiB", size)
	}
	return nil
}
