package disk

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// FAT has no checksums, but three rules leave no byte of a new ESP free to change, however a writer lays it out:
//
//   - What a writer may choose (the geometry, the OEM name, hints, cluster numbers) is stored twice, and the copies agree.
//   - What it may not choose (names, attributes, times, the serial number) has its one right value.
//   - Everything else is zero.

// regions covers the partition, except for the UKI's content.
func (v *volume) regions(uki *resolvedFile, serial uint32) ([]region, error) {
	inUse := slices.Clone(uki.clusters)
	for _, dir := range uki.parents {
		inUse = append(inUse, dir.clusters...)
	}
	reserved, err := v.reservedRegions(serial, len(inUse))
	if err != nil {
		return nil, err
	}
	regions := slices.Concat(reserved, v.fatRegions(inUse), v.dataRegions(uki))
	for i := range regions {
		regions[i].name += " of the EFI system partition"
	}
	return regions, nil
}

// reservedRegions covers the sectors before the FATs.
func (v *volume) reservedRegions(serial uint32, clustersInUse int) ([]region, error) {
	infoAt, backupAt := int64(v.boot.InfoSector), int64(v.boot.BackupSector)
	if infoAt == 0 || infoAt >= backupAt || backupAt+infoAt >= int64(v.boot.ReservedSectors) {
		return nil, errors.New("its boot sector does not place the FSInfo sector and the backups in the reserved area")
	}
	boot := v.boot
	boot.Serial, boot.Label = serial, newShortName(volumeLabel)
	boot.Flags, boot.Version = 0, 0 // FAT32's only version, with all FATs in use
	clear(boot.Code[:])

	var info infoSector
	if err := decodeAt(v.disk, v.sectorOffset(infoAt), &info); err != nil {
		return nil, err
	}
	info.LeadSignature, info.StructSignature, info.TrailSignature = infoLeadSignature, infoStructSignature, bootSignature<<16
	info.FreeClusters = uint32(len(v.fat) - firstCluster - clustersInUse)

	sector := func(n int64) span { return span{v.sectorOffset(n), v.sectorOffset(n + 1)} }
	regions := []region{
		{"the boot sector", sector(0), encode(boot)},
		{"the boot sector or its backup in the reserved area", sector(backupAt), encode(boot)},
		{"the FSInfo sector in the reserved area", sector(infoAt), encode(info)},
		{"the FSInfo sector or its backup in the reserved area", sector(backupAt + infoAt), encode(info)},
	}
	return append(regions, gaps("the reserved area", span{v.sectorOffset(0), v.fatOffset(0)}, spansOf(regions))...), nil
}

// fatRegions covers the FATs, which must allocate nothing but the chains that were followed.
func (v *volume) fatRegions(inUse []uint32) []region {
	fat := make([]uint32, slices.Max(inUse)+1)
	fat[0] = clusterMask&^0xff | uint32(v.boot.Media)
	fat[1] = clusterMask // cleanly unmounted, with no I/O error
	for _, c := range inUse {
		fat[c] = v.fat[c] & clusterMask
	}
	want := encode(fat)
	var regions []region
	for i := range int64(v.boot.FATs) {
		name := fmt.Sprintf("FAT %d", i+1)
		if i < 2 {
			name = [...]string{"the first FAT", "the second FAT"}[i]
		}
		regions = append(regions, region{name, span{v.fatOffset(i), v.fatOffset(i + 1)}, want})
	}
	return regions
}

// dataRegions covers the directories and the free space.
func (v *volume) dataRegions(uki *resolvedFile) []region {
	root, efi, boot := uki.parents[0], uki.parents[1], uki.parents[2]
	subdirectory := func(name string, cluster uint32) dirEntry {
		return newDirEntry(newShortName(name), attrDirectory, cluster, 0)
	}
	regions := slices.Concat(
		v.directoryRegions(root,
			newDirEntry(newShortName(volumeLabel), attrVolumeID, 0, 0),
			subdirectory("EFI", efi.clusters[0])),
		v.directoryRegions(efi,
			subdirectory(".", efi.clusters[0]),
			subdirectory("..", 0), // 0 stands for the root
			subdirectory("BOOT", boot.clusters[0])),
		v.directoryRegions(boot,
			subdirectory(".", boot.clusters[0]),
			subdirectory("..", efi.clusters[0]),
			newDirEntry(uki.file.Name, attrArchive, uki.clusters[0], uki.file.Size)))
	used := append(spansOf(regions), v.spans(uki.clusters, int64(uki.file.Size))...)
	data := span{v.clusterOffset(firstCluster), v.partition.Offset + v.partition.Size}
	return append(regions, gaps("the free space", data, used)...)
}

// directoryRegions covers a directory that must hold just these entries, in any order.
func (v *volume) directoryRegions(dir directory, entries ...dirEntry) []region {
	slices.SortStableFunc(entries, func(a, b dirEntry) int {
		return cmp.Compare(dir.index(a.Name, a.Attributes), dir.index(b.Name, b.Attributes))
	})
	var regions []region
	for _, s := range v.spans(dir.clusters, int64(len(dir.clusters))*v.clusterSize()) {
		regions = append(regions, region{name: "a directory", span: s})
	}
	regions[0].want = encode(entries) // they fit in one sector
	return regions
}

// newDirEntry returns an entry with the time espTime, which is at midnight.
func newDirEntry(name shortName, attributes uint8, cluster, size uint32) dirEntry {
	date := uint16((espTime.Year()-1980)<<9 | int(espTime.Month())<<5 | espTime.Day())
	return dirEntry{
		Name: name, Attributes: attributes, ClusterHigh: uint16(cluster >> 16), ClusterLow: uint16(cluster), Size: size,
		CreateDate: date, AccessDate: date, WriteDate: date,
	}
}

func spansOf(regions []region) []span {
	spans := make([]span, len(regions))
	for i, r := range regions {
		spans[i] = r.span
	}
	return spans
}
