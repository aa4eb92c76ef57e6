package gpt

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"strings"
	"testing"
)

// Tables from and for other tools are tested where they are used: in initrd
// against fdisk, and in the builder's disk package against sgdisk.

func TestReadRefusesHeadersThatOnlyHaveARightChecksum(t *testing.T) {
	read := func(edit func(*Header)) error {
		disk := make([]byte, 3*512)
		h := Header{
			Signature: [8]byte([]byte(signature)), HeaderSize: headerSize, MyLBA: 1,
			EntriesLBA: 2, EntryCount: 4, EntrySize: entrySize, EntriesCRC: crc32.ChecksumIEEE(disk[1024:]),
		}
		edit(&h)
		header, err := binary.Append(nil, binary.LittleEndian, h)
		if err != nil {
			t.Fatal(err)
		}
		binary.LittleEndian.PutUint32(header[16:], crc32.ChecksumIEEE(header))
		copy(disk[512:], header)
		_, _, err = Read(bytes.NewReader(disk), 512, 1)
		return err
	}
	if err := read(func(*Header) {}); err != nil {
		t.Fatal(err)
	}
	for want, edit := range map[string]func(*Header){
		"513 bytes long":             func(h *Header) { h.HeaderSize = 513 },
		"91 bytes long":              func(h *Header) { h.HeaderSize = 91 },
		"belongs in sector 9":        func(h *Header) { h.MyLBA = 9 },
		"2147483648 entries":         func(h *Header) { h.EntryCount = 1 << 31 },
		"entries of 0 bytes":         func(h *Header) { h.EntrySize = 0 },
		"said to be in sector":       func(h *Header) { h.EntriesLBA = 1 << 63 },
		"read the partition entries": func(h *Header) { h.EntriesLBA = 3 },
	} {
		if err := read(edit); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}
