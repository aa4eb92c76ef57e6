package ext4

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// Volume is the partition that holds a file system.
type Volume interface {
	io.ReaderAt
	// FirstNonZero returns the offset of the first byte in [start, end) that is not zero, or else end.
	FirstNonZero(ctx context.Context, start, end int64) (int64, error)
}

// checker is the state of one Check. After its first error, its methods do nothing.
type checker struct {
	*FS
	ctx      context.Context
	volume   Volume
	report   func(string)
	problems int
	err      error

	used map[int64]*usage // by group, once something is found in it
	// missingLinks is each inode's link count less the links found so far, unless that is 0.
	missingLinks map[uint32]int
	parents      []*Info // the directories that the walk is in
}

// Check accounts for every byte of a volume of size bytes except for the content of its files. Each must be under
// a checksum, follow from others, or be zero, as in a file system that Write made and nothing has mounted.
// It follows the file system's own metadata, not this release's layout, so that older images pass.
// It reports each problem after which it can continue, and returns the number of names.
func Check(ctx context.Context, v Volume, size int64, report func(problem string)) (names int, err error) {
	f, err := Open(v)
	if err != nil {
		return 0, err
	}
	s := &f.super
	if !f.checksums || f.blockSize != blockSize || s.BlocksPerGroup != blocksPerGroup || s.DescriptorSize != descriptorSize ||
		s.Incompat&incompatMetaBG == 0 || s.FirstMetaGroup != 0 || s.FirstDataBlock != 0 || s.ROCompat&roCompatSparseSuper == 0 {
		return 0, errors.New("nodebake did not write it: its superblock has other features or sizes")
	}
	c := &checker{FS: f, ctx: ctx, volume: v, report: report, used: map[int64]*usage{}, missingLinks: map[uint32]int{}}
	err = f.Walk(ctx, "/", func(info *Info) error {
		names++
		c.checkName(info)
		return c.err
	})
	if err != nil {
		return names, err
	}
	for _, number := range slices.Sorted(maps.Keys(c.missingLinks)) {
		c.problemf("inode %d has a wrong count of links", number)
	}
	if s.Compat&compatJournal != 0 {
		c.checkJournal()
	}
	c.checkGroups()
	c.requireZeros(f.Size(), size, "the space after the file system")
	return names, c.err
}

func (c *checker) problemf(format string, args ...any) {
	if c.err == nil {
		c.problems++
		c.report(fmt.Sprintf(format, args...))
	}
}

// ok keeps the first error, and reports whether there is none so far.
func (c *checker) ok(err error) bool {
	if c.err == nil {
		c.err = err
	}
	return c.err == nil
}

// block returns zeros if it cannot be read.
func (c *checker) block(number int64) []byte {
	b := make([]byte, blockSize)
	c.ok(readAt(c.r, b, number*blockSize))
	return b
}

func (c *checker) requireZeros(start, end int64, region string, args ...any) {
	if start >= end || c.err != nil {
		return
	}
	if at, err := c.volume.FirstNonZero(c.ctx, start, end); c.ok(err) && at < end {
		c.problemf("%s is not all zeros: see byte %d of block %d", fmt.Sprintf(region, args...), at%blockSize, at/blockSize)
	}
}

func (c *checker) usage(group int64) *usage {
	if c.used[group] == nil {
		c.used[group] = &usage{}
	}
	return c.used[group]
}

// claim notes that n blocks are in use.
func (c *checker) claim(block, n int64, owner string) {
	for ; n > 0 && c.err == nil; block, n = block+1, n-1 {
		u, i := c.usage(block/blocksPerGroup), block%blocksPerGroup
		if u.blockMap.has(i) {
			c.ok(corrupt("block %d of %s is in use twice", block, owner))
		}
		u.blockMap.set(i, 1)
		u.blocks++
	}
}

