package disk

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/diskfs/go-diskfs/partition/gpt"
)

// The space that the tables take at each end of the disk. Each has a header and 32 sectors of entries,
// and the primary one follows the protective MBR.
const (
	primaryGPTSize = 34 * sectorSize
	backupGPTSize  = 33 * sectorSize
)

// encodeGPT returns the start and the end of a disk of size bytes.
func encodeGPT(size int64, diskUUID string, partitions []Partition) (primary, backup Piece, err error) {
	table := gpt.Table{GUID: diskUUID, ProtectiveMBR: true, LogicalSectorSize: sectorSize, PhysicalSectorSize: sectorSize}
	for _, p := range partitions {
		table.Partitions = append(table.Partitions, &gpt.Partition{
			Index: p.Number, Name: p.Name, Type: gpt.Type(p.Type), GUID: p.UUID, Attributes: p.Attributes,
			Start: uint64(p.Offset / sectorSize), Size: uint64(p.Size),
		})
	}
	m := newMemDisk(size)
	if err := table.Write(m, size); err != nil {
		return primary, backup, fmt.Errorf("encode the partition table: %w", err)
	}
	primary, backup = m.piece(0, primaryGPTSize), m.piece(size-backupGPTSize, backupGPTSize)
	completeMBR(primary.Data, size)
	return primary, backup, nil
}

// completeMBR makes the protective MBR what UEFI 2.10, section 5.2.3, specifies.
// go-diskfs leaves the CHS addresses zero, and lets the sector count wrap on disks over 2 TiB.
func completeMBR(mbr []byte, diskSize int64) {
	const firstCHS, lastCHS, sectorCount = 447, 451, 458
	copy(mbr[firstCHS:], "\x00\x02\x00")
	copy(mbr[lastCHS:], "\xff\xff\xff")
	binary.LittleEndian.PutUint32(mbr[sectorCount:], uint32(min(diskSize/sectorSize-1, math.MaxUint32)))
}
