package ext4

import (
	"math"
	"math/bits"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// Every block group is laid out alike, whatever the content and the size:
//
//	0, 1     copies of the superblock and of a block of descriptors, in the groups that have them
//	2, 3     the block and inode bitmaps
//	128-639  the inode table
//	640-     data
//
// Descriptors are spread out (meta_bg) rather than kept in one table with room
// reserved behind it (resize_inode). So nothing here depends on the number of
// groups, and growing has no reserve to run out of.
const (
	blockSize      = tree.BlockSize
	blocksPerGroup = 8 * blockSize
	inodeSize      = 256
	// inodesPerGroup gives an inode for each 16 KiB, as mke2fs does. Inode
	// numbers then last up to 64 TiB.
	inodesPerGroup = 8192
	maxGroups      = math.MaxUint32 / inodesPerGroup
	groupsPerMeta  = blockSize / descriptorSize

	// chunkBlocks make the 512 KiB in which clouds take changes to a disk.
	chunkBlocks = 128

	blockBitmapAt = 2
	inodeBitmapAt = 3
	inodeTableAt  = chunkBlocks
	tableBlocks   = inodesPerGroup * inodeSize / blockSize
	dataAt        = inodeTableAt + tableBlocks
	dataPerGroup  = blocksPerGroup - dataAt

	// journalBlocks is what mke2fs gives a file system of up to 16 GiB. Growing leaves the journal as it is.
	journalBlocks = 64 << 20 / blockSize
)

// slot counts blocks through the data parts of all block groups, so that
// placing need not know what lies between them.
type slot int64

func (s slot) block() int64 {
	return int64(s/dataPerGroup*blocksPerGroup + dataAt + s%dataPerGroup)
}

// run returns how many of the n blocks from s lie side by side.
func (s slot) run(n int64) int64 { return min(n, int64(dataPerGroup-s%dataPerGroup)) }

// sizeClass rounds n up to whole units, and at least one. Larger numbers get
// coarser steps, of at most a sixteenth.
func sizeClass(n, unit int64) int64 {
	units := max(ceilDiv(n, unit), 1)
	step := int64(1) << max(bits.Len64(uint64(units))-5, 0)
	return roundUp(units, step) * unit
}

// blocksIn returns the blocks of a file system in size bytes. A last group
// too short for its own inode table is left out.
func blocksIn(size int64) int64 {
	blocks := size / blockSize
	if rest := blocks % blocksPerGroup; rest <= dataAt {
		blocks -= rest
	}
	return blocks
}

// hasDescriptors reports whether a group holds the descriptors of its meta group, or a copy.
func hasDescriptors(group int64) bool {
	i := group % groupsPerMeta
	return i <= 1 || i == groupsPerMeta-1
}

// headBlocks returns how many blocks at a group's start hold the superblock and descriptors.
func headBlocks(group int64) int64 {
	var n int64
	if sparseCopy(group) {
		n++
	}
	if hasDescriptors(group) {
		n++
	}
	return n
}

// overhead returns the blocks that a group needs for itself.
func overhead(group int64) int64 { return headBlocks(group) + 2 + tableBlocks }

// bitmap is a block of one bit for each block or inode of a group.
type bitmap [blockSize]byte

func (b *bitmap) set(from, n int64) {
	for i := from; i < from+n; i++ {
		b[i/8] |= 1 << (i % 8)
	}
}
