package ext4

import (
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
)

// ErrCorrupt is wrapped by every error about a wrong structure or checksum.
var ErrCorrupt = errors.New("the file system is corrupt")

// ErrUnclean is for a file system whose journal needs replaying.
var ErrUnclean = errors.New("it is mounted, or was not unmounted cleanly: run e2fsck on it to replay its journal")

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// FS is an ext4 file system open for reading. It checks the checksum of
// everything that it reads, and is safe for concurrent use.
type FS struct {
	r         io.ReaderAt
	super     superblock
	blockSize int64
	blocks    int64
	checksums bool
	seed      uint32
	// mounted are other file systems, by the inode of the directory that each covers.
	mounted map[uint32]*FS

	mu          sync.Mutex
	tables      map[uint32]int64   // the inode table's block, by group
	listings    map[uint32][]entry // by inode
	listedNames int
}

// Open reads the file system that starts r. Besides those that Write makes, it
// reads those of mke2fs's default features, unless their journal needs replaying.
func Open(r io.ReaderAt) (*FS, error) {
	f := &FS{r: r, tables: map[uint32]int64{}, listings: map[uint32][]entry{}}
	if err := f.readSuperblock(); err != nil {
		return nil, fmt.Errorf("open ext4: %w", err)
	}
	return f, nil
}

func (f *FS) readSuperblock() error {
	raw := make([]byte, superblockSize)
	if err := readAt(f.r, raw, superblockOffset); err != nil {
		return fmt.Errorf("read the superblock: %w", err)
	}
	f.super = decode[superblock](raw)
	s := &f.super
	if s.Magic != superblockMagic {
		return errors.New("there is no ext4 superblock")
	}
	f.checksums = s.ROCompat&roCompatChecksums != 0
	if f.checksums && s.Checksum != superblockChecksum(raw) {
		return corrupt("the superblock has a wrong checksum")
	}
	const known = incompatFileType | incompatMetaBG | incompatExtents | incompat64Bit | incompatFlexBG |
		incompatValueInodes | incompatChecksumSeed | incompatLargeDir
	switch {
	case s.Incompat&incompatRecover != 0:
		return ErrUnclean
	case s.Incompat&^known != 0:
		return fmt.Errorf("its features %#x are not supported", s.Incompat&^known)
	case s.ROCompat&roCompatBigAlloc != 0 || s.LogBlockSize > 2:
		return errors.New("blocks and clusters over 4 KiB are not supported")
	}
	if s.Incompat&incompat64Bit == 0 {
		s.BlocksHi, s.FreeBlocksHi, s.DescriptorSize = 0, 0, descriptorSize/2
	}
	f.blockSize, f.blocks, f.seed = 1024<<s.LogBlockSize, join(s.BlocksHi, s.BlocksLo), s.ChecksumSeed
	if s.Incompat&incompatChecksumSeed == 0 {
		f.seed = crc(math.MaxUint32, s.UUID[:])
	}
	if !f.plausible() {
		return corrupt("the sizes in the superblock contradict one another")
	}
	// From here on, the number of blocks is a true bound on the work that any structure can ask for.
	if err := readAt(f.r, raw[:1], f.ownSize()-1); err != nil {
		return fmt.Errorf("read the last of its %d bytes: %w", f.ownSize(), err)
	}
	return nil
}

func (f *FS) plausible() bool {
	s := &f.super
	divides := func(size uint16, least int64) bool { return int64(size) >= least && f.blockSize%int64(size) == 0 }
	inBitmap := func(n uint32) bool { return n > 0 && int64(n) <= 8*f.blockSize }
	free := join(s.FreeBlocksHi, s.FreeBlocksLo)
	return divides(s.InodeSize, inodeBaseSize) && divides(s.DescriptorSize, descriptorSize/2) &&
		inBitmap(s.BlocksPerGroup) && inBitmap(s.InodesPerGroup) &&
		s.FirstDataBlock <= 1 && f.blocks > 1 && f.blocks <= 1<<48 && free >= 0 && free <= f.blocks &&
		s.Inodes%s.InodesPerGroup == 0 &&
		int64(s.Inodes/s.InodesPerGroup) == ceilDiv(f.blocks-int64(s.FirstDataBlock), int64(s.BlocksPerGroup))
}

func (f *FS) ownSize() int64 { return f.blocks * f.blockSize }

