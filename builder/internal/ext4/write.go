package ext4

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// Options name a file system. They reach only its superblocks.
type Options struct {
	UUID  [16]byte
	Label string // at most 16 bytes
}

// writer is the state of one Write.
type writer struct {
	options Options
	// Each of the three gathers its own runs, since their writes are interleaved.
	tables, blocks *batch
	copier         *copier
	written        func(int64)
	journalMap     [inodeMapSize]byte
	inode          [inodeSize]byte
}

// Write creates a file system in the size bytes of f from offset, which must read
// as zeros. written, unless nil, is given the length of each further piece of
// content. The caller syncs f.
func (l *Layout) Write(ctx context.Context, f io.WriterAt, offset, size int64, o Options, written func(bytes int64)) error {
	if err := l.write(ctx, f, offset, size, o, written); err != nil {
		return fmt.Errorf("write ext4: %w", err)
	}
	return nil
}

func (l *Layout) write(ctx context.Context, f io.WriterAt, offset, size int64, o Options, written func(int64)) error {
	const maxSize = maxGroups * blocksPerGroup * blockSize
	switch {
	case size < l.MinSize():
		return fmt.Errorf("the content needs %d bytes and there are %d: choose a larger disk", l.MinSize(), size)
	case size > maxSize:
		return fmt.Errorf("%d bytes are more than the limit of %d: choose a smaller disk", size, int64(maxSize))
	case len(o.Label) > len(superblock{}.Label):
		return fmt.Errorf("the label %q is longer than %d bytes", o.Label, len(superblock{}.Label))
	}
	if written == nil {
		written = func(int64) {}
	}
	w := &writer{
		options: o, written: written,
		tables: &batch{file: f, base: offset}, blocks: &batch{file: f, base: offset},
		copier: &copier{to: f, base: offset, written: written},
	}
	defer w.copier.close()
	for _, n := range l.nodes {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := w.node(ctx, n); err != nil {
			return err
		}
	}
	if err := w.copier.flush(ctx); err != nil {
		return err
	}
	if err := w.blocks.flush(); err != nil {
		return err
	}
	if err := w.blockGroups(ctx, l, blocksIn(size)); err != nil {
		return err
	}
	return w.tables.flush()
}

// node writes an inode and all of its blocks.
func (w *writer) node(ctx context.Context, n *node) error {
	seed := inodeSeed(checksumSeed, n.number, 0)
	in := n.inode()
	switch e := n.entry; {
	case n.mapped():
		extents := n.extents()
		if err := w.content(ctx, n, extents, seed); err != nil {
			return err
		}
		var blocks []byte
		at := n.start + slot(n.blocks)
		in.Map, blocks = extentTree(extents, at, seed)
		for block := range slices.Chunk(blocks, blockSize) {
			if err := w.blocks.put(at.block()*blockSize, block); err != nil {
				return err
			}
			at++
		}
	case e.Type == tree.Symlink:
		copy(in.Map[:], e.Target)
	case e.Type == tree.CharDevice || e.Type == tree.BlockDevice:
		encode(in.Map[:], newDeviceMap(e.Major, e.Minor))
	}
	if n.number == journalInode {
		w.journalMap = in.Map
	}

	raw := w.inode[:]
	clear(raw)
	encode(raw, &in)
	if x := n.xattrs; x != nil {
		x.encodeInode(raw)
		if len(x.inBlock) > 0 {
			if err := w.blocks.put(x.block.block()*blockSize, x.encodeBlock()); err != nil {
				return err
			}
		}
	}
	setInodeChecksum(raw, seed)
	group, i := int64(n.number-1)/inodesPerGroup, int64(n.number-1)%inodesPerGroup
	return w.tables.put((group*blocksPerGroup+inodeTableAt)*blockSize+i*inodeSize, raw)
}

// inode returns a node's inode, except for its map and checksum.
func (n *node) inode() inode {
	e := n.entry
	kind, _ := typeCodes(e.Type)
	time, extra := splitTime(e.Seconds())
	in := inode{
		Mode: kind | uint16(e.Mode), Links: n.links(), ExtraSize: inodeExtraSize,
		UIDLo: uint16(e.UID), UIDHi: uint16(e.UID >> 16), GIDLo: uint16(e.GID), GIDHi: uint16(e.GID >> 16),
		SizeLo: uint32(n.size()), SizeHi: uint32(n.size() >> 32),
		Atime: time, Ctime: time, Mtime: time, Crtime: time,
		AtimeExtra: extra, CtimeExtra: extra, MtimeExtra: extra, CrtimeExtra: extra,
	}
	if n.mapped() {
		in.Flags |= flagExtents
	}
	if n.directory != nil && n.blocks > 1 {
		in.Flags |= flagIndexed
	}
	if n.holdsValue {
		// Such an inode has its value's hash for an access time, and a count of
		// its users in the change time and the version.
		in.Flags |= flagValue
		in.Atime, in.Ctime, in.Version = crc(checksumSeed, e.Data.Bytes), 0, 1
	}
	blocks := n.span()
	if x := n.xattrs; x != nil {
		if len(x.inBlock) > 0 {
			in.XattrBlockLo, in.XattrBlockHi = uint32(x.block.block()), uint16(x.block.block()>>32)
			blocks++
		}
		for _, holder := range x.holders {
			blocks += holder.blocks
		}
	}
	sectors := blocks * (blockSize / sectorSize)
	in.SectorsLo, in.SectorsHi = uint32(sectors), uint16(sectors>>32)
	return in
}

func (w *writer) content(ctx context.Context, n *node, extents []extent, seed uint32) error {
	if n.number == journalInode {
		return w.journal(n.start)
	}
	if n.directory != nil {
		at := n.start - 1
		return encodeDirectory(n, seed, func(block []byte) error {
			at++
			return w.blocks.put(at.block()*blockSize, block)
		})
	}
	data := &n.entry.Data
	if n.entry.Type == tree.Symlink {
		data = &tree.Data{Bytes: []byte(n.entry.Target)}
	}
	for _, e := range extents {
		from, to, length := e.logical*blockSize, e.block*blockSize, n.bytesIn(e)
		var err error
		if data.File != "" {
			err = w.copier.add(ctx, piece{path: n.entry.Path, data: data, from: data.Offset + from, to: to, length: length})
		} else {
			err = w.writeBytes(ctx, to, data.Bytes[from:from+length])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeBytes writes content that is in memory.
func (w *writer) writeBytes(ctx context.Context, to int64, content []byte) error {
	for part := range slices.Chunk(content, batchSize) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := w.blocks.put(to, part); err != nil {
			return err
		}
		to += int64(len(part))
		w.written(int64(len(part)))
	}
	return nil
}

// journal writes an empty journal, which is a superblock and zeros. Linux turns
// on its checksums and 64-bit numbers at the first mount.
func (w *writer) journal(at slot) error {
	raw, err := binary.Append(nil, binary.BigEndian, emptyJournal(journalBlocks, w.options.UUID))
	if err != nil {
		return err
	}
	return w.blocks.put(at.block()*blockSize, raw)
}
