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

// Volume is what a file system lies on.
type Volume interface {
	io.ReaderAt
	// FirstNonZero returns the offset of the first byte in [start, end) that is not zero, or else end.
	FirstNonZero(ctx context.Context, start, end int64) (int64, error)
}

// checker is the state of one Check. Its first error makes all that follows do nothing.
type checker struct {
	*FS
	ctx    context.Context
	volume Volume
	report func(string)
	faults int
	err    error

	used map[int64]*usage // by group, once something is found in it
	// unmet is how many names of an inode are still to come, where that is not none.
	unmet map[uint32]int
	trail []*Info // the folders that the walk is in
}

// Check accounts for every byte of a volume of size bytes but for the content of its files. Each must be under
// a checksum, follow from others, or be zero, as in a file system that Write made and nothing has mounted.
// It goes by what the file system says of itself, not by where this release would put things, so that
// older images pass. It reports each fault that it can go on from, and returns the number of names.
func Check(ctx context.Context, v Volume, size int64, report func(fault string)) (names int, err error) {
	f, err := Open(v)
	if err != nil {
		return 0, err
	}
	s := &f.super
	if !f.checksums || f.blockSize != blockSize || s.BlocksPerGroup != blocksPerGroup || s.DescriptorSize != descriptorSize ||
		s.Incompat&incompatMetaBG == 0 || s.FirstMetaGroup != 0 || s.FirstDataBlock != 0 || s.ROCompat&roCompatSparseSuper == 0 {
		return 0, errors.New("nodebake did not write it: its superblock has other features or sizes")
	}
	c := &checker{FS: f, ctx: ctx, volume: v, report: report, used: map[int64]*usage{}, unmet: map[uint32]int{}}
	err = f.Walk(ctx, "/", func(info *Info) error {
		names++
		c.name(info)
		return c.err
	})
	if err != nil {
		return names, err
	}
	for _, number := range slices.Sorted(maps.Keys(c.unmet)) {
		c.faultf("inode %d has a wrong count of links", number)
	}
	if s.Compat&compatJournal != 0 {
		c.journal()
	}
	c.groups()
	c.zeros(f.Size(), size, "the space after the file system")
	return names, c.err
}

func (c *checker) faultf(format string, args ...any) {
	if c.err == nil {
		c.faults++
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

func (c *checker) zeros(start, end int64, region string, args ...any) {
	if start >= end || c.err != nil {
		return
	}
	if at, err := c.volume.FirstNonZero(c.ctx, start, end); c.ok(err) && at < end {
		c.faultf("%s is not all zeros: see byte %d of block %d", fmt.Sprintf(region, args...), at%blockSize, at/blockSize)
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
			c.ok(damaged("block %d of %s is in use twice", block, owner))
		}
		u.blockMap.set(i, 1)
		u.blocks++
	}
}

// name counts a name towards its inode's links.
func (c *checker) name(info *Info) {
	links := func(number uint32, more int) {
		if c.unmet[number] += more; c.unmet[number] == 0 {
			delete(c.unmet, number)
		}
	}
	first, counted := c.claimInode(info.stored, mtree.Printable(info.Path)), func(dir *Info) bool { return dir.Links != 1 }
	if info.Type != tree.Dir {
		if links(info.Inode, -1); first {
			links(info.Inode, info.Links)
		}
		return
	}
	for len(c.trail) > 0 && c.trail[len(c.trail)-1].Path != path.Dir(info.Path) {
		c.trail = c.trail[:len(c.trail)-1]
	}
	// A folder has its name, its ".", and the ".." of each folder in it.
	if counted(info) {
		links(info.Inode, info.Links-2)
	}
	if n := len(c.trail); n > 0 && counted(c.trail[n-1]) {
		links(c.trail[n-1].Inode, -1)
	}
	c.trail = append(c.trail, info)
}

// claimInode claims an inode and all that it holds, and reports whether that is news.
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
	if kind := s.kind(); kind != tree.File && kind != tree.Dir && (kind != tree.Symlink || s.size() < inodeMapSize) {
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
		c.zeros(e.block*blockSize+max(s.size()-e.logical*blockSize, 0), (e.block+e.length)*blockSize, "the slack after the end of %s", owner)
	}
	if s.kind() == tree.Dir {
		u.folders++
		c.folderIndex(content, owner)
	}
	return true
}

// folderIndex checks the one part of a folder that no checksum covers.
func (c *checker) folderIndex(folder *content, owner string) {
	if folder.inode.Flags&flagIndexed == 0 {
		return
	}
	for _, e := range folder.extents {
		for i := int64(0); i < e.length && c.err == nil; i++ {
			block, start := c.block(e.block+i), (e.block+i)*blockSize
			if at := indexAt(block, folder.inode, e.logical+i == 0); at != 0 {
				used := at + int(decode[indexCount](block[at:]).Count)*indexSize
				c.zeros(start+int64(used), start+blockSize-indexSize, "the unused part of the index of the folder %s", owner)
			}
		}
	}
}

// journal requires one that has never been written to. Its superblock has no checksum until then.
func (c *checker) journal() {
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
		c.faultf("the journal has no blocks")
		return
	}
	if !bytes.HasPrefix(c.block(content.extents[0].block), want) {
		c.faultf("the superblock of the journal is not that of an empty one")
	}
	skip := int64(len(want))
	for _, e := range content.extents {
		c.zeros(e.block*blockSize+skip, (e.block+e.length)*blockSize, owner)
		skip = 0
	}
}
