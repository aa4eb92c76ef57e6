package disk

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const (
	reservedSectors = 32
	fatCopies       = 2
	backupSector    = 6
	volumeLabel     = "ESP"
)

// The ESP holds one file, in one run of clusters after those of its three folders.
const (
	rootCluster = firstCluster + iota
	efiCluster
	bootCluster
	fileCluster
)

// volume is the geometry of an ESP. A cluster is one sector: with larger ones,
// 64 MiB would have fewer than the 65,525 clusters that make a volume FAT32.
type volume struct{ sectors, fatSectors, clusters int64 }

func newVolume(size int64) volume {
	v := volume{sectors: size / sectorSize}
	// A FAT with an entry for every sector is a little too large, which is allowed,
	// and it starts the data on a 4 KiB boundary.
	v.fatSectors = v.sectors * fatEntrySize / sectorSize
	v.clusters = v.sectors - reservedSectors - fatCopies*v.fatSectors
	return v
}

// capacity returns the size of the largest file that fits.
func (v volume) capacity() int64 { return (v.clusters - (fileCluster - firstCluster)) * sectorSize }

func (v volume) sectorOf(cluster int64) int64 {
	return reservedSectors + fatCopies*v.fatSectors + cluster - firstCluster
}

// espPieces returns a FAT32 file system with content as EFI/BOOT/name.
func espPieces(l Layout, serial uint32, name string, content []byte) ([]Piece, error) {
	v := newVolume(l.ESPSize)
	if len(content) == 0 || int64(len(content)) > v.capacity() {
		return nil, fmt.Errorf("a kernel image of %d bytes cannot go on an EFI system partition of %d MiB", len(content), l.ESPSize/mib)
	}
	fat := allocationTable((len(content) + sectorSize - 1) / sectorSize)
	head := slices.Concat(encode(v.bootSector(l.ESPOffset, serial)), encode(v.infoSector(int64(len(fat)))))
	table := encode(fat)
	at := func(sector int64, data []byte) Piece { return Piece{l.ESPOffset + sector*sectorSize, data} }
	folder := func(cluster int64, entries ...dirEntry) Piece { return at(v.sectorOf(cluster), encode(entries)) }
	return []Piece{
		at(0, head),
		at(backupSector, head),
		at(reservedSectors, table),
		at(reservedSectors+v.fatSectors, table),
		folder(rootCluster,
			newDirEntry(volumeLabel, attrVolumeID, 0, 0),
			newDirEntry("EFI", attrDirectory, efiCluster, 0)),
		folder(efiCluster,
			newDirEntry(".", attrDirectory, efiCluster, 0),
			newDirEntry("..", attrDirectory, 0, 0), // 0 stands for the root
			newDirEntry("BOOT", attrDirectory, bootCluster, 0)),
		folder(bootCluster,
			newDirEntry(".", attrDirectory, bootCluster, 0),
			newDirEntry("..", attrDirectory, efiCluster, 0),
			newDirEntry(name, attrArchive, fileCluster, len(content))),
		at(v.sectorOf(fileCluster), content),
	}, nil
}

// allocationTable returns the FAT up to the last cluster in use.
func allocationTable(fileClusters int) []uint32 {
	fat := slices.Repeat([]uint32{clusterMask}, fileCluster+fileClusters)
	fat[0] = clusterMask&^0xff | fixedMedia
	for c := fileCluster; c < len(fat)-1; c++ {
		fat[c] = uint32(c + 1)
	}
	return fat
}

func (v volume) bootSector(offset int64, serial uint32) bootSector {
	return bootSector{
		Jump: [3]byte{0xeb, 0x58, 0x90}, OEMName: [8]byte([]byte("MSWIN4.1")),
		BytesPerSector: sectorSize, SectorsPerCluster: 1, ReservedSectors: reservedSectors,
		FATs: fatCopies, FATSectors: uint32(v.fatSectors), Media: fixedMedia,
		SectorsPerTrack: 32, Heads: 64, HiddenSectors: uint32(offset / sectorSize), Sectors: uint32(v.sectors),
		RootCluster: rootCluster, InfoSector: 1, BackupSector: backupSector,
		Drive: 0x80, ExtendedSignature: 0x29, Serial: serial,
		Label: newShortName(volumeLabel), FileSystem: [8]byte([]byte("FAT32   ")),
		Signature: bootSignature,
	}
}

func (v volume) infoSector(nextFree int64) infoSector {
	return infoSector{
		LeadSignature: 0x41615252, StructSignature: 0x61417272, TrailSignature: bootSignature << 16,
		FreeClusters: uint32(v.clusters + firstCluster - nextFree),
		NextFree:     uint32(nextFree - 1), // by custom, the last cluster that was given out
	}
}

func newDirEntry(name string, attributes uint8, cluster uint16, size int) dirEntry {
	year, month, day := time.Unix(tree.Epoch, 0).UTC().Date()
	date := uint16((year-1980)<<9 | int(month)<<5 | day)
	return dirEntry{
		Name: newShortName(name), Attributes: attributes, ClusterLow: cluster, Size: uint32(size),
		CreateDate: date, AccessDate: date, WriteDate: date,
	}
}
