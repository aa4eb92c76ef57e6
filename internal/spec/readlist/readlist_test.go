package readlist

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"testing"
)

const diskSize = 1000 * BlockSize

var sample = List{Writable: 130, Boot: []Extent{{130, 3}, {7, 1}}, Images: []Extent{{400, 600}}}

func TestAppendKeepsTheOrder(t *testing.T) {
	blocks := []int64{5, 6, 7, 2, 3, 8}
	var extents []Extent
	for _, block := range blocks {
		extents = Append(extents, block)
	}
	if got := slices.Collect(Blocks(extents)); len(extents) != 3 || !slices.Equal(got, blocks) {
		t.Errorf("the extents %v have the blocks %v", extents, got)
	}
}

func TestRoundTrip(t *testing.T) {
	for _, want := range []List{{}, sample} {
		if got, err := Decode(want.Encode(), diskSize); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
}

func TestLongListLosesItsEnd(t *testing.T) {
	long := List{Writable: maxBlocks - 1}
	for i := range int64(1500) {
		long.Boot = append(long.Boot, Extent{maxBlocks - 1 - 2*i, 1})
		long.Images = append(long.Images, Extent{maxBlocks/2 + i<<15, 1 << 14})
	}
	got, err := Decode(long.Encode(), maxBlocks*BlockSize)
	if err != nil || !slices.Equal(got.Boot, long.Boot) || !slices.Equal(got.Images, long.Images[:maxExtents-1500]) {
		t.Errorf("got %d and %d extents, and %v", len(got.Boot), len(got.Images), err)
	}
}

func TestDamageIsFound(t *testing.T) {
	good := sample.Encode()
	damaged := [][]byte{
		nil, good[:Size-1], append(slices.Clone(good), 0),
		List{Writable: 1000}.Encode(), List{Boot: []Extent{{999, 2}}}.Encode(), List{Boot: []Extent{{0, 600}}, Images: sample.Images}.Encode(),
	}
	for i := range good {
		if i < 64 || i > Size-16 {
			data := slices.Clone(good)
			data[i] ^= 1
			damaged = append(damaged, data)
		}
	}
	for i, data := range damaged {
		if _, err := Decode(data, diskSize); !errors.Is(err, ErrCorrupt) {
			t.Errorf("case %d gives %v", i, err)
		}
	}
}

// FuzzDecode adds the header and a right checksum, so that the search gets past them.
func FuzzDecode(f *testing.F) {
	f.Add(sample.Encode()[len(magic):64], int64(diskSize))
	f.Add([]byte{0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1}, int64(-1))
	f.Fuzz(func(t *testing.T, body []byte, size int64) {
		data := make([]byte, Size-crc32.Size)
		copy(data[copy(data, magic):], body)
		l, err := Decode(binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), size)
		if err != nil {
			return
		}
		var total int64
		for _, e := range slices.Concat(l.Boot, l.Images) {
			total += e.Length
			if e.Start < 0 || e.Length < 0 || e.Start+e.Length > size/BlockSize || total > size/BlockSize {
				t.Fatalf("%v does not fit %d bytes", l, size)
			}
		}
		if l.Writable < 0 || l.Writable >= size/BlockSize {
			t.Fatalf("the block %d is outside %d bytes", l.Writable, size)
		}
	})
}
