package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"

	"github.com/nodebake/nodebake/internal/spec/arch"
)

const (
	// maxDirectory is FAT's limit on the size of a directory.
	maxDirectory = 65536 * dirEntrySize
	// maxESP bounds the memory that a FAT takes.
	maxESP = 4 << 30
)

// ReadUKI returns the file that firmware would start from the disk r, which t describes.
func (t *Table) ReadUKI(r io.ReaderAt) ([]byte, error) {
	v, found, err := t.findUKI(r)
	if err != nil {
		return nil, err
	}
	uki, err := v.read(found.clusters, int64(found.file.Size))
	if err != nil {
		return nil, fmt.Errorf("read the UKI from the EFI system partition: %w", err)
	}
	return uki, nil
}

func (t *Table) findUKI(r io.ReaderAt) (*volume, *resolvedFile, error) {
	a, err := arch.Lookup(t.Arch)
	if err != nil {
		return nil, nil, err
	}
	v, err := openVolume(r, t.ESP)
	if err != nil {
		return nil, nil, fmt.Errorf("read the EFI system partition: %w", err)
	}
	found, err := v.resolve("EFI", "BOOT", a.BootFile)
	if err != nil {
		return nil, nil, fmt.Errorf("find EFI/BOOT/%s in the EFI system partition: %w", a.BootFile, err)
	}
	return v, found, nil
}

// volume reads any FAT32 file system by short names, since a disk that has
// been booted or edited need not keep the layout that Write gave it.
type volume struct {
	disk      io.ReaderAt
	partition Partition
	boot      bootSector
	// fat is the first FAT, with an entry for each cluster that exists.
	fat []uint32
}

func openVolume(disk io.ReaderAt, p Partition) (*volume, error) {
	if p.Size > maxESP {
		return nil, fmt.Errorf("it is larger than %d GiB", maxESP>>30)
	}
	v := &volume{disk: disk, partition: p}
	b := &v.boot
	if err := decodeAt(disk, p.Offset, b); err != nil {
		return nil, err
	}
	if b.Signature != bootSignature || b.BytesPerSector != sectorSize || b.FATSectors16 != 0 ||
		b.FATs == 0 || bits.OnesCount8(b.SectorsPerCluster) != 1 {
		return nil, errors.New("it holds no FAT32 file system")
	}
	end := v.sectorOffset(int64(b.Sectors))
	entries := (end-v.clusterOffset(firstCluster))/v.clusterSize() + firstCluster
	if end > p.Offset+p.Size || entries <= firstCluster || entries*fatEntrySize > int64(b.FATSectors)*sectorSize {
		return nil, errors.New("the sizes in its boot sector do not add up")
	}
	v.fat = make([]uint32, entries)
	return v, decodeAt(disk, v.fatOffset(0), v.fat)
}

// These offsets are from the start of the disk.

func (v *volume) sectorOffset(sector int64) int64 { return v.partition.Offset + sector*sectorSize }

func (v *volume) fatOffset(number int64) int64 {
	return v.sectorOffset(int64(v.boot.ReservedSectors) + number*int64(v.boot.FATSectors))
}

func (v *volume) clusterOffset(cluster uint32) int64 {
	return v.fatOffset(int64(v.boot.FATs)) + int64(cluster-firstCluster)*v.clusterSize()
}

func (v *volume) clusterSize() int64 { return int64(v.boot.SectorsPerCluster) * sectorSize }

// resolvedFile is a file and the directories above it, starting with the root.
type resolvedFile struct {
	parents  []directory
	file     dirEntry
	clusters []uint32
}

type directory struct {
	clusters []uint32
	entries  []dirEntry
}

// resolve follows names from the root to a file.
func (v *volume) resolve(names ...string) (*resolvedFile, error) {
	found := &resolvedFile{}
	cluster := v.boot.RootCluster
	for i, name := range names {
		dir, err := v.readDirectory(cluster)
		if err != nil {
			return nil, err
		}
		index := dir.index(newShortName(name), 0)
		if index < 0 {
			return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
		}
		e := dir.entries[index]
		isDirectory, wantDirectory := e.Attributes&attrDirectory != 0, i < len(names)-1
		if isDirectory != wantDirectory {
			return nil, fmt.Errorf("%s is the wrong kind of entry", name)
		}
		found.parents = append(found.parents, dir)
		found.file, cluster = e, e.cluster()
	}
	size := int64(found.file.Size)
	if size == 0 || size > min(v.partition.Size, maxUKI) {
		return nil, fmt.Errorf("the file has an invalid size of %d bytes", size)
	}
	var err error
	found.clusters, err = v.chain(cluster, size)
	if err != nil {
		return nil, err
	}
	if allocated := int64(len(found.clusters)) * v.clusterSize(); allocated < size {
		return nil, fmt.Errorf("the file has clusters for only %d of its %d bytes", allocated, size)
	}
	return found, nil
}

func (v *volume) readDirectory(cluster uint32) (directory, error) {
	clusters, err := v.chain(cluster, maxDirectory)
	if err != nil {
		return directory{}, err
	}
	raw, err := v.read(clusters, int64(len(clusters))*v.clusterSize())
	if err != nil {
		return directory{}, err
	}
	dir := directory{clusters, make([]dirEntry, len(raw)/dirEntrySize)}
	return dir, decodeAt(bytes.NewReader(raw), 0, dir.entries)
}

// index returns the position of the entry with a name, or -1. A volume label may share its name with another entry,
// so attributes says which of the two is meant.
func (d directory) index(name shortName, attributes uint8) int {
	for i, e := range d.entries {
		if e.Name[0] == 0 { // the end of the directory
			break
		}
		if e.Name == name && e.Attributes&attrVolumeID == attributes&attrVolumeID {
			return i
		}
	}
	return -1
}

// chain returns the clusters from start on. It fails if there are more than maxSize bytes need, which also ends a loop.
func (v *volume) chain(start uint32, maxSize int64) ([]uint32, error) {
	var clusters []uint32
	for c := start; c < endOfChain; c = v.fat[c] & clusterMask {
		if c < firstCluster || int64(c) >= int64(len(v.fat)) || int64(len(clusters))*v.clusterSize() >= maxSize {
			return nil, fmt.Errorf("the chain of clusters from %d is corrupt", start)
		}
		clusters = append(clusters, c)
	}
	return clusters, nil
}

// spans returns where on the disk the first size bytes of a chain are.
func (v *volume) spans(clusters []uint32, size int64) []span {
	var spans []span
	for _, c := range clusters {
		start, length := v.clusterOffset(c), min(size, v.clusterSize())
		if len(spans) == 0 || spans[len(spans)-1].end != start {
			spans = append(spans, span{start: start})
		}
		spans[len(spans)-1].end = start + length
		size -= length
	}
	return spans
}

func (v *volume) read(clusters []uint32, size int64) ([]byte, error) {
	content := make([]byte, size)
	rest := content
	for _, s := range v.spans(clusters, size) {
		n, err := io.ReadFull(io.NewSectionReader(v.disk, s.start, s.size()), rest[:s.size()])
		if err != nil {
			return nil, err
		}
		rest = rest[n:]
	}
	return content, nil
}
