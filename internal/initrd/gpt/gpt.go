// Package gpt reads GUID partition tables (UEFI 2.10, section 5.3), and bounds what a corrupt one can cost.
// It is part of /init, so it uses only the standard library.
package gpt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"unicode/utf16"
)

// Values that every table of this revision has.
const (
	signature  = "EFI PART"
	headerSize = 92
	entrySize  = 128
)

// maxEntries bounds what a corrupt header can make Read allocate.
const maxEntries = 8192

// ErrNoTable is returned for a sector that does not start like a header.
var ErrNoTable = errors.New("no GUID partition table")

// GUID is an identifier as it is stored: its first three fields are little-endian.
type GUID [16]byte

// FromUUID converts from the byte order in which a UUID is printed.
func FromUUID(u [16]byte) GUID {
	slices.Reverse(u[0:4])
	slices.Reverse(u[4:6])
	slices.Reverse(u[6:8])
	return u
}

// String gives the usual form, in lower case.
func (g GUID) String() string {
	u := FromUUID(g) // the conversion is its own inverse
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[0:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// Header is the GPT header of section 5.3.2.
type Header struct {
	Signature      [8]byte
	Revision       uint32
	HeaderSize     uint32
	HeaderCRC      uint32
	_              uint32
	MyLBA          uint64
	AlternateLBA   uint64
	FirstUsableLBA uint64
	LastUsableLBA  uint64
	DiskGUID       GUID
	EntriesLBA     uint64
	EntryCount     uint32
	EntrySize      uint32
	EntriesCRC     uint32
}

// Entry is the partition entry of section 5.3.3. One whose Type is zero is unused.
type Entry struct {
	Type       GUID
	ID         GUID
	FirstLBA   uint64
	LastLBA    uint64 // inclusive
	Attributes uint64
	Name       [36]uint16
}

// Label returns the partition's name.
func (e Entry) Label() string {
	name, _, _ := strings.Cut(string(utf16.Decode(e.Name[:])), "\x00")
	return name
}

// Read returns the table whose header is in the sector lba, after checking both
// its checksums. Partition number n is entries[n-1].
func Read(r io.ReaderAt, sectorSize, lba int64) (h Header, entries []Entry, err error) {
	if sectorSize < 512 || sectorSize > 1<<16 {
		return h, nil, fmt.Errorf("sectors of %d bytes are not supported", sectorSize)
	}
	sector := make([]byte, sectorSize)
	if err := readAt(r, sector, lba*sectorSize); err != nil {
		return h, nil, fmt.Errorf("read sector %d: %w", lba, err)
	}
	if _, err := binary.Decode(sector, binary.LittleEndian, &h); err != nil {
		return h, nil, err
	}
	if err := h.validate(sector, lba); err != nil {
		return h, nil, err
	}
	array := make([]byte, h.EntryCount*entrySize)
	if err := readAt(r, array, int64(h.EntriesLBA)*sectorSize); err != nil {
		return h, nil, fmt.Errorf("read the partition entries: %w", err)
	}
	if crc32.ChecksumIEEE(array) != h.EntriesCRC {
		return h, nil, errors.New("the partition entries have a wrong checksum")
	}
	entries = make([]Entry, h.EntryCount)
	_, err = binary.Decode(array, binary.LittleEndian, entries)
	return h, entries, err
}

func (h Header) validate(sector []byte, lba int64) error {
	switch {
	case string(h.Signature[:]) != signature:
		return ErrNoTable
	case h.HeaderSize < headerSize || int64(h.HeaderSize) > int64(len(sector)):
		return fmt.Errorf("the header claims to be %d bytes long", h.HeaderSize)
	case headerChecksum(sector[:h.HeaderSize]) != h.HeaderCRC:
		return errors.New("the header has a wrong checksum")
	case h.MyLBA != uint64(lba):
		return fmt.Errorf("the header in sector %d belongs in sector %d", lba, h.MyLBA)
	case h.EntrySize != entrySize || h.EntryCount > maxEntries:
		return fmt.Errorf("a table of %d entries of %d bytes is not supported", h.EntryCount, h.EntrySize)
	case h.EntriesLBA >= 1<<46:
		return fmt.Errorf("the partition entries are said to be in sector %d", h.EntriesLBA)
	}
	return nil
}

// headerChecksum is the CRC-32 of a header, with zeros in place of the checksum itself.
func headerChecksum(header []byte) uint32 {
	return crc32.ChecksumIEEE(slices.Concat(header[:16], make([]byte, 4), header[20:]))
}

func readAt(r io.ReaderAt, b []byte, offset int64) error {
	_, err := io.ReadFull(io.NewSectionReader(r, offset, int64(len(b))), b)
	return err
}
