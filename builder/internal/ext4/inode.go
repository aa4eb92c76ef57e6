package ext4

import (
	"encoding/binary"
	"math"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const (
	inodeMapSize   = 60
	inodeBaseSize  = 128
	inodeExtraSize = 32

	flagIndexed  = 0x1000
	flagHugeFile = 0x40000
	flagExtents  = 0x80000
	flagValue    = 0x200000 // the inode holds the value of an xattr

	modePermissions = 0o7777
	sectorSize      = 512

	maxLinks    = 65000
	maxName     = 255
	maxTarget   = blockSize - 1
	maxFileSize = math.MaxUint32 * blockSize
	maxMajor    = 1<<12 - 1
	maxMinor    = 1<<20 - 1
	minSeconds  = math.MinInt32         // 1901
	maxSeconds  = 3<<32 + math.MaxInt32 // 2446
)

// inode is struct ext4_inode.
type inode struct {
	Mode         uint16
	UIDLo        uint16
	SizeLo       uint32
	Atime        uint32
	Ctime        uint32
	Mtime        uint32
	Dtime        uint32
	GIDLo        uint16
	Links        uint16
	SectorsLo    uint32
	Flags        uint32
	Version      uint32
	Map          [inodeMapSize]byte // the root of the extent tree, a short symlink or a deviceMap
	Generation   uint32
	XattrBlockLo uint32
	SizeHi       uint32
	_            uint32
	SectorsHi    uint16
	XattrBlockHi uint16
	UIDHi        uint16
	GIDHi        uint16
	ChecksumLo   uint16
	_            uint16
	ExtraSize    uint16
	ChecksumHi   uint16
	CtimeExtra   uint32
	MtimeExtra   uint32
	AtimeExtra   uint32
	Crtime       uint32
	CrtimeExtra  uint32
	VersionHi    uint32
	Project      uint32
}

// Where an inode keeps the halves of its checksum.
const (
	inodeChecksumLoAt = 0x7c
	inodeChecksumHiAt = 0x82
)

// inodeSeed starts the checksums of an inode and of the blocks that describe it.
func inodeSeed(seed, number, generation uint32) uint32 {
	return crcUint32(crcUint32(seed, number), generation)
}

// setInodeChecksum completes an encoded inode.
func setInodeChecksum(raw []byte, seed uint32) {
	sum := crc(seed, raw)
	binary.LittleEndian.PutUint16(raw[inodeChecksumLoAt:], uint16(sum))
	binary.LittleEndian.PutUint16(raw[inodeChecksumHiAt:], uint16(sum>>16))
}

// typeCodes returns a type's bits in an inode's mode and its number in a
// directory's record, or zeros if ext4 has no such type.
func typeCodes(t tree.Type) (mode uint16, record uint8) {
	switch t {
	case tree.File:
		return 0o100000, 1
	case tree.Dir:
		return 0o040000, 2
	case tree.CharDevice:
		return 0o020000, 3
	case tree.BlockDevice:
		return 0o060000, 4
	case tree.FIFO:
		return 0o010000, 5
	case tree.Symlink:
		return 0o120000, 7
	}
	return 0, 0
}

// splitTime gives seconds as ext4 keeps them: a signed 32-bit number, and two
// bits that count spans of 2^32. Like Linux, it moves a time that is out of range to the nearest one.
func splitTime(seconds int64) (low, extra uint32) {
	seconds = min(max(seconds, minSeconds), maxSeconds)
	return uint32(seconds), uint32((seconds - int64(int32(seconds))) >> 32)
}

func joinTime(low, extra uint32) int64 { return int64(int32(low)) + int64(extra&3)<<32 }

// deviceMap is a device's number, in the first form that can hold it.
type deviceMap struct{ Old, New uint32 }

func newDeviceMap(major, minor uint32) deviceMap {
	if major <= 0xff && minor <= 0xff {
		return deviceMap{Old: major<<8 | minor}
	}
	return deviceMap{New: minor&0xff | major<<8 | minor>>8<<20}
}

func (d deviceMap) numbers() (major, minor uint32) {
	if d.Old != 0 {
		return d.Old >> 8 & 0xff, d.Old & 0xff
	}
	return d.New >> 8 & maxMajor, d.New&0xff | d.New>>20<<8
}
