package machine

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// An s among a size's features, or in the older families' names, stands for premium storage.
var premiumSize = regexp.MustCompile(`(?i)^standard_([dg]s\d|[a-z]+\d+(-\d+)?[a-z]*s)`)

// diskType is the fastest that a machine type takes, which etcd needs.
func diskType(machineType string) string {
	if premiumSize.MatchString(machineType) {
		return "Premium_LRS"
	}
	return "StandardSSD_LRS"
}

func zones(zone string) []*string {
	if zone == "" {
		return nil
	}
	return []*string{&zone}
}

// ensureDataDisk creates the data disk separately from the machine, or checks that the existing
// one can be attached. It returns the machine's zone, which an existing disk may determine.
func ensureDataDisk(ctx context.Context, c *client.Client, o Spec, machineID string) (zone string, err error) {
	if o.DataDisk == "" {
		return o.Zone, nil
	}
	d := c.NewDisk(o.DataDisk, armcompute.Disk{
		Location: &c.Location,
		Zones:    zones(o.Zone),
		Tags:     c.CreateTags(c.Tags),
		SKU:      &armcompute.DiskSKU{Name: new(armcompute.DiskStorageAccountTypes(diskType(o.MachineType)))},
		Properties: &armcompute.DiskProperties{
			CreationData: &armcompute.CreationData{CreateOption: new(armcompute.DiskCreateOptionEmpty)},
			DiskSizeGB:   new(int32(o.DataDiskGiB)),
		},
	})
	findOrCreate := d.Ensure
	if o.DataDiskGiB == 0 {
		findOrCreate = d.WaitUntilSettled
	}
	existing, err := findOrCreate(ctx)
	switch {
	case err != nil:
		return "", err
	case existing == nil && o.DataDiskGiB == 0:
		return "", validate.Errorf("DataDiskGiB", "there is no data disk %s: give a size to create it", o.DataDisk)
	case existing == nil:
		return o.Zone, nil
	// A parallel run of the same launch may have attached it to this machine.
	case d.Seen.ManagedBy != nil && !strings.EqualFold(*d.Seen.ManagedBy, machineID):
		return "", fmt.Errorf("%s is attached to %s", d.What, *d.Seen.ManagedBy)
	case client.RegionName(value(d.Seen.Location)) != c.Location:
		return "", fmt.Errorf("%s is in %s, and not in %s", d.What, value(d.Seen.Location), c.Location)
	}
	zone = o.Zone
	for _, diskZone := range d.Seen.Zones {
		zone = cmp.Or(zone, value(diskZone))
		if zone != value(diskZone) {
			return "", fmt.Errorf("%s is in zone %s, and not in zone %s", d.What, value(diskZone), zone)
		}
	}
	if size := int(value(value(d.Seen.Properties).DiskSizeGB)); o.DataDiskGiB != 0 && size != o.DataDiskGiB {
		c.Log.Warn("the data disk exists, and keeps its size", "disk", o.DataDisk, "GiB", size)
	}
	return zone, nil
}
