package ext4

import (
	"encoding/binary"
	"hash/crc32"
	"io"
)

// The structures of this package follow "ext4 Data Structures and Algorithms"
// (Documentation/filesystems/ext4 in Linux). All but the journal's are little-endian.

const (
	superblockOffset = 1024
	superblockSize   = 1024
	superblockMagic  = 0xef53

	compatJournal  = 0x4
	compatXattr    = 0x8
	compatDirIndex = 0x20

	incompatFileType     = 0x2
	incompatRecover      = 0x4
	incompatMetaBG       = 0x10
	incompatExtents      = 0x40
	incompat64Bit        = 0x80
	incompatFlexBG       = 0x200
	incompatValueInodes  = 0x400 // ea_inode
	incompatChecksumSeed = 0x2000
	incompatLargeDir     = 0x4000

	roCompatSparseSuper = 0x1
	roCompatLargeFile   = 0x2
	roCompatHugeFile    = 0x8
	roCompatDirNlink    = 0x20
	roCompatExtraIsize  = 0x40
	roCompatBigAlloc    = 0x200
	roCompatChecksums   = 0x400 // metadata_csum

	rootInode    = 2
	journalInode = 8
	firstInode   = 11
)

// superblock is struct ext4_super_block.
type superblock struct {
	Inodes           uint32
	BlocksLo         uint32
	ReservedBlocksLo uint32
	FreeBlocksLo     uint32
	FreeInodes       uint32
	FirstDataBlock   uint32
	LogBlockSize     uint32 // less 10
	LogClusterSize   uint32
	BlocksPerGroup   uint32
	ClustersPerGroup uint32
	InodesPerGroup   uint32
	MountTime        uint32
	WriteTime        uint32
	Mounts           uint16
	MaxMounts        int16
	Magic            uint16
	State            uint16
	Errors           uint16
	MinorRevision    uint16
	CheckTime        uint32
	CheckInterval    uint32
	CreatorOS        uint32
	Revision         uint32
	ReservedUID      uint16
	ReservedGID      uint16
	FirstInode       uint32
	InodeSize        uint16
	Group            uint16 // that holds this copy
	Compat           uint32
	Incompat         uint32
	ROCompat         uint32
	UUID             [16]byte
	Label            [16]byte
	_                [0xe0 - 0x88]byte
	JournalInode     uint32
	JournalDevice    uint32
	LastOrphan       uint32
	HashSeed         [4]uint32
	HashVersion      uint8
	JournalBackup    uint8
	DescriptorSize   uint16
	MountOptions     uint32
	FirstMetaGroup   uint32
	MakeTime         uint32
	JournalMap       [inodeMapSize]byte
	JournalSizeHi    uint32
	JournalSizeLo    uint32
	BlocksHi         uint32
	ReservedBlocksHi uint32
	FreeBlocksHi     uint32
	MinExtraSize     uint16
	WantExtraSize    uint16
	Flags            uint32
	_                [0x174 - 0x164]byte
	LogGroupsPerFlex uint8
	ChecksumType     uint8
	_                [0x270 - 0x176]byte
	ChecksumSeed     uint32
	_                [0x3fc - 0x274]byte
	Checksum         uint32
}

func superblockChecksum(raw []byte) uint32 { return crc(^uint32(0), raw[:superblockSize-4]) }

// sparseCopy reports whether a block group starts with a superblock under
// sparse_super: group 0 and the powers of 3, 5 and 7 do.
func sparseCopy(group int64) bool {
	for _, base := range [...]int64{3, 5, 7} {
		power := int64(1)
		for power < group {
			power *= base
		}
		if power == group {
			return true
		}
	}
	return group == 0
}

const (
	descriptorSize = 64

	groupInodesUninit = 0x1
	groupBlocksUninit = 0x2
	groupTableZeroed  = 0x4
)

// descriptor is struct ext4_group_desc.
type descriptor struct {
	BlockBitmapLo    uint32
	InodeBitmapLo    uint32
	InodeTableLo     uint32
	FreeBlocksLo     uint16
	FreeInodesLo     uint16
	DirectoriesLo    uint16
	Flags            uint16
	_                uint32
	BlockBitmapSumLo uint16
	InodeBitmapSumLo uint16
	UnusedInodesLo   uint16 // at the end of the table
	Checksum         uint16
	BlockBitmapHi    uint32
	InodeBitmapHi    uint32
	InodeTableHi     uint32
	_                [12]byte
	BlockBitmapSumHi uint16
	InodeBitmapSumHi uint16
	_                uint32
}

func descriptorChecksum(seed, group uint32, raw []byte) uint16 {
	const at = 0x1e
	return uint16(crcWithout(crcUint32(seed, group), raw, at, 2))
}

// journalSuperblock is the start of journal_superblock_t. It is big-endian.
type journalSuperblock struct {
	Magic     uint32
	BlockType uint32
	_         uint32
	BlockSize uint32
	Blocks    uint32
	First     uint32
	Sequence  uint32
	Start     uint32 // 0 when there is nothing to replay
	_         [16]byte
	UUID      [16]byte
	Users     uint32
}

func emptyJournal(blocks uint32, uuid [16]byte) *journalSuperblock {
	const magic, superblockV2 = 0xc03b3998, 4
	return &journalSuperblock{
		Magic: magic, BlockType: superblockV2, BlockSize: blockSize, Blocks: blocks, First: 1, Sequence: 1, UUID: uuid, Users: 1,
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// crc continues a CRC-32C as ext4 does, without the usual inversions.
func crc(sum uint32, data []byte) uint32 {
	return ^crc32.Update(^sum, castagnoli, data)
}

func crcUint32(sum, v uint32) uint32 { return crc(sum, binary.LittleEndian.AppendUint32(nil, v)) }

// crcWithout is crc with zeros in place of the n bytes from at, where the checksum itself is kept.
func crcWithout(sum uint32, data []byte, at, n int) uint32 {
	return crc(crc(crc(sum, data[:at]), make([]byte, n)), data[at+n:])
}

// encode puts v at the start of b, which the format makes long enough.
func encode(b []byte, v any) {
	if _, err := binary.Encode(b, binary.LittleEndian, v); err != nil {
		panic(err)
	}
}

// decode reads a T from the start of b. Fields beyond the end of b are zero, as
// they are in the older and shorter form of a structure.
func decode[T any](b []byte) T {
	var v T
	if size := binary.Size(&v); len(b) < size {
		b = append(make([]byte, 0, size), b...)[:size]
	}
	if _, err := binary.Decode(b, binary.LittleEndian, &v); err != nil {
		panic(err)
	}
	return v
}

// readAt fills b from offset.
func readAt(r io.ReaderAt, b []byte, offset int64) error {
	n, err := r.ReadAt(b, offset)
	if n == len(b) {
		return nil
	}
	if err == nil || err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}

func join(hi, lo uint32) int64 { return int64(hi)<<32 | int64(lo) }

func ceilDiv(n, unit int64) int64 { return (n + unit - 1) / unit }

func roundUp(n, unit int64) int64 { return ceilDiv(n, unit) * unit }

func pad4(n int) int { return (n + 3) &^ 3 }