// checkName claims a name's inode, and counts the name towards its links.
func (c *checker) checkName(info *Info) {
	first := c.claimInode(info.stored, mtree.Printable(info.Path))
	if info.Type != tree.Dir {
		if first {
			c.expectLinks(info.Inode, info.Links)
		}
		c.expectLinks(info.Inode, -1)
		return
	}
	for len(c.parents) > 0 && c.parents[len(c.parents)-1].Path != path.Dir(info.Path) {
		c.parents = c.parents[:len(c.parents)-1]
	}
	// A directory's links are its name, its ".", and the ".." of each subdirectory. A count of 1 means too many to count.
	if info.Links != 1 {
		c.expectLinks(info.Inode, info.Links-2)
	}
	if n := len(c.parents); n > 0 && c.parents[n-1].Links != 1 {
		c.expectLinks(c.parents[n-1].Inode, -1)
	}
	c.parents = append(c.parents, info)
}

func (c *checker) expectLinks(inode uint32, more int) {
	c.missingLinks[inode] += more
	if c.missingLinks[inode] == 0 {
		delete(c.missingLinks, inode)
	}
}

// claimInode claims an inode and all that it holds, and reports whether this is its first name.
func (c *checker) claimInode(s *stored, owner string) bool {
	perGroup := int64(c.super.InodesPerGroup)
	u, i := c.usage(int64(s.number-1)/perGroup), int64(s.number-1)%perGroup
	if u.inodeMap.has(i) {
		return false
	}
	u.inodeMap.set(i, 1)
	u.inodes++
	u.tableEnd = max(u.tableEnd, i+1)
	if block := join(uint32(s.XattrBlockHi), s.XattrBlockLo); block != 0 {
		c.claim(block, 1, owner)
	}
	for _, holder := range s.holders {
		c.claimInode(holder, "an xattr of "+owner)
	}
	if !hasBlockMap(s.kind(), s.size()) {
		return true
	}
	content, err := c.content(s)
	if err != nil {
		c.ok(fmt.Errorf("%s: %w", owner, err))
		return true
	}
	for _, block := range slices.Sorted(maps.Keys(content.visited)) {
		c.claim(block, 1, owner)
	}
	for _, e := range content.extents {
		c.claim(e.block, e.length, owner)
		used := max(s.size()-e.logical*blockSize, 0)
		c.requireZeros(e.block*blockSize+used, (e.block+e.length)*blockSize, "the slack after the end of %s", owner)
	}
	if s.kind() == tree.Dir {
		u.directories++
		c.checkIndex(content, owner)
	}
	return true
}

// checkIndex checks the one part of a directory that no checksum covers.
func (c *checker) checkIndex(directory *content, owner string) {
	if directory.inode.Flags&flagIndexed == 0 {
		return
	}
	for _, e := range directory.extents {
		for i := int64(0); i < e.length && c.err == nil; i++ {
			block, start := c.block(e.block+i), (e.block+i)*blockSize
			if at := indexAt(block, directory.inode, e.logical+i == 0); at != 0 {
				used := at + int(decode[indexCount](block[at:]).Count)*indexSize
				c.requireZeros(start+int64(used), start+blockSize-indexSize,
					"the unused part of the index of the directory %s", owner)
			}
		}
	}
}

// checkJournal requires a journal that has never been written to. Its superblock has no checksum until then.
func (c *checker) checkJournal() {
	const owner = "the journal"
	s, err := c.inode(c.super.JournalInode)
	if err != nil {
		c.ok(fmt.Errorf("%s: %w", owner, err))
		return
	}
	c.claimInode(s, owner)
	content, err := c.content(s)
	if !c.ok(err) {
		return
	}
	want, err := binary.Append(nil, binary.BigEndian, emptyJournal(uint32(s.size()/blockSize), c.super.UUID))
	if !c.ok(err) || len(content.extents) == 0 {
		c.problemf("the journal has no blocks")
		return
	}
	if !bytes.HasPrefix(c.block(content.extents[0].block), want) {
		c.problemf("the superblock of the journal is not that of an empty one")
	}
	skip := int64(len(want))
	for _, e := range content.extents {
		c.requireZeros(e.block*blockSize+skip, (e.block+e.length)*blockSize, owner)
		skip = 0
	}
}
