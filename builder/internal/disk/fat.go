package disk

import (
	"fmt"
	"strings"
)

// The structures and values here are those of Microsoft's "FAT: General Overview
// of On-Disk Format", version 1.03, for FAT32.

// bootSector is the first sector, with the BIOS parameter block.
type bootSector struct {
	Jump              [3]byte
	OEMName           [8]byte
	BytesPerSector    uint16
	SectorsPerCluster uint8
	ReservedSectors   uint16
	FATs              uint8
	RootEntries       uint16
	Sectors16         uint16
	Media             uint8
	FATSectors16      uint16
	SectorsPerTrack   uint16
	Heads             uint16
	HiddenSectors     uint32
	Sectors           uint32
	FATSectors        uint32
	Flags             uint16
	Version           uint16
	RootCluster       uint32
	InfoSector        uint16
	BackupSector      uint16
	_                 [12]byte
	Drive             uint8
	_                 uint8
	ExtendedSignature uint8
	Serial            uint32
	Label             shortName
	FileSystem        [8]byte
	Code              [420]byte
	Signature         uint16
}

// infoSector is the FSInfo structure.
type infoSector struct {
	LeadSignature   uint32
	_               [480]byte
	StructSignature uint32
	FreeClusters    uint32
	NextFree        uint32
	_               [12]byte
	TrailSignature  uint32
}

// dirEntry is a short directory entry.
type dirEntry struct {
	Name         shortName
	Attributes   uint8
	_            uint8
	CreateTenths uint8
	CreateTime   uint16
	CreateDate   uint16
	AccessDate   uint16
	ClusterHigh  uint16
	WriteTime    uint16
	WriteDate    uint16
	ClusterLow   uint16
	Size         uint32
}

const (
	attrVolumeID  = 0x08 // also set in the entries of a long name
	attrDirectory = 0x10
	attrArchive   = 0x20

	infoLeadSignature   = 0x41615252
	infoStructSignature = 0x61417272

	firstCluster = 2
	clusterMask  = 0x0fffffff
	endOfChain   = 0x0ffffff8 // or above
	fatEntrySize = 4
	dirEntrySize = 32
)

// shortName is eight bytes of name and three of extension, padded with spaces.
type shortName [11]byte

func newShortName(name string) (s shortName) {
	base, extension := name, ""
	if i := strings.IndexByte(name, '.'); i > 0 {
		base, extension = name[:i], name[i+1:]
	}
	copy(s[:], fmt.Sprintf("%-8s%-3s", base, extension))
	return s
}

func (e dirEntry) cluster() uint32 { return uint32(e.ClusterHigh)<<16 | uint32(e.ClusterLow) }
