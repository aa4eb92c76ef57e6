package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/nodebake/nodebake/internal/initrd/gpt"
	"github.com/nodebake/nodebake/internal/spec/arch"
)

// Partition types and attributes, from the Discoverable Partitions Specification.
const (
	espType        = "c12a7328-f81f-11d2-ba4b-00a0c93ec93b"
	stateType      = "4d21b016-b534-45c2-a9fb-5c16e091fd2d" // that of /var
	growFileSystem = 1 << 59
	readOnly       = 1 << 60
)

// bootSignature ends an MBR and a FAT boot sector.
const bootSignature = 0xaa55

// Table is a disk's partition table.
type Table struct {
	UUID       string // the disk's
	Arch       string // Debian's name, from the type of the root partition
	Partitions []Partition
	// ESP, Root, Hash and State are the first partition of each type. Only a sealed disk has the last two.
	ESP, Root, Hash, State Partition
}

// Sealed reports whether the root has a hash tree.
func (t *Table) Sealed() bool { return t.Hash.Size > 0 }

// Partition is an entry of the table.
type Partition struct {
	Number       int // from 1
	Name         string
	Type, UUID   string // in lower case
	Attributes   uint64
	Offset, Size int64 // in bytes
}

// On returns the partition's part of a disk.
func (p Partition) On(disk io.ReaderAt) *io.SectionReader {
	return io.NewSectionReader(disk, p.Offset, p.Size)
}

// Read validates the protective MBR and both partition tables of a disk of size bytes, and finds the ESP and the root.
func Read(r io.ReaderAt, size int64) (*Table, error) {
	if size%sectorSize != 0 || size < 2*margin {
		return nil, fmt.Errorf("not a raw disk image, or a truncated one: it is %d bytes long", size)
	}
	h, entries, err := readBothTables(r, size/sectorSize-1)
	if err != nil {
		return nil, err
	}
	t := &Table{UUID: h.DiskGUID.String()}
	t.Partitions, err = usedPartitions(h, entries)
	if err != nil {
		return nil, err
	}
	t.ESP, t.State = t.find(espType), t.find(stateType)
	for _, a := range arch.All {
		if root := t.find(a.RootType); root.Size > 0 {
			t.Arch, t.Root, t.Hash = a.Name, root, t.find(a.VerityType)
			break
		}
	}
	switch {
	case t.ESP.Size == 0:
		return nil, errors.New("the disk has no EFI system partition")
	case t.Root.Size == 0:
		return nil, errors.New("the disk has no root partition of a known architecture")
	case t.Sealed() && t.State.Size == 0:
		return nil, errors.New("the disk has a sealed root, but no state partition")
	}
	return t, nil
}

// find returns the first partition of a type, or the zero value.
func (t *Table) find(partitionType string) Partition {
	for _, p := range t.Partitions {
		if p.Type == partitionType {
			return p
		}
	}
	return Partition{}
}

func usedPartitions(h gpt.Header, entries []gpt.Entry) ([]Partition, error) {
	var partitions []Partition
	for i, e := range entries {
		if e.Type == (gpt.GUID{}) {
			continue
		}
		if e.FirstLBA < h.FirstUsableLBA || e.LastLBA < e.FirstLBA || e.LastLBA > h.LastUsableLBA {
			return nil, fmt.Errorf("partition %d lies outside the usable part of the disk", i+1)
		}
		p := Partition{
			Number: i + 1, Name: e.Label(), Type: e.Type.String(), UUID: e.ID.String(), Attributes: e.Attributes,
			Offset: int64(e.FirstLBA) * sectorSize, Size: int64(e.LastLBA-e.FirstLBA+1) * sectorSize,
		}
		for _, other := range partitions {
			if other.Offset < p.Offset+p.Size && p.Offset < other.Offset+other.Size {
				return nil, fmt.Errorf("partitions %d and %d overlap", other.Number, p.Number)
			}
		}
		partitions = append(partitions, p)
	}
	return partitions, nil
}

// readBothTables returns the primary table, if the backup in the last sector agrees with it.
func readBothTables(r io.ReaderAt, lastSector int64) (gpt.Header, []gpt.Entry, error) {
	h, entries, err := gpt.Read(r, sectorSize, 1)
	if err != nil {
		return h, nil, fmt.Errorf("read the primary partition table: %w", err)
	}
	if err := requireProtectiveMBR(r); err != nil {
		return h, nil, err
	}
	if h.AlternateLBA != uint64(lastSector) || h.LastUsableLBA >= uint64(lastSector) {
		return h, nil, fmt.Errorf("the partition table is for a disk of %d sectors, but this one has %d: "+
			"it was truncated, padded or resized", h.AlternateLBA+1, lastSector+1)
	}
	backup, backupEntries, err := gpt.Read(r, sectorSize, lastSector)
	if err != nil {
		return h, nil, fmt.Errorf("read the backup partition table: %w", err)
	}
	if backup.AlternateLBA != 1 || backup.DiskGUID != h.DiskGUID || !slices.Equal(backupEntries, entries) ||
		backup.FirstUsableLBA != h.FirstUsableLBA || backup.LastUsableLBA != h.LastUsableLBA {
		return h, nil, errors.New("the backup partition table differs from the primary one")
	}
	return h, entries, nil
}

// requireProtectiveMBR checks the fields that firmware and Linux look at (UEFI 2.10, section 5.2.3).
func requireProtectiveMBR(r io.ReaderAt) error {
	const protectiveType = 0xee
	var mbr struct {
		_         [450]byte
		Type      byte
		_         [3]byte
		FirstLBA  uint32
		_         [52]byte
		Signature uint16
	}
	if err := decodeAt(r, 0, &mbr); err != nil {
		return fmt.Errorf("read the protective MBR: %w", err)
	}
	if mbr.Signature != bootSignature || mbr.Type != protectiveType || mbr.FirstLBA != 1 {
		return errors.New("the disk has no protective MBR")
	}
	return nil
}

func decodeAt(r io.ReaderAt, offset int64, fixedSize any) error {
	return binary.Read(io.NewSectionReader(r, offset, int64(binary.Size(fixedSize))), binary.LittleEndian, fixedSize)
}

func encode(fixedSize any) []byte {
	b, err := binary.Append(nil, binary.LittleEndian, fixedSize)
	if err != nil {
		panic(err) // only for a type that has no fixed size
	}
	return b
}
