// Package disk lays out, writes and checks the parts of a disk that firmware reads: the GUID partition table (GPT),
// and the EFI system partition (ESP) with the UKI. What it writes depends on its arguments alone.
//
// go-diskfs does the writing. Its readers are not used, because they trust the sizes and cluster chains
// that they find: a corrupt disk can make them loop or allocate without bound.
package disk

import "fmt"

const (
	sectorSize = 512
	mib        = 1 << 20
	// margin is the space at each end of the disk for a partition table.
	margin = mib
	// espStep is the ESP's usual size, and the step by which it grows.
	espStep = 64 * mib
	// maxUKI keeps the UKI well below FAT's limit on the size of a file.
	maxUKI = 2048 * mib
)

// Layout places the partitions, in bytes. All values are whole MiB.
type Layout struct {
	Size                 int64 // of the disk
	ESPOffset, ESPSize   int64
	RootOffset, RootSize int64
	// Only a sealed disk has these.
	HashOffset, HashSize   int64
	StateOffset, StateSize int64
}

// Verified is the space that a sealed root and its hash tree take, in whole MiB. A writable disk has the zero value.
type Verified struct{ RootSize, HashSize int64 }

// Size returns the sum of both.
func (v Verified) Size() int64 { return v.RootSize + v.HashSize }

// Plan divides a disk of size bytes. The root gets all the space that is left.
func Plan(size, ukiSize int64) (Layout, error) {
	overhead := Overhead(ukiSize)
	switch {
	case ukiSize < 0 || ukiSize > maxUKI:
		return Layout{}, fmt.Errorf("a UKI of %d bytes does not fit the EFI system partition: the limit is %d MiB",
			ukiSize, maxUKI/mib)
	case size%mib != 0:
		return Layout{}, fmt.Errorf("a disk of %d bytes is not a whole number of MiB: round disk.size up", size)
	case size <= overhead:
		return Layout{}, fmt.Errorf("a disk of %d MiB leaves no room for the root, as booting takes %d MiB: raise disk.size",
			size/mib, overhead/mib)
	}
	l := Layout{Size: size, ESPOffset: margin, ESPSize: espSize(ukiSize)}
	l.RootOffset = l.ESPOffset + l.ESPSize
	l.RootSize = size - margin - l.RootOffset
	return l, nil
}

// Seal splits the root's space, which must be larger than v, into the verified partitions and the state partition.
func (l Layout) Seal(v Verified) Layout {
	if v == (Verified{}) {
		return l
	}
	l.StateOffset, l.StateSize = l.RootOffset+v.Size(), l.RootSize-v.Size()
	l.HashOffset, l.HashSize = l.RootOffset+v.RootSize, v.HashSize
	l.RootSize = v.RootSize
	return l
}

// Last returns the position of the partition that grows with the disk.
func (l Layout) Last() (offset, size int64) {
	if l.StateSize > 0 {
		return l.StateOffset, l.StateSize
	}
	return l.RootOffset, l.RootSize
}

// Overhead returns the bytes of a disk that are not the root partition.
func Overhead(ukiSize int64) int64 { return margin + espSize(ukiSize) + margin }

// espSize grows in large steps, because the root moves whenever it does.
func espSize(ukiSize int64) int64 {
	size := int64(espStep)
	for espCapacity(size) < min(ukiSize, maxUKI) {
		size += espStep
	}
	return size
}

// espCapacity returns the size of the largest UKI for an ESP. It assumes the largest FATs that make sense,
// with an entry for every sector, so that the layout does not depend on how go-diskfs sizes them.
func espCapacity(size int64) int64 {
	const fats, reservedSectors, directories = 2, 32, 3
	return size - fats*size/sectorSize*fatEntrySize - (reservedSectors+directories)*sectorSize
}
