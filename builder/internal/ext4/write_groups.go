package ext4

import (
	"context"
	"math"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// blockGroups writes what describes a file system of so many blocks as a whole:
// bitmaps, descriptors and superblocks.
func (w *writer) blockGroups(ctx context.Context, l *Layout, blocks int64) error {
	groups := ceilDiv(blocks, blocksPerGroup)
	descriptors := make([]byte, roundUp(groups*descriptorSize, blockSize))
	for group := range groups {
		if err := ctx.Err(); err != nil {
			return err
		}
		var u usage
		if group < int64(len(l.groups)) {
			u = l.groups[group]
		}
		d, err := w.bitmaps(group, &u, blocks)
		if err != nil {
			return err
		}
		raw := descriptors[group*descriptorSize:][:descriptorSize]
		encode(raw, &d)
		d.Checksum = descriptorChecksum(checksumSeed, uint32(group), raw)
		encode(raw, &d)
	}

	super := w.superblock(l, blocks)
	for group := range groups {
		at := group * blocksPerGroup * blockSize
		if sparseCopy(group) {
			if err := w.tables.put(max(at, superblockOffset), encodeSuperblock(super, group)); err != nil {
				return err
			}
			at += blockSize
		}
		if hasDescriptors(group) {
			if err := w.tables.put(at, descriptors[group/groupsPerMeta*blockSize:][:blockSize]); err != nil {
				return err
			}
		}
	}
	return nil
}

// bitmaps completes and writes those bitmaps of a group that Linux cannot derive
// by itself, and returns the group's descriptor.
func (w *writer) bitmaps(group int64, u *usage, blocks int64) (descriptor, error) {
	first := group * blocksPerGroup
	length := min(blocks-first, blocksPerGroup)
	// A group starts on a multiple of 2^15, so its blocks share their high half.
	lo, hi := uint32(first), uint32(first>>32)
	d := descriptor{
		BlockBitmapLo: lo + blockBitmapAt, InodeBitmapLo: lo + inodeBitmapAt, InodeTableLo: lo + inodeTableAt,
		BlockBitmapHi: hi, InodeBitmapHi: hi, InodeTableHi: hi,
		FreeBlocksLo: uint16(length - overhead(group) - u.blocks),
		FreeInodesLo: uint16(inodesPerGroup - u.inodes), UnusedInodesLo: uint16(inodesPerGroup - u.tableEnd),
		DirectoriesLo: uint16(u.directories),
		Flags:         groupTableZeroed,
	}
	if last := first+length == blocks; u.blocks == 0 && u.inodes == 0 && !last {
		d.Flags |= groupBlocksUninit
	} else {
		u.blockMap.set(0, headBlocks(group))
		u.blockMap.set(blockBitmapAt, 1)
		u.blockMap.set(inodeBitmapAt, 1)
		u.blockMap.set(inodeTableAt, tableBlocks)
		u.blockMap.set(length, blocksPerGroup-length)
		sum := crc(checksumSeed, u.blockMap[:])
		d.BlockBitmapSumLo, d.BlockBitmapSumHi = uint16(sum), uint16(sum>>16)
		if err := w.tables.put((first+blockBitmapAt)*blockSize, u.blockMap[:]); err != nil {
			return d, err
		}
	}
	if u.inodes == 0 {
		d.Flags |= groupInodesUninit
		return d, nil
	}
	u.inodeMap.set(inodesPerGroup, 8*blockSize-inodesPerGroup)
	sum := crc(checksumSeed, u.inodeMap[:inodesPerGroup/8])
	d.InodeBitmapSumLo, d.InodeBitmapSumHi = uint16(sum), uint16(sum>>16)
	return d, w.tables.put((first+inodeBitmapAt)*blockSize, u.inodeMap[:])
}

// superblock reserves no blocks for root: what fills a node's disk runs as root
// anyway, and kubelet evicts pods long before.
func (w *writer) superblock(l *Layout, blocks int64) superblock {
	const (
		log4KiB          = 2
		errorsRemountRO  = 2
		dynamicRevision  = 1
		mountXattrAndACL = 0x4 | 0x8
		backupOfMap      = 1
		checksumCRC32C   = 1
	)
	inodes := ceilDiv(blocks, blocksPerGroup) * inodesPerGroup
	freeBlocks, freeInodes := blocks-l.Used(blocks*blockSize)/blockSize, inodes
	for i := range l.groups {
		freeInodes -= l.groups[i].inodes
	}
	s := superblock{
		Magic: superblockMagic, Revision: dynamicRevision, UUID: w.options.UUID,
		Errors: errorsRemountRO, MaxMounts: -1, MountOptions: mountXattrAndACL,
		WriteTime: tree.Epoch, CheckTime: tree.Epoch, MakeTime: tree.Epoch,

		Inodes: uint32(inodes), FreeInodes: uint32(freeInodes),
		BlocksLo: uint32(blocks), BlocksHi: uint32(blocks >> 32),
		FreeBlocksLo: uint32(freeBlocks), FreeBlocksHi: uint32(freeBlocks >> 32),

		LogBlockSize: log4KiB, LogClusterSize: log4KiB, LogGroupsPerFlex: 4, DescriptorSize: descriptorSize,
		BlocksPerGroup: blocksPerGroup, ClustersPerGroup: blocksPerGroup, InodesPerGroup: inodesPerGroup,
		FirstInode: firstInode, InodeSize: inodeSize, MinExtraSize: inodeExtraSize, WantExtraSize: inodeExtraSize,

		Compat:   compatJournal | compatXattr | compatDirIndex,
		Incompat: incompatFileType | incompatMetaBG | incompatExtents | incompat64Bit | incompatFlexBG | incompatChecksumSeed,
		ROCompat: roCompatSparseSuper | roCompatLargeFile | roCompatHugeFile | roCompatDirNlink | roCompatExtraIsize | roCompatChecksums,

		JournalInode: journalInode, JournalBackup: backupOfMap, JournalMap: w.journalMap, JournalSizeLo: journalBlocks * blockSize,
		HashSeed: hashSeed, HashVersion: hashHalfMD4, Flags: flagUnsignedHash,
		ChecksumType: checksumCRC32C, ChecksumSeed: checksumSeed,
	}
	copy(s.Label[:], w.options.Label)
	if l.valueInodes {
		s.Incompat |= incompatValueInodes
	}
	return s
}

func encodeSuperblock(s superblock, group int64) []byte {
	// Copies are never marked clean, so that falling back on one forces a check.
	const clean = 1
	if group == 0 {
		s.State = clean
	}
	s.Group = uint16(min(group, math.MaxUint16))
	raw := make([]byte, superblockSize)
	encode(raw, &s)
	s.Checksum = superblockChecksum(raw)
	encode(raw, &s)
	return raw
}
