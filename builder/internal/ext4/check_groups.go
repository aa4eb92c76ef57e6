package ext4

import (
	"bytes"
	"fmt"
	"iter"
)

// checkGroups compares each block group with what the walk has found in it.
func (c *checker) checkGroups() {
	count, primary := ceilDiv(c.blocks, blocksPerGroup), c.block(0)[superblockOffset:][:superblockSize]
	var descriptors []byte
	var freeBlocks, freeInodes int64
	before := c.problems
	for group := int64(0); group < count && c.ok(c.ctx.Err()); group++ {
		at, i := group*blocksPerGroup, group%groupsPerMeta
		c.claim(at, headBlocks(group), "the superblock or the descriptors")
		if sparseCopy(group) {
			c.checkSuperblockCopy(group, primary)
			at++
		}
		if i == 0 {
			descriptors = c.block(at)
			c.requireZeros(at*blockSize+(count-group)*descriptorSize, (at+1)*blockSize, "the space after the last group descriptor")
		} else if hasDescriptors(group) && !bytes.Equal(c.block(at), descriptors) {
			c.problemf("the backup of the group descriptors in group %d differs from them", group)
		}
		raw := descriptors[i*descriptorSize:][:descriptorSize]
		d := decode[descriptor](raw)
		if d.Checksum == descriptorChecksum(c.seed, uint32(group), raw) {
			c.checkGroup(group, d)
		} else {
			c.problemf("the descriptor of group %d has a wrong checksum", group)
		}
		freeBlocks, freeInodes = freeBlocks+int64(d.FreeBlocksLo), freeInodes+int64(d.FreeInodesLo)
		delete(c.used, group)
	}
	countsMatch := freeBlocks == join(c.super.FreeBlocksHi, c.super.FreeBlocksLo) && freeInodes == int64(c.super.FreeInodes)
	if c.problems == before && !countsMatch {
		c.problemf("the superblock has wrong counts of free blocks or inodes")
	}
}

func (c *checker) checkSuperblockCopy(group int64, primary []byte) {
	start := group * blocksPerGroup * blockSize
	at := max(start, superblockOffset)
	c.requireZeros(start, at, "the space before the superblock")
	c.requireZeros(at+superblockSize, start+blockSize, "the space after the superblock in group %d", group)
	raw := c.block(start / blockSize)[at-start:][:superblockSize]
	got := decode[superblock](raw)
	intact := got.Checksum == superblockChecksum(raw)
	want := decode[superblock](primary)
	want.State, want.Group, want.Checksum = got.State, got.Group, got.Checksum
	if !intact || got != want {
		c.problemf("the backup of the superblock in group %d is corrupt, or differs from it", group)
	}
}

func (c *checker) checkGroup(group int64, d descriptor) {
	first, perGroup, slot := group*blocksPerGroup, int64(c.super.InodesPerGroup), int64(c.super.InodeSize)
	length, u := min(c.blocks-first, blocksPerGroup), c.usage(group)
	blockMap, inodeMap := join(d.BlockBitmapHi, d.BlockBitmapLo), join(d.InodeBitmapHi, d.InodeBitmapLo)
	table := join(d.InodeTableHi, d.InodeTableLo)
	hasData := u.blocks > headBlocks(group)
	for _, part := range [][2]int64{{blockMap, 1}, {inodeMap, 1}, {table, ceilDiv(perGroup*slot, blockSize)}} {
		if part[0] < first || part[0] > first+length-part[1] {
			c.problemf("the descriptor of group %d puts a bitmap or the inode table outside it", group)
			return
		}
		c.claim(part[0], part[1], "a bitmap or inode table")
	}
	for from, to := range u.blockMap.gaps(length) {
		c.requireZeros((first+from)*blockSize, (first+to)*blockSize, "the free space of group %d", group)
	}
	for from, to := range u.inodeMap.gaps(perGroup) {
		c.requireZeros(table*blockSize+from*slot, table*blockSize+to*slot, "the unused part of the inode table of group %d", group)
	}
	// The reserved inodes are zeros too, but never count as free.
	for i := int64(0); group == 0 && i < min(int64(c.super.FirstInode)-1, perGroup); i++ {
		if !u.inodeMap.has(i) {
			u.inodeMap.set(i, 1)
			u.inodes++
		}
	}
	blocksUninit, inodesUninit := d.Flags&groupBlocksUninit != 0, d.Flags&groupInodesUninit != 0
	countsMatch := int64(d.FreeBlocksLo) == length-u.blocks && int64(d.FreeInodesLo) == perGroup-u.inodes &&
		int64(d.DirectoriesLo) == u.directories && int64(d.UnusedInodesLo) <= perGroup-u.tableEnd
	if !countsMatch || hasData && blocksUninit || u.inodes > 0 && inodesUninit {
		c.problemf("the descriptor of group %d does not count the blocks, inodes and directories that are in use", group)
	}
	c.checkBitmap(fmt.Sprintf("the block bitmap of group %d", group), blockMap, &u.blockMap, length, blocksPerGroup,
		blocksUninit, uint32(d.BlockBitmapSumHi)<<16|uint32(d.BlockBitmapSumLo))
	c.checkBitmap(fmt.Sprintf("the inode bitmap of group %d", group), inodeMap, &u.inodeMap, perGroup, perGroup,
		inodesUninit, uint32(d.InodeBitmapSumHi)<<16|uint32(d.InodeBitmapSumLo))
}

// checkBitmap compares a stored bitmap with the first bits of want. Its checksum covers the first summed bits.
func (c *checker) checkBitmap(name string, block int64, want *bitmap, bits, summed int64, unwritten bool, sum uint32) {
	if unwritten {
		c.requireZeros(block*blockSize, (block+1)*blockSize, "%s, which is not in use,", name)
		return
	}
	want.set(bits, 8*blockSize-bits)
	if got := c.block(block); !bytes.Equal(got, want[:]) {
		c.problemf("%s does not show what is in use", name)
	} else if crc(c.seed, got[:summed/8]) != sum {
		c.problemf("%s has a wrong checksum", name)
	}
}

func (b *bitmap) has(i int64) bool { return b[i/8]&(1<<(i%8)) != 0 }

// gaps yields the start and end of each run of clear bits among the first n.
func (b *bitmap) gaps(n int64) iter.Seq2[int64, int64] {
	return func(yield func(from, to int64) bool) {
		for i := int64(0); i < n; i++ {
			from := i
			for i < n && !b.has(i) {
				i++
				if i%8 == 1 && b[i/8] == 0 { // skip the rest of a clear byte
					i += 7
				}
			}
			if i > from && !yield(from, min(i, n)) {
				return
			}
		}
	}
}
