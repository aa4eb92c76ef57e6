// Package readlist is the list of blocks that a node reads ahead on its first boot.
// The build puts it in the initramfs, where /init finds it.
package readlist

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
)

const (
	// BlockSize is the unit in which a cloud loads a volume from its snapshot.
	BlockSize = 512 << 10
	// Any read loads a whole block, so only ReadSize bytes are read, ReadOffset bytes into it.
	ReadOffset, ReadSize = BlockSize / 2, 512

	// Path is the list's place in the initramfs.
	Path = "/readahead"
	// Size is the length of every encoded list, so that its content moves nothing on the disk.
	Size = 16 << 10

	magic = "nodebake readahead 1\n"
	// maxBlocks make 64 TiB, the limit of the root file system.
	maxBlocks = 1 << 27
	// A number below maxBlocks takes at most four bytes. An extent is two, and there are three more.
	maxExtents = (Size - len(magic) - crc32.Size - 3*4) / (2 * 4)
)

// Extent is a run of blocks, numbered from the start of the disk.
type Extent struct{ Start, Length int64 }

// List has the blocks in the order in which to read them.
type List struct {
	// Writable is the block at which the partition with /var starts. Its superblock shows whether the disk has booted before.
	Writable int64
	// Boot is what a node needs until it is Ready, and Images the cached container images.
	Boot, Images []Extent
}

// Append adds a block to extents.
func Append(extents []Extent, block int64) []Extent {
	if last := len(extents) - 1; last >= 0 && extents[last].Start+extents[last].Length == block {
		extents[last].Length++
		return extents
	}
	return append(extents, Extent{block, 1})
}

// Blocks yields each block of extents.
func Blocks(extents []Extent) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, e := range extents {
			for i := range e.Length {
				if !yield(e.Start + i) {
					return
				}
			}
		}
	}
}

// Encode returns Size bytes. It leaves out the last extents if there are more than fit, which are about 2,000.
func (l List) Encode() []byte {
	data := binary.AppendUvarint([]byte(magic), uint64(l.Writable))
	room := maxExtents
	for _, extents := range [][]Extent{l.Boot, l.Images} {
		extents = extents[:min(len(extents), room)]
		room -= len(extents)
		data = binary.AppendUvarint(data, uint64(len(extents)))
		for _, e := range extents {
			data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(e.Start)), uint64(e.Length))
		}
	}
	data = append(data, make([]byte, Size-crc32.Size-len(data))...)
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// ErrCorrupt means that a list is not one that Encode returned for its disk.
var ErrCorrupt = errors.New("the read-ahead list is corrupt")

// Decode reads the list of a disk of diskSize bytes. The list stays inside that disk, and has no more blocks than it.
func Decode(data []byte, diskSize int64) (List, error) {
	if len(data) != Size || string(data[:len(magic)]) != magic {
		return List{}, fmt.Errorf("%w: it has the wrong size or header", ErrCorrupt)
	}
	blocks := min(diskSize/BlockSize, maxBlocks)
	d := decoder{rest: data[len(magic):], blocks: blocks, unlisted: blocks}
	l := List{Writable: d.number(blocks - 1), Boot: d.extents(), Images: d.extents()}
	// Encoding it again checks the checksum and the padding.
	if !d.outOfRange && slices.Equal(l.Encode(), data) {
		return l, nil
	}
	return List{}, fmt.Errorf("%w: its checksum is wrong, or it does not fit a disk of %d MiB", ErrCorrupt, diskSize>>20)
}

type decoder struct {
	rest             []byte
	blocks, unlisted int64
	outOfRange       bool
}

// number returns 0 in place of one that is above limit.
func (d *decoder) number(limit int64) int64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || limit < 0 || v > uint64(limit) {
		d.outOfRange = true
		return 0
	}
	d.rest = d.rest[n:]
	return int64(v)
}

func (d *decoder) extents() (extents []Extent) {
	for range d.number(int64(maxExtents)) {
		start := d.number(d.blocks - 1)
		length := d.number(min(d.blocks-start, d.unlisted))
		d.unlisted -= length
		extents = append(extents, Extent{start, length})
	}
	return extents
}