// Size returns the size in bytes of the file system and of what is mounted on it.
func (f *FS) Size() int64 {
	size := f.ownSize()
	for _, other := range f.mounted {
		size += other.Size()
	}
	return size
}

// Used returns how many of those bytes are not free, counted as by Layout.Used.
func (f *FS) Used() int64 {
	used := f.ownSize() - join(f.super.FreeBlocksHi, f.super.FreeBlocksLo)*f.blockSize
	for _, other := range f.mounted {
		used += other.Used()
	}
	return used
}

// WasMounted reports whether Linux has ever mounted it, or what is mounted on it, for writing.
func (f *FS) WasMounted() bool {
	for _, other := range f.mounted {
		if other.WasMounted() {
			return true
		}
	}
	return f.super.Mounts != 0 || f.super.MountTime != 0
}

// read returns size bytes from an offset in a block.
func (f *FS) read(block, offset, size int64) ([]byte, error) {
	if block <= 0 || block >= f.blocks || block*f.blockSize+offset+size > f.ownSize() {
		return nil, corrupt("block %d is outside it", block)
	}
	b := make([]byte, size)
	return b, readAt(f.r, b, block*f.blockSize+offset)
}

// descriptorBlock returns the block that holds the descriptors of a meta group.
func (f *FS) descriptorBlock(meta int64) int64 {
	s := &f.super
	if meta == 0 || s.Incompat&incompatMetaBG == 0 || meta < int64(s.FirstMetaGroup) {
		return superblockOffset/f.blockSize + 1 + meta
	}
	group := meta * (f.blockSize / int64(s.DescriptorSize))
	block := int64(s.FirstDataBlock) + group*int64(s.BlocksPerGroup)
	if s.ROCompat&roCompatSparseSuper == 0 || sparseCopy(group) {
		block++
	}
	return block
}

// inodeTable returns the first block of a group's inodes.
func (f *FS) inodeTable(group uint32) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if block, ok := f.tables[group]; ok {
		return block, nil
	}
	size := int64(f.super.DescriptorSize)
	at := int64(group) * size
	raw, err := f.read(f.descriptorBlock(at/f.blockSize), at%f.blockSize, size)
	if err != nil {
		return 0, err
	}
	d := decode[descriptor](raw)
	if f.checksums && d.Checksum != descriptorChecksum(f.seed, group, raw) {
		return 0, corrupt("the descriptor of group %d has a wrong checksum", group)
	}
	f.tables[group] = join(d.InodeTableHi, d.InodeTableLo)
	return f.tables[group], nil
}

// stored is an inode as it was read from the disk.
type stored struct {
	inode
	fs     *FS
	number uint32
	seed   uint32
	rest   []byte // what follows the fields: room for xattrs
	// holders are the inodes that hold its xattrs' values, once those are read.
	holders []*stored
}

func (s *stored) size() int64 { return join(s.SizeHi, s.SizeLo) }

func (f *FS) inode(number uint32) (*stored, error) {
	if number == 0 || number > f.super.Inodes {
		return nil, corrupt("there is no inode %d", number)
	}
	table, err := f.inodeTable((number - 1) / f.super.InodesPerGroup)
	if err != nil {
		return nil, err
	}
	size := int64(f.super.InodeSize)
	raw, err := f.read(table, int64((number-1)%f.super.InodesPerGroup)*size, size)
	if err != nil {
		return nil, err
	}
	end := inodeBaseSize + int(decode[uint16](raw[inodeBaseSize:]))
	if end > len(raw) || end%4 != 0 {
		return nil, corrupt("the fields of inode %d do not fit in it", number)
	}
	s := &stored{inode: decode[inode](raw[:end]), fs: f, number: number, rest: raw[end:]}
	s.seed = inodeSeed(f.seed, number, s.Generation)
	if f.checksums {
		clear(raw[inodeChecksumLoAt:][:2])
		mask := uint32(math.MaxUint16)
		if end > inodeChecksumHiAt {
			clear(raw[inodeChecksumHiAt:][:2])
			mask = math.MaxUint32
		}
		if crc(s.seed, raw)&mask != uint32(s.ChecksumHi)<<16|uint32(s.ChecksumLo) {
			return nil, corrupt("inode %d has a wrong checksum", number)
		}
	}
	if s.Links == 0 || s.size() < 0 || s.size() > f.blockSize<<32 {
		return nil, corrupt("inode %d is deleted or has an impossible size", number)
	}
	return s, nil
}
